//! Workers that crash, hang or ignore signals, and the processes that remain after a run.

use crate::common::{TestEnvironment, as_str, assert_contains};

#[test]
fn background_processes_end_with_their_turn() {
    let env = TestEnvironment::new(
        "",
        r#"(perl -MPOSIX -e 'setsid; system("mark", "daemon"); exec "sleep", "600"' >/dev/null 2>&1 &); await daemon; touch file"#,
    );
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    assert!(env.find_task_processes("t").is_empty());
}

#[test]
fn cancel_kills_worker_that_ignores_sigterm() {
    let env = TestEnvironment::new(
        "",
        r#"trap '' TERM; here=$PWD; mark started; while [ -d "$MARKS" ]; do mkdir -p "$here"; echo more >> "$here/noise"; sleep 0.01; done"#,
    );
    env.add_task("t");
    env.wait_for_marker("started");
    assert!(!env.find_task_processes("t").is_empty());
    env.run_qd("cancel t");
    assert!(env.find_task_processes("t").is_empty());
    assert_contains(&env.run_qd_expect_error("clean t"), "`noise` is not committed");
    env.run_qd("clean t --discard");
    assert!(!env.worktree_path("t").exists());
}

#[test]
fn only_crashed_or_stalled_workers_are_retried() {
    let env = TestEnvironment::new(
        "",
        r#"mark $QD_TASK
           case $QD_TASK in
           crash) kill -9 $$ ;;
           silent) exec sleep 600 ;;
           build) until [ -e "$MARKS/built" ]; do sleep 0.1; done; touch artifact ;;
           esac"#,
    );
    env.configure("stall-after = '2s'", "");
    for id in ["crash", "silent", "build"] {
        env.add_task(id);
    }
    assert_contains(&env.wait_for_decision("crash", "fault"), "keeps crashing");
    assert_contains(&env.wait_for_decision("silent", "fault"), "keeps stalling");
    env.release_barrier("built");
    env.wait_for_decision("build", "merge");
    assert_eq!(env.read_markers("crash").len(), 3);
    assert_eq!(env.read_markers("silent").len(), 3);
    assert_eq!(env.read_markers("build").len(), 1);
}

#[test]
fn held_worker_is_stopped_until_release() {
    let env = TestEnvironment::new(
        "",
        "if [ -e draft ]; then cat > prompt; else touch draft; mark started; await never; fi",
    );
    env.run_qd("add 'Write the thing' --id t");
    env.wait_for_marker("started");
    assert!(!env.find_task_processes("t").is_empty());
    assert_eq!(env.run_qd_json("hold t")["status"], "blocked");
    assert!(env.find_task_processes("t").is_empty());
    env.run_qd("release t");
    env.approve_and_merge("t");
    assert_contains(&env.run_shell("cat draft prompt"), "carry on from there. The step:\n\nWrite the thing");
}

#[test]
fn large_check_output_is_truncated_in_log() {
    let env = TestEnvironment::new(
        "check = 'yes noise | head -c 20000000; echo the end; false'",
        "if [ -e file ]; then cat > prompt; await never; fi; touch file",
    );
    env.add_task("t");
    env.run_qd("wait t --state fixing");
    let checked = env.list_events("t").into_iter().find(|event| event["type"] == "checked").unwrap();
    let output = as_str(&checked["data"]["output"]);
    assert!(output.len() < 17_000, "the output has {} bytes", output.len());
    assert!(output.starts_with("[earlier output omitted]"), "{output}");
    assert_contains(output, "the end");
}
