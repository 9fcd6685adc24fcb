//! ACP turns that end without a report, shown on a scripted agent.

use crate::common::{TestEnvironment, as_str, assert_contains};

/// Runs the script `turn` for each prompt, with the turn's number. Its stdout is the agent's message, as the content of
/// a JSON string. If it exits with an error, that text is the message of a JSON-RPC error instead.
const AGENT: &str = r#"while read -r line; do
    id=$(printf '%s' "$line" | perl -ne 'print $1 if /"id":\s*("[^"]*"|\d+)/')
    case $line in
      *'"initialize"'*) reply='"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}';;
      *'"session/prompt"'*)
        mark prompts "$line"
        if message=$(turn $(wc -l < "$MARKS/prompts") < /dev/null); then
          printf '{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"%s"}}}}\n' "$message"
          reply='"result":{"stopReason":"end_turn"}'
        else
          reply='"error":{"code":-32603,"message":"'$message'"}'
        fi;;
      *) reply='"result":{"sessionId":"session"}';;
    esac
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
  done"#;

/// Adds the task `t` to a project that merges without approval. Each turn changes a file and then runs `turn_script`.
fn start_task(turn_script: &str) -> TestEnvironment {
    let env = TestEnvironment::new("", AGENT);
    env.configure(
        "[harnesses.agent]\nprotocol = 'acp'\ncommand = ['worker']",
        "check = 'true'\nauto-merge = true",
    );
    env.write_script("bin/turn", &format!("echo $1 >> work.txt\n{turn_script}"));
    env.run_qd("add Work --id t --harness agent");
    env
}

/// Waits until the task is paused, blocked or done, or is waiting for a retry, and returns its activity.
fn wait_for_activity(env: &TestEnvironment) -> String {
    let task = env.run_qd_json("wait t --status waiting,paused,blocked,done --timeout 120s");
    format!("{}: {}", as_str(&task["status"]), task["activity"])
}

#[test]
fn missing_report_is_requested_and_then_the_work_merges() {
    let env = start_task("[ $1 = 1 ] || qd report done Finished > /dev/null; echo Working");
    env.wait_for_status("t", "done");
    assert_eq!(env.run_shell("cat work.txt"), "1\n2");
    assert_contains(&env.read_markers("prompts")[1], "ended without a final report");
}

#[test]
fn second_missing_report_raises_a_decision() {
    for turn_script in ["echo Halfway", "qd report working Started > /dev/null; echo Halfway"] {
        let env = start_task(turn_script);
        assert_contains(&env.wait_for_decision("t", "question"), "Halfway");
        assert_eq!(env.read_markers("prompts").len(), 2);

        env.run_qd("answer t done");
        assert_eq!(env.wait_for_status("t", "done")["state"], "merged");
    }
}

#[test]
fn outage_is_retried_after_a_delay() {
    for turn_script in [
        r"printf %s 'Next, the tests.\n\nError: RetriableError: [unavailable] read ETIMEDOUT'",
        "echo 'Internal error: overloaded_error'; exit 1",
    ] {
        assert_contains(&wait_for_activity(&start_task(turn_script)), "the model's API is failing");
    }
}

#[test]
fn usage_limit_in_the_last_message_pauses_the_task() {
    let env = start_task(r"printf %s '\n\nUpgrade your plan to continue'");
    assert_contains(&wait_for_activity(&env), "paused: ");
    assert_eq!(env.count_events("t", "quota-paused"), 1);
}

#[test]
fn lost_login_in_the_last_message_raises_a_decision() {
    let env = start_task(r"printf %s '\n\nPlease sign in to continue'");
    assert_contains(&env.wait_for_decision("t", "harness"), "logged out");
}
