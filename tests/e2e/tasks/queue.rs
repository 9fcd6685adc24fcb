//! `max-workers`, dependencies and keys.

use crate::common::{TestEnvironment, as_array, assert_contains};

#[test]
fn tasks_beyond_max_workers_queue_in_order() {
    let env = TestEnvironment::new("", "mark started $QD_TASK; await $QD_TASK; touch file");
    env.configure("max-workers = 1", "");
    for id in ["z", "y", "x"] {
        env.add_task(id);
    }
    let list_statuses =
        || as_array(&env.run_qd_json("ls")).iter().map(|task| task["status"].clone()).collect::<Vec<_>>();
    assert_eq!(list_statuses(), ["running", "queued", "queued"]);
    env.release_barrier("z");
    env.wait_for_decision("z", "merge");
    assert_eq!(list_statuses(), ["blocked", "running", "queued"]);
    env.configure("max-workers = 2", "");
    assert_eq!(list_statuses(), ["blocked", "running", "running"]);
}

#[test]
fn dependent_starts_from_merged_dependency() {
    let env = TestEnvironment::new("", "ls > $QD_TASK.txt");
    env.add_task("first");
    env.run_qd("add second --id second --after first");
    env.wait_for_decision("first", "merge");
    assert_eq!(env.run_qd_json("show second")["status"], "queued");
    env.approve_and_merge("first");
    env.approve_and_merge("second");
    assert_contains(&env.run_shell("cat second.txt"), "first.txt");
    assert_eq!(env.run_qd_json("add third --after first")["status"], "running");
}

#[test]
fn unsuccessful_dependency_raises_decision() {
    let env = TestEnvironment::new("", "touch file");
    env.add_task("first");
    env.run_qd("add second --id second --after first");
    env.run_qd("add third --id third --after second");
    env.run_qd("cancel first");
    assert_contains(&env.wait_for_decision("second", "dependency"), "`first`, which ended as cancelled");
    env.run_qd("answer second give-up");
    env.wait_for_decision("third", "dependency");
    env.run_qd("answer third proceed");
    env.approve_and_merge("third");
}

#[test]
fn idempotency_key_survives_restart() {
    let env = TestEnvironment::new("", "touch file");
    let id = env.run_qd("add 'Fix the flaky login test, please' --key once");
    assert!(id.starts_with("fix-the-flaky-login-test-"), "{id}");
    env.kill_daemon();
    assert_eq!(env.run_qd("add 'Something else' --key once"), id);
    assert_eq!(env.count_events("", "briefed"), 1);
}

#[test]
fn ls_includes_old_task_that_just_ended() {
    let env = TestEnvironment::without_project();
    env.write_workflow("idle", "start = 'a'\nstates.a.on.go = 'b'\nstates.b.end = 'failed'");
    env.write_workflow("quick", "start = 'a'\nstates.a.end = 'done'");
    env.run_qd("add Veteran --id old -w idle");
    for _ in 0..25 {
        env.run_qd("add Quick -w quick");
    }
    env.run_qd("signal old go");
    let list = env.run_qd("ls");
    assert_eq!(list.matches("Veteran").count(), 1);
    assert_eq!(list.matches("Quick").count(), 19);
}
