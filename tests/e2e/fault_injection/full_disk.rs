//! The disk of the home is full.

use crate::common::scenarios::IDLE_WORKFLOW;
use crate::common::{TestEnvironment, assert_contains, wait_until};

/// Takes any space that becomes free. Its report cannot be logged, which must not delay the stop either.
const FILLING_WORKER: &str = "mark started; await go
    while :; do yes >> filler 2>/dev/null; mark full; qd report working Filling; done";

#[track_caller]
fn assert_worker_stops(command: &str, event_type: &str, before_command: impl FnOnce(&TestEnvironment)) {
    let mut env = TestEnvironment::new("", FILLING_WORKER);
    let (_disk, _) = env.put_home_on_small_disk();
    env.add_task("t");
    env.wait_for_marker("started");
    env.release_barrier("go");
    wait_until("a full disk", || env.read_markers("full").len() >= 3);
    before_command(&env);

    env.run_qd(&format!("{command} t"));

    wait_until("the worker's exit", || env.find_task_processes("t").is_empty());
    assert_eq!(env.count_events("t", event_type), 1);
    assert_eq!(env.read_markers("started").len(), 1);
    env.run_qd("verify");
    env.run_qd("down");
}

#[test]
fn cancel_stops_a_worker_that_fills_the_disk() {
    assert_worker_stops("cancel", "cancelled", |_| {});
}

#[test]
fn hold_stops_a_worker_that_fills_the_disk() {
    assert_worker_stops("hold", "held", |_| {});
}

#[test]
fn interrupt_stops_a_worker_that_fills_the_disk() {
    assert_worker_stops("interrupt", "interrupted", |_| {});
}

#[test]
fn cancel_stops_a_worker_that_fills_the_disk_while_the_daemon_is_down() {
    assert_worker_stops("cancel", "cancelled", TestEnvironment::kill_daemon);
}

#[test]
fn tasks_continue_after_full_disk() {
    let mut env = TestEnvironment::new(
        "check = 'true'",
        "echo work > file; mark started; await go; echo Finished; mark ended",
    );
    env.write_workflow("idle", IDLE_WORKFLOW);
    let (_disk, home) = env.put_home_on_small_disk();
    env.run_qd("add Idle --id idle -w idle");
    env.add_task("t");
    env.wait_for_marker("started");
    wait_until("the worker's start", || env.count_events("t", "spawned") == 1);
    let acknowledged = env.list_events("");

    let mut filler = std::fs::File::create(home.join("filler")).unwrap();
    std::io::copy(&mut std::io::repeat(0), &mut filler).unwrap_err();
    assert_contains(&env.run_qd_expect_error("signal idle go"), "disk is full");
    env.release_barrier("go");
    env.wait_for_marker("ended");
    assert_eq!(env.run_qd_json("show idle")["status"], "waiting");
    env.kill_daemon();
    let error = env.run_qd_expect_error("signal idle go");
    assert!(error.contains("disk is full") || error.contains("No space left"), "{error}");

    filler.set_len(0).unwrap();
    env.run_qd("signal idle go");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat file"), "work");
    assert_eq!(env.read_markers("started").len(), 1);
    assert_eq!(env.count_events("idle", "signalled"), 1);
    assert_eq!(env.list_events("")[..acknowledged.len()], acknowledged);
    env.run_qd("verify");
    env.run_qd("down");
}
