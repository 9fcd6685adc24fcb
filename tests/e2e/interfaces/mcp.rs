//! `qd mcp`, through the official client.

use std::collections::BTreeSet;

use serde_json::json;

use crate::common::mcp::{McpSession, ToolResult};
use crate::common::{TestEnvironment, as_array, as_str, assert_contains};

const WORKER: &str = r#"cat >> "$MARKS/prompts"; mark ran $QD_TASK
case $QD_TASK in
    slow) await never ;;
    unsure) grep -q Blue "$MARKS/prompts" || exec qd report needs-decision 'Which colour?' ;;
esac
echo Hello > $QD_TASK.txt; echo Wrote it"#;

#[test]
fn official_client_calls_every_tool() {
    let env = TestEnvironment::new("", WORKER);
    let other_repository = env.root.join("api");
    env.run_shell(&format!(
        "git clone -q -c user.name=Captain -c user.email=c@example.invalid . '{}'",
        other_repository.display()
    ));
    for id in ["slow", "unsure", "ready"] {
        env.add_task(id);
    }
    env.wait_for_decision("unsure", "question");
    env.wait_for_decision("ready", "merge");
    let calls = [
        ("bearings", json!({ "since": "1h ago" }), "Which colour?"),
        ("list_tasks", json!({}), "unsure"),
        ("list_options", json!({}), "reviewed-pr"),
        ("show_task", json!({ "id": "ready" }), "waiting for approval"),
        ("read_transcript", json!({ "id": "ready" }), "Wrote it"),
        ("read_diff", json!({ "id": "ready" }), "+Hello"),
        ("add_task", json!({ "id": "one-more", "brief": "Add", "after": ["ready"] }), "one-more"),
        ("answer_worker", json!({ "id": "unsure", "text": "Blue" }), "unsure"),
        ("steer", json!({ "id": "slow", "text": "Hurry" }), "slow"),
        ("interrupt", json!({ "id": "slow" }), "slow"),
        ("resume", json!({ "id": "slow" }), "slow"),
        ("relaunch", json!({ "id": "slow", "text": "Start over" }), "slow"),
        ("cancel", json!({ "id": "slow" }), "cancelled"),
        ("archive", json!({ "id": "slow" }), "slow"),
        ("suggest", json!({ "label": "Docs", "prompt": "Write the docs" }), "shown to the captain"),
        ("ask_captain", json!({ "question": "Tabs?", "choices": ["Yes", "No"] }), "has been asked"),
        ("propose_merge", json!({ "id": "ready" }), "has been asked"),
        ("propose_project", json!({ "path": other_repository }), "has been asked"),
    ];
    let McpSession { tools: listed, results } =
        env.call_tools(&calls.iter().map(|(name, input, _)| json!([name, input])).collect());
    let names: BTreeSet<_> = listed.iter().map(|tool| as_str(&tool["name"])).collect();
    assert_eq!(names, calls.iter().map(|(name, ..)| *name).collect());
    for ((name, _, expected), ToolResult { is_error, text }) in calls.iter().zip(&results) {
        assert!(!is_error, "{name}: {text}");
        for line in text.lines().skip(1) {
            assert!(line.starts_with('>'), "{name} returned an unquoted line: {text}");
        }
        assert_contains(text, expected);
    }
    env.wait_for_decision("unsure", "merge");
    assert_eq!(env.list_events("one-more")[0]["actor"], "mate");

    // Nothing that was proposed has happened yet.
    assert_eq!(env.count_events("", "approved"), 0);
    assert_eq!(as_array(&env.run_qd_json("project ls")).len(), 1);
    let proposals = env.run_qd_json("bearings")["proposals"].clone();
    for proposal in &as_array(&proposals)[1..] {
        env.run_qd(&format!("confirm {}", proposal["id"]));
    }
    env.wait_for_status("ready", "done");
    assert_contains(&env.run_qd("project ls"), "api");
    env.run_qd("verify");
}

#[test]
fn captain_only_operations_are_rejected() {
    let env = TestEnvironment::new("", WORKER);
    env.write_workflow(
        "gate",
        "start = 'a'\nstates = { a = { ask = 'Deploy?', on.yes = 'b' }, b.end = 'done' }",
    );
    env.add_task("ready");
    env.run_qd("add Gate --id gate -w gate");
    env.wait_for_decision("ready", "merge");
    let McpSession { results, .. } = env.call_tools(&json!([
        ["answer_worker", { "id": "ready", "text": "approve" }],
        ["answer_worker", { "id": "gate", "text": "yes" }],
        ["add_task", { "brief": "x", "harness": "script" }],
        ["show_task", { "id": "../x" }],
        ["propose_merge", { "id": "gate" }],
    ]));
    for result in results {
        assert!(result.is_error, "{}", result.text);
    }
    assert_eq!(env.count_events("", "answered"), 0);
    assert_eq!(env.count_events("", "approved"), 0);
}

#[test]
fn auto_merge_excludes_workflow_chosen_by_mate() {
    let env = TestEnvironment::new("delivery = 'branch'\ncheck = 'true'\nauto-merge = true", WORKER);
    env.call_tools(&json!([["add_task", { "id": "t", "brief": "Round about", "workflow": "local" }]]));
    env.wait_for_decision("t", "merge");
    env.run_qd("fork t --id f");
    env.wait_for_decision("f", "merge");
    assert_eq!(env.run_shell("git log --format=%s main"), "Begin");
}

#[test]
fn steer_cannot_answer_decision() {
    let env = TestEnvironment::new("", "exit 1");
    env.add_task("t");
    env.wait_for_decision("t", "unhandled");
    let McpSession { results, .. } = env.call_tools(
        &json!([["steer", { "id": "t", "text": " give-up" }], ["ask_captain", { "question": "Go on?" }]]),
    );
    assert!(results[0].is_error);
    env.run_qd(&format!("decline {} Thanks", env.run_qd_json("bearings")["proposals"][0]["id"]));
    assert_contains(&env.call_tools(&json!([["bearings", {}]])).results[0].text, "Go on? No. Thanks");
}
