//! Rule selection, and fallback when the first candidate is unavailable.

use serde_json::{Value, json};

use super::create_env_with_rules;
use crate::common::quota::{install_quota_axi, wait_until_paused};
use crate::common::{TestEnvironment, assert_contains, write_file};

fn build_rules(first: &str, select: &str) -> Value {
    let candidates = json!([{ "harness": first, "model": "big" }, { "harness": "spare", "model": "other" }]);
    json!({
        "rules": [
            { "when": "Hard things", "use": candidates, "select": select, "why": "Another tool's key" },
            { "class": "chore", "when": "Easy things", "use": { "harness": "spare", "model": "tiny" } },
        ],
        "default": { "harness": "spare", "model": "usual" },
    })
}

#[test]
fn rule_is_selected_by_class_number_or_classifier() {
    let env = create_env_with_rules(&build_rules("codexish", "first"));
    env.write_script("bin/classifier", r#"case $(cat) in *'> Tidy'*) echo '**chore**: only tidying';; *) echo 'default: nothing fits';; esac"#);
    for (id, arguments) in [("a", "x --class 1"), ("b", "x --class chore"), ("c", "Tidy"), ("d", "Ponder")] {
        env.run_qd(&format!("add {arguments} --id {id}"));
        env.wait_for_decision(id, "merge");
    }
    assert_eq!(env.read_markers("ran"), ["codexish big", "spare tiny", "spare tiny", "spare usual"]);
    assert_contains(&env.run_qd("log c"), "the rule is `chore`: only tidying");
    assert_contains(&env.run_qd_expect_error("add x --class chores"), "choose from `1`, `chore`");
}

#[test]
fn classifier_failure_raises_decision() {
    let env = create_env_with_rules(&build_rules("codexish", "first"));
    env.write_script("bin/classifier", "echo 'Overloaded' >&2; exit 1");
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "class"), "Overloaded");
    env.run_qd("answer t chore");
    assert_eq!(env.approve_and_merge("t")["model"], "tiny");
}

#[test]
fn task_waits_for_first_candidate_by_default() {
    let env = create_env_with_rules(&build_rules("codexish", "first"));
    install_quota_axi(&env, &json!({ "status": "exhausted_now" }));
    let event_count = env.list_events("").len();
    assert_contains(&env.run_qd("route --class 1"), "→  codexish:big  codex's quota is used up");
    assert_eq!(env.list_events("").len(), event_count);
    for id in ["a", "b"] {
        env.run_qd(&format!("add x --id {id} --class 1"));
        wait_until_paused(&env, id);
    }
    assert_contains(&env.run_qd("show a"), "qd failover a --harness spare --model other");
    assert!(env.read_markers("ran").is_empty());
    env.run_qd("failover --all --from codexish");
    for id in ["a", "b"] {
        assert_eq!(env.approve_and_merge(id)["model"], "other");
    }
}

#[test]
fn in_order_rule_falls_back_to_next_candidate() {
    let env = create_env_with_rules(&build_rules("codexish", "in-order"));
    install_quota_axi(&env, &json!({ "status": "exhausted_now" }));
    env.run_qd("add x --id t --class 1");
    assert_eq!(env.approve_and_merge("t")["harness"], "spare");
    assert_contains(
        &env.run_qd("log t"),
        "the work goes to spare:other (codexish:big: codex's quota is used up",
    );
}

#[test]
fn missing_harness_decision_can_be_answered_for_lane() {
    let env = create_env_with_rules(&build_rules("absent", "first"));
    for id in ["a", "b"] {
        env.run_qd(&format!("add x --id {id} --class 1"));
        assert_contains(&env.wait_for_decision(id, "harness"), "is not installed");
    }
    env.run_qd("answer a spare --lane");
    for id in ["a", "b"] {
        assert_eq!(env.approve_and_merge(id)["harness"], "spare");
    }
}

#[test]
fn reviewer_is_from_another_model_family() {
    let reviewers = json!([{ "harness": "spare", "model": "opus" }, { "harness": "spare", "model": "gpt" }]);
    let env = create_env_with_rules(
        &json!({ "rules": [{ "class": "review", "when": "Reviews", "use": reviewers }] }),
    );
    env.write_workflow(
        "two",
        "extends = 'local'\nstates.checking = { agent = 'Review', class = 'review', on.done = 'landing' }",
    );
    env.run_qd("add x --id t -w two --harness spare --model fable");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("ran"), ["spare fable", "spare gpt"]);
}

#[test]
fn malformed_rule_file_is_reported_with_line() {
    let env = create_env_with_rules(&json!({}));
    write_file(
        &env.home.join("config/crew-dispatch.json"),
        "{\n\"rules\": [{ \"when\": \"x\", \"use\": [] }]\n}",
    );
    let error = env.run_qd_expect_error("add x");
    for expected in ["crew-dispatch.json:2:", "from 1 to 32 candidates"] {
        assert_contains(&error, expected);
    }
}

#[test]
fn shared_rule_file_may_have_bom() {
    let env = TestEnvironment::new("", "touch file");
    write_file(&env.home.join("config/crew-dispatch.json"), "{ malformed, and not read");
    let shared_path = env.root.join("shared.json");
    write_file(
        &shared_path,
        "\u{feff}{\r\n\"default\": { \"harness\": \"script\", \"model\": \"shared\" }\r\n}\r\n",
    );
    env.configure(&format!("routing.rules = '{}'", shared_path.display()), "");
    env.add_task("t");
    assert_eq!(env.approve_and_merge("t")["model"], "shared");
}

#[test]
fn classifier_gets_no_forge_token() {
    let mut env = create_env_with_rules(&build_rules("spare", "first"));
    env.set_variable("GH_TOKEN", "dummy");
    env.write_script("bin/classifier", r#"echo "chore: the token is ${GH_TOKEN-absent}""#);
    assert_contains(&env.run_qd("route Tidy"), "the token is absent");
}
