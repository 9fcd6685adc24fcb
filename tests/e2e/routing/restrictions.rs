//! The keys that restrict a routing rule: `approval`, `min_confidence` and `floor`.

use serde_json::{Value, json};

use super::create_env_with_rules;
use crate::common::quota::install_quota_axi;
use crate::common::{RARE_SCHEDULE, TestEnvironment, assert_contains};

/// Creates an environment whose classifier selects the rule `costly`, which has `extra_keys`.
/// 5% of Codex's quota remains.
fn create_env(extra_keys: &Value) -> TestEnvironment {
    let mut rule =
        json!({ "class": "costly", "when": "Hard things", "use": { "harness": "codexish", "model": "big" } });
    rule.as_object_mut().unwrap().extend(extra_keys.as_object().unwrap().clone());
    let env = create_env_with_rules(
        &json!({ "rules": [rule], "default": { "harness": "spare", "model": "usual" } }),
    );
    env.write_script("bin/classifier", "echo 'costly: it is hard'");
    install_quota_axi(&env, &json!({ "status": "through_reset" }));
    env
}

#[test]
fn restricted_rule_raises_a_decision_before_any_worker_starts() {
    let candidate = json!({ "harness": "codexish", "model": "big", "floor": { "min_percent": 20 } });
    for (extra_keys, expected) in [
        (json!({ "approval": "captain" }), "its `approval` is `captain`"),
        (json!({ "min_confidence": 0.9 }), "`min_confidence`"),
        (json!({ "floor": { "provider": "grok", "min_percent": 20 } }), "its `floor` names is unknown"),
        (json!({ "use": candidate }), "codexish:big has a `floor` of 20%, and 5% remains"),
    ] {
        let env = create_env(&extra_keys);
        env.add_task("t");
        assert_contains(&env.wait_for_decision("t", "class"), expected);
        assert_eq!(env.count_events("t", "spawned"), 0);

        env.run_qd("answer t costly");
        assert_eq!(env.approve_and_merge("t")["model"], "big");
    }
}

#[test]
fn route_explains_that_approval_is_required() {
    assert_contains(
        &create_env(&json!({ "approval": "captain" })).run_qd("route Work"),
        "you would be asked first",
    );
}

#[test]
fn class_named_by_the_captain_needs_no_approval() {
    let env = create_env(&json!({ "approval": "captain" }));
    env.run_qd("add Work --id t --class costly");
    assert_eq!(env.approve_and_merge("t")["model"], "big");
}

#[test]
fn class_of_a_step_needs_approval() {
    let env = create_env(&json!({ "approval": "captain" }));
    env.write_workflow(
        "two",
        "extends = 'local'\nstates.checking = { agent = 'Review', class = 'costly', on.done = 'landing' }",
    );
    env.run_qd("add Work --id t -w two --class default");
    assert_contains(&env.wait_for_decision("t", "class"), "`approval`");
}

#[test]
fn class_named_by_a_watch_needs_approval() {
    let env = create_env(&json!({ "approval": "captain" }));
    env.write_script("bin/classifier", "echo 'default: it is easy'");
    env.write_watch("adder", &format!("{RARE_SCHEDULE}\nqd add Work --id t --class costly --key once"));
    env.run_qd("watch run adder");
    assert_contains(&env.wait_for_decision("t", "class"), "`approval`");
}

#[test]
fn rule_below_its_floor_falls_back_to_the_default() {
    for (min_percent, expected_model) in [(20, "usual"), (5, "big")] {
        let floor = json!({ "provider": "codex", "scope": "all_models", "min_percent": min_percent });
        let env = create_env(&json!({ "floor": floor }));
        env.add_task("t");
        assert_eq!(env.approve_and_merge("t")["model"], expected_model);
    }
}

#[test]
fn candidate_below_its_floor_is_skipped() {
    let first = json!({ "harness": "codexish", "floor": { "scope": "all_models", "min_percent": 20 } });
    let env = create_env(&json!({ "use": [first, { "harness": "spare", "model": "other" }] }));
    env.add_task("t");
    assert_eq!(env.approve_and_merge("t")["model"], "other");
}

#[test]
fn unknown_keys_are_named_in_the_reason() {
    let env = create_env(&json!({ "aproval": "captain", "why": "Cost", "_comment": "Draft" }));
    assert_contains(&env.run_qd("route Work"), "it is hard; ignored keys: `aproval`\n");
}

#[test]
fn unknown_approval_value_is_rejected() {
    assert_contains(
        &create_env(&json!({ "approval": "admiral" })).run_qd_expect_error("add Work"),
        "choose from `captain`",
    );
}
