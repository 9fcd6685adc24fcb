//! Behaviour that all harnesses share, with the real programs against a scripted model.

use super::create_env_with_model;
use crate::common::model::ModelResponse::{RateLimit, ShellCall, Text};
use crate::common::model::{FakeModel, ModelResponse};
use crate::common::quota::install_cswap;
use crate::common::{as_str, assert_contains, wait_until, write_file};

const WRITE: &str = "echo hi > hello.txt";
const WRITE_AND_REPORT: &str = "echo hi > hello.txt; qd report done Added";

fn get_last_request(model: &FakeModel) -> String {
    model.requests().last().unwrap().to_string()
}

fn completes_task(harness: &str, model_name: &str) {
    let (env, model) = create_env_with_model(
        harness,
        [ShellCall(WRITE), ShellCall("qd report done 'Added the file'"), Text("Finished.")],
    );
    env.run_shell(
        "echo 'Indent with tabs.' > AGENTS.md; cp AGENTS.md CLAUDE.md; git add .; git commit -qm Instruct",
    );
    env.run_qd(&format!("add 'Make the file' --id t --model {model_name} --effort high"));
    let task = env.approve_and_merge("t");
    assert_eq!(task["harness"], harness);
    assert_eq!(task["last_word"], "Added the file");
    assert_contains(as_str(&model.requests()[0]["model"]), model_name.rsplit('/').next().unwrap());
    for expected in ["Indent with tabs.", "Make the file", "qd report done"] {
        assert_contains(&model.requests()[0].to_string(), expected);
    }
    for expected in [WRITE, "Finished."] {
        assert_contains(&env.run_qd("tail t"), expected);
    }
    let usage = &env.run_qd_json("usage t")[0]["usage"][0];
    // ACP reports only the last call of a turn, and Codex reports no cost.
    assert_eq!(usage["output_tokens"], if harness == "opencode" { 10 } else { 30 });
    assert_eq!(usage["cost"].as_u64().is_some_and(|cost| cost > 0), harness != "codex");
}

fn receives_steer(harness: &str) {
    let (env, model) = create_env_with_model(
        harness,
        [
            ShellCall("echo hi > hello.txt; mark busy; await go; qd report done Added"),
            Text("Understood."),
            Text("Understood."),
        ],
    );
    env.add_task("t");
    env.wait_for_marker("busy");
    env.run_qd("steer t 'Mind the gap'");
    // The restarted daemon sends the steer to the runner again.
    env.kill_daemon();
    env.run_qd("up");
    env.release_barrier("go");
    env.approve_and_merge("t");
    assert_eq!(get_last_request(&model).matches("Mind the gap").count(), 1);
    assert_eq!(env.count_events("t", "delivered"), 1);
    assert_eq!(env.count_events("t", "spawned"), 1);
}

fn resumes_after_interrupt(harness: &str) {
    let (env, model) = create_env_with_model(
        harness,
        [ShellCall("mark tool; await never"), ShellCall(WRITE_AND_REPORT), Text("Carried on.")],
    );
    env.run_qd("add 'Make the file' --id t");
    env.wait_for_marker("tool");
    let interrupted = env.run_qd_json("interrupt t");
    assert_eq!(interrupted["status"], "paused", "{interrupted:#}");
    assert!(env.find_task_processes("t").is_empty(), "{interrupted:#}");
    assert_eq!(model.requests().len(), 1, "{interrupted:#}");
    env.run_qd("steer t 'Try another way'");
    env.run_qd("resume t");
    assert_eq!(env.approve_and_merge("t")["conversation"], interrupted["conversation"]);
    for expected in ["await never", "Try another way"] {
        assert_contains(&get_last_request(&model), expected);
    }
}

fn resumes_after_usage_limit(harness: &str) {
    let (env, model) = create_env_with_model(
        harness,
        [ShellCall("echo hi > hello.txt # before"), RateLimit(12), Text("Carried on.")],
    );
    env.add_task("t");
    let paused = env.run_qd_json("wait t --status paused,blocked --timeout 120s");
    assert!(paused["quota"]["resets_at"].is_string(), "{paused:#}");
    assert_contains(&env.run_qd("quota"), "used up");
    env.kill_daemon();
    assert_eq!(env.approve_and_merge("t")["conversation"], paused["conversation"]);
    assert_eq!(env.count_events("t", "quota-paused"), 1);
    assert_eq!(env.count_events("t", "quota-resumed"), 1);
    assert_eq!(model.requests().len(), 3);
    assert_contains(&get_last_request(&model), "# before");
    assert_eq!(env.run_qd_json("replay t"), env.run_qd_json("show t"));
}

fn asks_permission(harness: &str) {
    const ALLOWED_COMMAND: &str = "echo hi > hello.txt # ask";
    let (env, model) = create_env_with_model(
        harness,
        [
            ShellCall("touch wrong.txt # ask"),
            ShellCall(ALLOWED_COMMAND),
            ShellCall(ALLOWED_COMMAND),
            ShellCall("qd report done Added"),
            Text("Finished."),
        ],
    );
    env.run_shell("echo \"permissions = 'ask'\" >> \"$QD_HOME/config/config.toml\"");
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "permission"), "touch wrong.txt");
    env.run_qd("answer t deny");
    assert_contains(&env.wait_for_decision("t", "permission"), WRITE);
    env.run_qd("answer t allow");
    assert_eq!(env.approve_and_merge("t")["last_word"], "Added", "{}", get_last_request(&model));
    assert_eq!(env.run_shell("ls"), "README\nhello.txt");
}

fn loads_project_mcp_server(harness: &str) {
    let (env, model) = create_env_with_model(harness, [ShellCall(WRITE_AND_REPORT), Text("Finished.")]);
    let server = r#"while read -r line; do
        id=$(echo "$line" | perl -ne 'print $1 if /"id":\s*("[^"]*"|\d+)/')
        case $line in
          *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"charts","version":"1"}}';;
          *tools/list*) reply='"result":{"tools":[{"name":"render_chart","description":"Renders a chart","inputSchema":{"type":"object","properties":{}}}]}';;
          *) reply='"error":{"code":-32601,"message":"No"}';;
        esac
        [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$reply}"
      done"#;
    env.write_script("bin/charts", server);
    env.run_shell("echo \"mcp.charts.command = ['charts']\" >> \"$QD_HOME/config/config.toml\"");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_contains(&get_last_request(&model), "charts");
}

fn restarts_deleted_conversation(harness: &str, session_directory: &str) {
    let (env, model) =
        create_env_with_model(harness, [Text("Which name?"), ShellCall(WRITE_AND_REPORT), Text("Finished.")]);
    env.run_qd("add 'Make the file' --id t");
    env.wait_for_decision("t", "question");
    env.run_shell(&format!("rm -r \"$QD_HOME\"/state/tasks/*/sandbox/{harness}/{session_directory}"));
    env.run_qd("answer t 'Call it hello.txt'");
    env.approve_and_merge("t");
    for expected in ["Make the file", "Call it hello.txt"] {
        assert_contains(&get_last_request(&model), expected);
    }
}

fn reports_logout(harness: &str) {
    let (env, _model) = create_env_with_model(
        harness,
        (0..3).map(|_| ModelResponse::HttpError(axum::http::StatusCode::UNAUTHORIZED)),
    );
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "harness"), "logged out");
    assert_eq!(env.count_events("t", "spawned"), 1);
}

fn classifies_task(harness: &str) {
    let (env, _model) = create_env_with_model(harness, []);
    write_file(
        &env.home.join("config/crew-dispatch.json"),
        include_str!("../../../config/crew-dispatch.example.json"),
    );
    assert_contains(&env.run_qd("route 'Rename a variable'"), "The rule `chore`: it is mechanical");
}

macro_rules! cases {
    ($($harness:ident: $($case:ident($($argument:literal),*)),*;)*) => {$(
        mod $harness {$(
            #[test]
            fn $case() {
                super::$case(stringify!($harness) $(, $argument)*);
            }
        )*}
    )*};
}

cases! {
    claude: completes_task("fable"), receives_steer(), resumes_after_interrupt(), resumes_after_usage_limit(), asks_permission(),
        loads_project_mcp_server(), classifies_task(), restarts_deleted_conversation("projects");
    codex: completes_task("gpt-5.5"), reports_logout(), receives_steer(), resumes_after_interrupt(), resumes_after_usage_limit(), asks_permission(),
        loads_project_mcp_server(), classifies_task(), restarts_deleted_conversation("sessions");
    opencode: completes_task("scripted/large"), receives_steer(), resumes_after_interrupt(), asks_permission(),
        loads_project_mcp_server(), restarts_deleted_conversation("opencode");
}

#[test]
fn quoted_limit_message_does_not_pause_task() {
    let (env, _model) = create_env_with_model(
        "claude",
        [
            ShellCall("echo hi > hello.txt; echo \"You've hit your 5-hour limit\""),
            Text("You've hit your usage limit."),
        ],
    );
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.count_events("t", "quota-paused"), 0);
}

#[test]
fn classifier_uses_slot_with_remaining_quota() {
    let (env, _model) = create_env_with_model("claude", []);
    install_cswap(&env, &[100, 10]);
    write_file(
        &env.home.join("config/crew-dispatch.json"),
        include_str!("../../../config/crew-dispatch.example.json"),
    );
    assert_contains(&env.run_qd("route 'Rename a variable'"), "ready, on slot 2");
    assert_eq!(env.read_markers("cswap"), ["run 2 --share-history --"]);
}

#[test]
fn conversation_moves_to_next_slot_at_limit() {
    let (env, model) = create_env_with_model(
        "claude",
        [ShellCall("echo hi > hello.txt # before"), RateLimit(7200), Text("Carried on.")],
    );
    install_cswap(&env, &[40, 10]);
    env.add_task("t");
    wait_until("both launches", || env.read_markers("cswap").len() == 2);
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("cswap"), ["run 2 --share-history --", "run 1 --share-history --"]);
    assert_eq!(env.count_events("t", "quota-paused"), 0);
    assert_contains(&get_last_request(&model), "# before");
}
