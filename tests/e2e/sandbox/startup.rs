//! A sandbox that fails to start is retried, and its failure is never a step's verdict.

use std::os::unix::net::UnixListener;

use crate::common::{TestEnvironment, assert_contains, assert_not_contains, tools};

/// Replaces `bwrap` with a script that runs `prelude` first, after the engine has computed the arguments.
fn wrap_bubblewrap(env: &TestEnvironment, prelude: &str) {
    env.write_script(
        "bin/bwrap",
        &format!("{prelude}\nexec '{}' \"$@\"", tools::find_program("bwrap").display()),
    );
}

#[test]
fn socket_removed_while_a_step_starts_has_no_effect() {
    let env = TestEnvironment::new(
        "setup = 'true step-setup'\ncheck = 'true step-check'",
        "mark turns; touch file",
    );
    let directory = env.root.join("sockets");
    std::fs::create_dir(&directory).unwrap();
    let patterns = ["step-setup", "worker", "cleanup=whitespace", "porcelain", "step-check"];
    let _listeners = patterns.map(|name| UnixListener::bind(directory.join(name)).unwrap());
    // Each socket is removed at the first start of a program whose arguments contain the socket's name.
    let prelude = format!(
        r#"all="$*"; for socket in '{}'/*; do case "${{all##* confine }}" in *" -- "*"${{socket##*/}}"*) rm "$socket";; esac; done"#,
        directory.display()
    );
    wrap_bubblewrap(&env, &prelude);

    env.add_task("t");
    env.approve_and_merge("t");

    assert_eq!(directory.read_dir().unwrap().count(), 0, "every socket must have been removed");
    assert_eq!(env.read_markers("turns").len(), 1);
    assert_not_contains(&env.run_qd("log t --json"), "bwrap");
}

/// Fails every start of the program whose command line matches `pattern`, expects a fault, and then retries.
fn assert_startup_failure_is_fault(pattern: &str) {
    let env = TestEnvironment::new(
        "setup = 'true step-setup'\ncheck = 'true step-check'",
        "mark turns; touch file",
    );
    let prelude = format!(r#"case "$*" in {pattern}) echo 'bwrap: mount failed' >&2; exit 1;; esac"#);
    wrap_bubblewrap(&env, &prelude);

    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "fault"), "the sandbox failed to start: bwrap: mount failed");

    wrap_bubblewrap(&env, "");
    env.run_qd("answer t retry");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("turns").len(), 1, "the worker must not be asked to fix the sandbox");
}

#[test]
fn startup_failure_in_setup_is_a_fault() {
    assert_startup_failure_is_fault("*step-setup");
}

#[test]
fn startup_failure_in_a_turn_is_a_fault() {
    assert_startup_failure_is_fault("*' -- worker'");
}

#[test]
fn startup_failure_in_a_commit_hook_is_a_fault() {
    assert_startup_failure_is_fault("*'git commit '*");
}

#[test]
fn startup_failure_in_a_check_is_a_fault() {
    assert_startup_failure_is_fault("*step-check");
}

#[test]
fn startup_failure_in_a_command_step_is_a_fault() {
    let env = TestEnvironment::new("", "true");
    env.write_workflow(
        "probe",
        "start = 'a'\n[states.a]\ncommand = 'true step-command'\non = { ok = 'passed', failed = 'failed' }\n\
         [states.passed]\nend = 'done'\n[states.failed]\nend = 'failed'\n",
    );
    wrap_bubblewrap(&env, r#"case "$*" in *step-command) exit 1;; esac"#);

    env.run_qd("add Probe --id t -w probe -p web");

    assert_contains(&env.wait_for_decision("t", "fault"), "the sandbox failed to start");
}
