//! `qd backup`, `restore` and `export`.

use crate::common::processes::is_alive;
use crate::common::{TestEnvironment, as_str, assert_contains, read_file, wait_until};

#[test]
fn restored_home_continues_running_tasks() {
    let mut env = TestEnvironment::new(
        "",
        "echo $QD_TASK > $QD_TASK; [ $QD_TASK = ready ] || { mark started; await go; }",
    );
    for id in ["ready", "busy"] {
        env.add_task(id);
    }
    env.wait_for_decision("ready", "merge");
    env.wait_for_marker("started");
    let backup = env.run_qd_json("backup ..");
    let old_workers = env.find_task_processes("busy");
    let old_worktree = env.worktree_path("ready");
    assert_contains(
        &env.run_qd_expect_error(&format!("restore {}", as_str(&backup["path"]))),
        "is not empty",
    );
    env.run_qd("down");

    env.home = env.root.join("new");
    assert_eq!(env.run_qd_json(&format!("restore {}", as_str(&backup["path"])))["events"], backup["seq"]);
    assert_contains(&env.run_qd("tail ready"), "Prompt");
    wait_until("the second worker", || env.read_markers("started").len() == 2);
    // The sandbox has two processes, and the script is the third.
    assert!(old_workers.iter().filter(|pid| is_alive(pid)).count() >= 3);
    env.release_barrier("go");
    for id in ["busy", "ready"] {
        env.approve_and_merge(id);
    }
    assert_eq!(env.run_shell("cat ready busy"), "ready\nbusy");
    assert_eq!(read_file(&old_worktree.join("ready")), "ready\n");
    env.run_qd("verify");
}

#[test]
fn invalid_backup_creates_no_home() {
    let mut env = TestEnvironment::new("", "true");
    env.add_task("t");
    env.wait_for_status("t", "done");
    env.run_qd("backup ../whole.tar");
    env.run_shell("head -c 9000 ../whole.tar > ../cut.tar");
    env.run_qd("down");
    env.home = env.root.join("new");
    for file in ["../cut.tar", "README"] {
        assert_contains(&env.run_qd_expect_error(&format!("restore {file}")), "not a valid backup");
    }
    assert!(!env.home.exists());
}

#[test]
fn export_contains_events_with_checksums() {
    let env = TestEnvironment::new("", "true");
    env.add_task("t");
    env.wait_for_status("t", "done");
    env.run_qd("export -o all.jsonl");
    let mut exported: Vec<serde_json::Value> = read_file(&env.repo.join("all.jsonl"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for event in &mut exported {
        let checksum = event.as_object_mut().unwrap().remove("checksum").unwrap();
        assert_eq!(as_str(&checksum).len(), 64);
    }
    assert_eq!(exported, env.list_events(""));
    assert_contains(&env.run_qd_expect_error("export -o README"), "exists");
}

#[test]
fn changes_missing_from_backup_prevent_auto_merge() {
    let mut env = TestEnvironment::new("check = 'true'\nauto-merge = true", "");
    env.write_workflow(
        "two",
        "start = 'a'
         states.a = { command = 'touch first', on.ok = 'b' }
         states.b = { command = 'mark started; await go; touch second', repeatable = true, on.ok = 'c' }
         states.c = { action = 'land', on.ok = 'd' }
         states.d.end = 'done'",
    );
    env.run_qd("add Two --id t -w two");
    env.wait_for_marker("started");
    let backup = env.run_qd_json("backup ..");
    env.run_qd("cancel t");
    env.wait_for_status("t", "cancelled");
    env.run_qd("down");
    env.home = env.root.join("new");
    env.run_qd(&format!("restore {}", as_str(&backup["path"])));
    env.release_barrier("go");
    assert_contains(&env.wait_for_decision("t", "merge"), "may be missing");
    env.run_qd("fork t --id f");
    env.wait_for_decision("f", "merge");
}
