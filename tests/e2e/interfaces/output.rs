//! Snapshots of the complete output of the most frequently used commands.

use insta::assert_snapshot;
use regex_lite::Regex;

use crate::common::{TestEnvironment, wait_until};

const WORKER: &str = r#"case $QD_TASK in
    colour) exec qd report needs-decision 'Which colour?' ;;
    greeting) echo 'Hello, world' > greeting.txt; echo goodbye > README ;;
    *) echo Notes > notes.txt ;;
esac
qd report done 'Wrote the file'"#;

/// Patterns for the parts of the output that differ between runs, with their replacements, in order.
const NORMALIZATION_RULES: [(&str, &str); 12] = [
    // The log starts each day with a heading, so a run across midnight has one more.
    (r"(?m)^[A-Z][a-z]+day \d{4}-\d\d-\d\d\n", ""),
    (r"\d{4}-\d\d-\d\d", "[DATE]"),
    (r"\d\d:\d\d:\d\d", "[TIME]"),
    // Events of the home can come between those of a task.
    (r"(?m)^ +\d+  \[TIME\]", "[SEQ]  [TIME]"),
    // The log omits an elapsed time of zero.
    (r" \((took|after|in all) \d[\d. a-z]*\)", ""),
    // The width of the AGE column is that of its heading, so its padding depends on the value.
    (r"\b\d+[smh] {2,}", "[N]  "),
    (r"\b\d+(\.\d)?(ms|s|m|h)\b", "[DURATION]"),
    (r"\b[0-9a-f]{10,40}\b", "[HASH]"),
    (r"index [0-9a-f]+\.\.[0-9a-f]+", "index [HASH]..[HASH]"),
    (r"127\.0\.0\.1:\d+", "127.0.0.1:[PORT]"),
    (r"\b\d{5}( to |-)\d{5}\b", "[PORT]${1}[PORT]"),
    (r"(?i)\b(process|pid)( +)\d+", "${1}${2}[PID]"),
];

/// Replaces the paths, times, hashes, ports and pids in `text` with placeholders.
fn normalize(env: &TestEnvironment, text: &str) -> String {
    let mut text = text.replace(env.home.to_str().unwrap(), "[HOME]");
    text = text.replace(env.root.to_str().unwrap(), "[ROOT]");
    for (pattern, replacement) in NORMALIZATION_RULES {
        text = Regex::new(pattern).unwrap().replace_all(&text, replacement).into_owned();
    }
    text
}

/// Runs `qd` with the arguments in `line`, and returns its normalized exit code, stdout and stderr.
fn capture_output(env: &TestEnvironment, line: &str) -> String {
    let output = env.try_run_qd(line);
    let code = output.code.expect("qd must not be killed by a signal");
    let text =
        format!("$ qd {line}\nexit code: {code}\n--- stdout\n{}--- stderr\n{}", output.stdout, output.stderr);
    normalize(env, &text)
}

fn create_env() -> TestEnvironment {
    TestEnvironment::new("check = 'true'", WORKER)
}

/// Adds the task `greeting`, and waits until it needs approval.
fn add_approvable_task(env: &TestEnvironment) {
    env.run_qd("add 'Add a greeting' --id greeting");
    env.wait_for_decision("greeting", "merge");
}

/// Adds the task `colour`, and waits until its worker has asked a question.
fn add_task_with_question(env: &TestEnvironment) {
    env.run_qd("add 'Style the button' --id colour");
    env.wait_for_decision("colour", "question");
}

/// Adds the task `notes`, and waits until it is merged and cleaned up.
fn add_merged_task(env: &TestEnvironment) {
    env.run_qd("add 'Write the release notes' --id notes");
    env.approve_and_merge("notes");
    wait_until("the cleanup", || env.run_qd_json("show notes")["busy"] == false);
}

/// Creates an environment with a merged task, two blocked tasks and a queued task, none of which is running.
fn create_env_with_mixed_tasks() -> TestEnvironment {
    let env = create_env();
    add_merged_task(&env);
    add_approvable_task(&env);
    add_task_with_question(&env);
    env.run_qd("add 'Translate the greeting' --id translation --after greeting");
    env
}

#[test]
fn ls_without_tasks() {
    assert_snapshot!(capture_output(&create_env(), "ls"));
}

#[test]
fn ls_with_mixed_tasks() {
    assert_snapshot!(capture_output(&create_env_with_mixed_tasks(), "ls"));
}

#[test]
fn bearings_with_mixed_tasks() {
    assert_snapshot!(capture_output(&create_env_with_mixed_tasks(), "bearings"));
}

#[test]
fn show_task_awaiting_approval() {
    let env = create_env();
    add_approvable_task(&env);
    assert_snapshot!(capture_output(&env, "show greeting"));
}

#[test]
fn show_task_with_question() {
    let env = create_env();
    add_task_with_question(&env);
    assert_snapshot!(capture_output(&env, "show colour"));
}

#[test]
fn log_of_merged_task() {
    let env = create_env();
    add_merged_task(&env);
    assert_snapshot!(capture_output(&env, "log notes"));
}

#[test]
fn diff_with_patch() {
    let env = create_env();
    add_approvable_task(&env);
    assert_snapshot!(capture_output(&env, "diff greeting"));
}

#[test]
fn diff_with_stat() {
    let env = create_env();
    add_approvable_task(&env);
    assert_snapshot!(capture_output(&env, "diff greeting --stat"));
}

#[test]
fn status_without_daemon() {
    assert_snapshot!(capture_output(&create_env(), "status"));
}

#[test]
fn status_with_daemon() {
    let env = create_env();
    add_task_with_question(&env);
    assert_snapshot!(capture_output(&env, "status"));
}

#[test]
fn error_with_hint() {
    let env = create_env();
    env.run_qd("up");
    assert_snapshot!(capture_output(&env, "serve"));
}
