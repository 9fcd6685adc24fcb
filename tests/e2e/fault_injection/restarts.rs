//! The daemon, a runner or the machine is killed.

use nix::sys::signal::Signal;

use crate::common::processes::{is_alive, send_signal};
use crate::common::scenarios::merge_despite_daemon_kills;
use crate::common::{TestEnvironment, as_str, assert_contains, assert_not_contains, wait_until};

const WORKER: &str = "mark started; await go; echo hi > hello.txt; qd report done Added; mark reported $?";

#[test]
fn task_survives_daemon_kills() {
    for seed in 0..8 {
        let env = TestEnvironment::new("setup = 'mark setup'\ncheck = 'mark check'", WORKER);
        env.release_barrier("go");
        merge_despite_daemon_kills(&env, seed);
        assert_eq!(env.read_markers("setup").len(), 1);
        assert_eq!(env.read_markers("started").len(), 1);
        assert_eq!(env.read_markers("check").len(), 1);
    }
}

#[test]
fn concurrent_daemon_starts_yield_one_daemon() {
    let env = TestEnvironment::new("", WORKER);
    env.add_task("t");
    env.kill_daemon();
    let children: Vec<_> = (0..6).map(|_| env.build_qd_command("up --json").spawn().unwrap()).collect();
    let read_pid = |child: std::process::Child| {
        serde_json::from_slice::<serde_json::Value>(&child.wait_with_output().unwrap().stdout).unwrap()["pid"]
            .clone()
    };
    let pids: Vec<_> = children.into_iter().map(read_pid).collect();
    assert!(pids[0].is_u64(), "{pids:?}");
    for pid in &pids {
        assert_eq!(*pid, pids[0]);
    }
    assert_contains(&env.run_qd_expect_error("serve"), "already has a daemon");
    env.release_barrier("go");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("started").len(), 1);
}

#[test]
fn worker_finishes_while_daemon_is_down() {
    let env = TestEnvironment::new(
        "check = 'true'\nauto-merge = true",
        &format!("[ $QD_TASK = t ] || {{ mark second; exit; }}; {WORKER}"),
    );
    env.add_task("t");
    env.run_qd("add next --after t");
    env.wait_for_marker("started");
    env.run_qd("down");
    env.release_barrier("go");
    assert_eq!(env.wait_for_marker("reported"), "0");
    assert_eq!(env.run_qd_json("status")["running"], false);
    env.run_qd("up");
    env.wait_for_marker("second");
    assert_eq!(env.run_shell("cat hello.txt"), "hi");
}

#[test]
fn uncommitted_edits_survive_reboot() {
    let env = TestEnvironment::new(
        "",
        "if [ -e draft ]; then echo two >> draft; else echo one > draft; touch .git/index.lock; mark started; await never; fi",
    );
    env.add_task("t");
    env.wait_for_marker("started");
    env.simulate_reboot("t");
    env.run_shell("rm -rf \"$TMPDIR\"");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat draft"), "one\ntwo");
}

#[test]
fn orphaned_worker_is_killed_before_retry() {
    let env = TestEnvironment::new(
        "",
        r#"if [ -e draft ]; then mark second; await verified; exit 0; fi
           touch draft; sleep 600 & mark first; exec env -i "$(command -v sleep)" 600"#,
    );
    env.add_task("t");
    env.wait_for_marker("first");
    wait_until("the spawn", || env.count_events("t", "spawned") == 1);
    let first_pids = env.find_task_processes("t");
    send_signal(&env.find_runner_pid("t"), Signal::SIGKILL);
    env.wait_for_marker("second");
    assert!(!first_pids.is_empty());
    for pid in &first_pids {
        assert!(!is_alive(pid), "{pid}");
    }
    env.release_barrier("verified");
    env.wait_for_decision("t", "merge");
    assert_eq!(env.count_events("t", "spawned"), 2);
}

#[test]
fn only_repeatable_steps_rerun_after_reboot() {
    let env = TestEnvironment::new("check = 'touch coverage; mark check; await checked'", "touch file");
    env.write_workflow("deploy", "start = 'a'\nstates.a = { command = 'mark deploy; await never', on.ok = 'b' }\nstates.b.end = 'done'");
    env.add_task("t");
    env.run_qd("add deploy --id d --workflow deploy");
    env.wait_for_marker("check");
    env.wait_for_marker("deploy");
    let runner_pids = [env.find_runner_pid("t"), env.find_runner_pid("d")];
    env.kill_daemon();
    for pid in &runner_pids {
        send_signal(pid, Signal::SIGKILL);
    }
    env.release_barrier("checked");

    env.wait_for_decision("t", "merge");
    assert_not_contains(&env.run_qd("diff t --stat"), "coverage");
    env.wait_for_decision("d", "unknown-outcome");
    assert_eq!(env.read_markers("check").len(), 2);
    assert_eq!(env.read_markers("deploy").len(), 1);
}

#[test]
fn deadline_port_and_token_survive_restart() {
    let env = TestEnvironment::without_project();
    env.write_workflow(
        "nap",
        "start = 'a'\nstates.a = { timeout = '1s', on.timeout = 'b' }\nstates.b.end = 'done'",
    );
    env.run_qd("add nap --id t --workflow nap");
    let status_before = env.run_qd_json("status");
    let token_before = env.run_qd("token");
    env.kill_daemon();
    env.wait_for_status("t", "done");
    assert_eq!(env.run_qd_json("status")["url"], as_str(&status_before["url"]));
    assert_eq!(env.run_qd("token"), token_before);
}

#[test]
fn stale_git_lock_in_mirror_is_removed() {
    let env = TestEnvironment::new("", "touch $QD_TASK");
    env.add_task("first");
    env.approve_and_merge("first");
    env.run_shell(
        r#"git commit -q --allow-empty -m More; touch "$QD_HOME/repos/web.git/refs/heads/main.lock""#,
    );
    env.add_task("second");
    env.approve_and_merge("second");
    assert_eq!(env.run_shell("git ls-files"), "README\nfirst\nsecond");
}

#[test]
fn worker_survives_binary_replacement() {
    let mut env = TestEnvironment::new(
        "check = 'true'",
        "mark started; await go; touch file; qd report done Added; mark reported $?",
    );
    let install = format!("cp '{}' ../new; mv ../new ../qd", env!("CARGO_BIN_EXE_qd"));
    env.run_shell(&install);
    env.qd_path = env.root.join("qd");
    for id in ["old", "new"] {
        env.add_task(id);
    }
    wait_until("both workers", || env.read_markers("started").len() == 2);
    env.run_shell(&install);
    env.run_qd("interrupt new");
    env.run_qd("resume new");
    wait_until("a worker that the old daemon starts", || env.read_markers("started").len() == 3);
    env.run_qd("down");
    env.release_barrier("go");
    env.approve_and_merge("old");
    env.wait_for_decision("new", "merge");
    assert_eq!(env.read_markers("started").len(), 3);
    assert_eq!(env.read_markers("reported"), ["0"; 2]);
}
