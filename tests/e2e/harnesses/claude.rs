//! The real Claude Code, against a scripted model.

use axum::http::StatusCode;

use crate::common::model::ModelResponse::{HttpError, ShellCall, Text};
use crate::common::model::{FakeModel, ModelResponse};
use crate::common::scenarios::merge_despite_daemon_kills;
use crate::common::{TestEnvironment, as_array, assert_contains, wait_until};

const COMMIT: &str = "echo hi > hello.txt && git add -A && git commit -qm 'Add hello.txt'";

fn create_env(responses: impl IntoIterator<Item = ModelResponse>) -> (TestEnvironment, FakeModel) {
    super::create_env_with_model("claude", responses)
}

#[test]
fn task_merges_after_approval() {
    let (env, model) =
        create_env([ShellCall(COMMIT), ShellCall("qd report done 'Added the file'"), Text("Finished.")]);
    env.run_qd("add 'Add hello.txt' --id t --model fable --effort high");
    env.wait_for_decision("t", "merge");
    assert_eq!(env.run_shell("git log --format=%s"), "Begin");
    let task = env.approve_and_merge("t");

    assert_eq!(
        env.run_shell("git log -1 --format='%s, by %an'; cat hello.txt"),
        "Add hello.txt, by Captain\nhi"
    );
    let expected_types = ["briefed", "spawned", "reported", "committed", "checked", "approved", "merged"];
    let event_types: Vec<_> = env
        .list_events("t")
        .into_iter()
        .map(|event| event["type"].clone())
        .filter(|kind| expected_types.iter().any(|expected| kind == expected))
        .collect();
    assert_eq!(event_types, expected_types);
    assert_eq!(env.run_qd_json("replay t"), env.run_qd_json("show t"));
    assert_eq!(task["harness"], "claude");
    assert_eq!(task["last_word"], "Added the file");
    assert_contains(&env.run_qd("tail t"), "$ Bash: echo hi > hello.txt");

    let request = &model.requests()[0];
    assert_contains(&request["model"].to_string(), "fable");
    assert_eq!(request["output_config"]["effort"], "high");
    assert_contains(&request["system"].to_string(), "qd report done");
}

#[test]
fn conversation_survives_daemon_kills() {
    for seed in 0..3 {
        let (env, model) = create_env([
            ShellCall("sleep 0.3"),
            ShellCall(COMMIT),
            ShellCall("qd report done Added"),
            Text("Finished."),
        ]);
        merge_despite_daemon_kills(&env, seed);
        assert_eq!(model.requests().len(), 4);
    }
}

#[test]
fn answer_and_failed_check_continue_same_conversation() {
    let (env, model) = create_env([
        Text("Which name?"),
        ShellCall("touch wrong.txt"),
        Text("Made it."),
        ShellCall("mv wrong.txt hello.txt"),
        Text("Fixed."),
    ]);
    env.run_qd("add 'Make the file' --id t");
    assert_contains(&env.wait_for_decision("t", "question"), "Which name?");
    env.run_qd("answer t 'Any will do'");
    env.approve_and_merge("t");

    let conversation = model.requests()[4]["messages"].to_string();
    for expected in
        ["Make the file", "Which name?", "Any will do", "fails on your change", "> [exit status: 1]"]
    {
        assert_eq!(conversation.matches(expected).count(), 1, "{expected} in {conversation}");
    }
}

#[test]
fn conversation_resumes_after_reboot() {
    let (env, model) = create_env([
        ShellCall("echo hi > hello.txt"),
        ShellCall("mark tool; await never"),
        Text("Carried on."),
    ]);
    env.run_qd("add 'Make the file' --id t");
    env.wait_for_marker("tool");
    wait_until("the spawn", || env.count_events("t", "spawned") == 1);
    let transcripts = "cat \"$QD_HOME\"/state/tasks/*/sandbox/claude/projects/*/*.jsonl || true";
    wait_until("the saved conversation", || env.run_shell(transcripts).contains("tool_result"));
    env.simulate_reboot("t");
    env.approve_and_merge("t");
    let conversation = model.requests()[2]["messages"].to_string();
    assert_contains(&conversation, "echo hi > hello.txt");
    assert_contains(&conversation, "See what is already done");
}

#[test]
fn answer_survives_logout_and_server_error() {
    let (env, _model) = create_env([
        Text("Which name?"),
        HttpError(StatusCode::UNAUTHORIZED),
        HttpError(StatusCode::UNAUTHORIZED),
        HttpError(StatusCode::INTERNAL_SERVER_ERROR),
        ShellCall(COMMIT),
        Text("Finished."),
    ]);
    env.add_task("t");
    env.wait_for_decision("t", "question");
    env.run_qd("answer t 'Any will do'");
    assert_contains(&env.wait_for_decision("t", "harness"), "logged out");
    assert_eq!(env.count_events("t", "spawned"), 2);
    env.run_qd("answer t retry");
    wait_until("the wait", || env.run_qd("show t").contains("the model's API is failing"));
    env.run_qd("resume t");
    env.approve_and_merge("t");
    let transcript = env.run_qd_json("tail t --all");
    let last_prompt = as_array(&transcript).iter().rfind(|entry| entry["kind"] == "prompt").unwrap();
    assert_contains(&last_prompt.to_string(), "Any will do");
}

#[test]
fn attach_continues_conversation() {
    let (env, model) = create_env([Text("Which name?"), ShellCall(COMMIT), Text("Finished.")]);
    env.run_qd("add 'Make the file' --id t");
    env.wait_for_decision("t", "question");
    // `--print` runs Claude Code without a terminal.
    let harness = "[harnesses.claude]\ncommand = ['claude']\nattach = ['claude', '--allowedTools=Bash', '--print', 'Call it hello.txt', '--resume']";
    env.run_shell(&format!("echo \"{harness}\" >> \"$QD_HOME/config/config.toml\""));
    env.run_qd("attach t");
    assert_contains(&model.requests()[1]["messages"].to_string(), "Which name?");
    assert_contains(&env.run_qd("diff t"), "hello.txt");
}
