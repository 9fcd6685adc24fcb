//! Dropped connections, a killed daemon, and hosts that crash or stay unreachable.

use crate::common::hosts::{MultiHostEnvironment, list_host_directory};
use crate::common::{TestEnvironment, as_str, assert_contains, wait_until};

/// A worker whose first turn commits `first`. Its next turn waits for the barrier `go`, and then adds `second`.
const TWO_TURN_WORKER: &str = r#"
    [ -e first ] || { touch first; exit; }
    echo "Before the cut"; qd report working one; mark started; await go
    echo "After the cut"; qd report working two; echo "$HOME" > second; mark ended"#;

fn create_env_in_second_turn(host: &str) -> MultiHostEnvironment {
    let env = MultiHostEnvironment::new(host, "", TWO_TURN_WORKER);
    env.local.write_script("bin/worker", TWO_TURN_WORKER);
    env.local.add_task("t");
    env.local.wait_for_decision("t", "merge");
    env.local.run_qd("revise t More");
    env.remote.wait_for_marker("started");
    wait_until("the first report", || env.local.count_events("t", "reported") == 1);
    env
}

fn wait_for_recovery_branch(local: &TestEnvironment) -> String {
    wait_until("the recovery", || local.run_qd_json("show t")["stranded"] == serde_json::json!([]));
    as_str(&local.run_qd_json("show t")["salvages"][0]["branch"]).to_owned()
}

#[test]
fn run_survives_disconnects_and_daemon_kill() {
    let MultiHostEnvironment { local, sshd, remote } = &mut create_env_in_second_turn("");
    // More disconnects than the retry limit for a local runner.
    for _ in 0..10 {
        sshd.drop_connections();
        wait_until("a new login", || sshd.count_logins() > 0);
    }
    sshd.stop();
    wait_until("the outage", || local.run_qd_json("show t")["out_of_reach"].is_string());
    let acknowledged = local.list_events("t");
    local.kill_daemon();
    remote.release_barrier("go");
    remote.wait_for_marker("ended");
    sshd.listen(remote);
    local.approve_and_merge("t");
    assert_eq!(local.list_events("t")[..acknowledged.len()], acknowledged);
    assert_eq!(local.count_events("t", "spawned"), 2);
    assert_eq!(local.count_events("t", "reported"), 2);
    assert_eq!(local.count_events("t", "merged"), 1);
    let transcript = local.run_qd("tail t --all");
    assert_eq!(transcript.matches("Before the cut").count(), 1);
    assert_eq!(transcript.matches("After the cut").count(), 1);
}

#[test]
fn turn_resumes_after_host_reboot() {
    let MultiHostEnvironment { local, sshd, remote } = &mut create_env_in_second_turn("patience = '1s'");
    sshd.stop();
    remote.kill_all_processes();
    assert_contains(&local.wait_for_decision("t", "away"), "The host `box` is unreachable.");
    local.run_qd("answer t wait");
    local.wait_for_decision("t", "away");
    remote.release_barrier("go");
    sshd.listen(remote);
    wait_until("the host's return", || local.run_qd_json("show t")["decision"]["kind"] == "merge");
    local.approve_and_merge("t");
    assert_eq!(local.run_shell("cat first second"), format!("{}/user", remote.root.display()));
    assert_eq!(local.count_events("t", "run-lost"), 1);
    assert_eq!(local.count_events("t", "merged"), 1);
    assert_eq!(local.count_events("t", "moved"), 0);
}

#[test]
fn late_work_of_moved_task_is_recovered_to_branch() {
    let MultiHostEnvironment { local, sshd, remote } = &mut create_env_in_second_turn("patience = '1s'");
    let fetched_commit = local.run_qd_json("show t")["commit"].clone();
    sshd.stop();
    assert_contains(&local.wait_for_decision("t", "away"), &as_str(&fetched_commit)[..10]);
    assert_contains(&local.run_qd_expect_error("answer t nowhere"), "`local`, `wait`, `give-up`");
    local.run_qd("answer t local");
    local.wait_for_marker("started");
    remote.release_barrier("go");
    local.release_barrier("go");
    remote.wait_for_marker("ended");
    let task = local.approve_and_merge("t");
    assert_eq!(task["stranded"][0], "box");
    local.run_shell(&format!("git merge-base --is-ancestor {} main", as_str(&fetched_commit)));
    let merged_commit = local.run_shell("git rev-parse main");

    local.kill_daemon();
    sshd.listen(remote);
    let branch = wait_for_recovery_branch(local);
    assert_eq!(local.run_shell("git show main:second"), format!("{}/user", local.root.display()));
    assert_eq!(
        local.run_shell(&format!("git show {branch}:second")),
        format!("{}/user", remote.root.display())
    );
    assert_eq!(local.run_shell("git rev-parse main"), merged_commit);
    assert_eq!(local.count_events("t", "merged"), 1);
    wait_until("the host to be cleared", || list_host_directory(remote, "state/tasks").is_empty());
    assert_eq!(list_host_directory(remote, "worktrees"), "");
    local.run_qd("verify");
}

#[test]
fn cancelled_worker_is_stopped_when_host_returns() {
    let MultiHostEnvironment { local, sshd, remote } =
        &mut MultiHostEnvironment::new("", "", "touch draft; mark started; await never");
    local.add_task("t");
    remote.wait_for_marker("started");
    sshd.stop();
    local.run_qd("cancel t");
    assert_ne!(remote.find_task_processes("t"), [""; 0]);
    wait_until("the abandoned assignment", || local.run_qd_json("show t")["stranded"][0] == "box");
    assert_contains(&local.run_qd_expect_error("clean t --discard"), "the abandoned host `box`");
    sshd.listen(remote);
    local.run_shell(&format!("git show {}:draft", wait_for_recovery_branch(local)));
    assert_eq!(remote.find_task_processes("t"), [""; 0]);
}

#[test]
fn interrupted_command_is_not_rerun_on_another_host() {
    let MultiHostEnvironment { local, sshd, remote } =
        &mut MultiHostEnvironment::new("patience = '1s'", "", "");
    local.write_workflow(
        "deploy",
        "start = 'a'\nstates = { a = { command = 'mark deployed; await go', on.ok = 'b' }, b.end = 'done' }",
    );
    local.run_qd("add Deploy --id t -w deploy --host box");
    remote.wait_for_marker("deployed");
    sshd.stop();
    local.wait_for_decision("t", "away");
    local.run_qd("answer t local");
    local.wait_for_decision("t", "unknown-outcome");
    assert_eq!(local.read_markers("deployed"), [""; 0]);
    remote.release_barrier("go");
}

#[test]
fn unreachable_host_does_not_block_other_merges() {
    let check = "check = '[ -e other ] && [ $QD_TASK = t ] && { mark rechecking; await go; }; true'";
    let MultiHostEnvironment { local, sshd, remote } =
        &mut MultiHostEnvironment::new("", check, "touch $QD_TASK");
    local.write_script("bin/worker", "touch $QD_TASK");
    local.add_task("t");
    local.wait_for_decision("t", "merge");
    local.run_shell("touch other; git add other; git commit -qm Other");
    local.run_qd("approve t");
    remote.wait_for_marker("rechecking");
    sshd.stop();
    local.run_qd("add Work --id u --host local");
    local.approve_and_merge("u");
    remote.release_barrier("go");
    sshd.listen(remote);
    local.run_qd("wait t --timeout 2m");
    assert_eq!(local.run_shell("ls t u"), "t\nu");
    assert_eq!(local.count_events("t", "merged"), 1);
}

#[test]
fn moved_task_keeps_files_of_earlier_commands() {
    let MultiHostEnvironment { local, sshd, remote } =
        &mut MultiHostEnvironment::new("patience = '1s'", "", "");
    let second = "command = 'mark second; await go', repeatable = true, on.ok = 'checking'";
    local.write_workflow("made", &format!("extends = 'local'\nstart = 'a'\nstates.a = {{ command = 'echo made > file', on.ok = 'b' }}\nstates.b = {{ {second} }}"));
    local.run_qd("add Make --id t -w made");
    remote.wait_for_marker("second");
    sshd.stop();
    local.wait_for_decision("t", "away");
    remote.release_barrier("go");
    local.release_barrier("go");
    local.run_qd("answer t local");
    local.approve_and_merge("t");
    assert_eq!(local.run_shell("cat file"), "made");
}

#[test]
fn command_is_not_rerun_after_host_loses_disk() {
    let MultiHostEnvironment { local, sshd, remote } = &mut MultiHostEnvironment::new("", "", "");
    local.write_workflow("deploy", "start = 'a'\nstates = { a = { command = 'mark deployed; await go', lock = 'l', on.ok = 'b' }, b.end = 'done' }");
    local.run_qd("add Deploy --id t -w deploy --host box");
    remote.wait_for_marker("deployed");
    sshd.stop();
    remote.kill_all_processes();
    remote.run_shell("rm -r ~/.local/share/quarterdeck-hosts");
    sshd.listen(remote);
    local.wait_for_decision("t", "unknown-outcome");
    assert_eq!(remote.read_markers("deployed").len(), 1);

    local.run_qd("answer t retry");
    wait_until("the second run", || remote.read_markers("deployed").len() == 2);
    local.run_qd("add Deploy --id u -w deploy");
    sshd.stop();
    local.run_qd("cancel t");
    assert_eq!(local.run_qd_json("show u")["activity"], "waiting for the lock `l`");
    sshd.listen(remote);
    local.wait_for_marker("deployed");
    assert_eq!(remote.find_task_processes("t"), [""; 0]);
}

#[test]
fn lane_answer_moves_all_queued_tasks() {
    let MultiHostEnvironment { local, sshd, .. } =
        &mut MultiHostEnvironment::new("patience = '1s'\ncapacity = 1", "", "");
    local.write_script("bin/worker", "touch $QD_TASK");
    sshd.stop();
    for id in ["a", "b"] {
        local.add_task(id);
    }
    for id in ["a", "b"] {
        local.wait_for_decision(id, "away");
    }
    local.run_qd("answer a local --lane");
    for id in ["a", "b"] {
        local.wait_for_decision(id, "merge");
    }
}

#[test]
fn restored_home_does_not_adopt_original_runs() {
    let MultiHostEnvironment { local, remote, .. } =
        &mut MultiHostEnvironment::new("", "", "echo $QD_RUN >> file; mark started");
    local.add_task("t");
    local.wait_for_decision("t", "merge");
    let backup = local.run_qd_json("backup ..");
    local.run_qd("revise t Old");
    local.wait_for_decision("t", "merge");
    for name in ["trial", "new"] {
        local.run_qd("down");
        local.home = local.root.join(name);
        local.run_qd(&format!("restore {}", as_str(&backup["path"])));
        local.run_qd("revise t New");
        local.wait_for_decision("t", "merge");
    }
    assert_eq!(local.approve_and_merge("t")["host"], "box");
    assert_eq!(remote.read_markers("started").len(), 4);
    assert_eq!(local.run_shell("cat file").lines().count(), 2);
    assert_eq!(list_host_directory(remote, "worktrees/*/file").lines().count(), 2);
}

#[test]
fn restored_task_without_its_remote_files_raises_fault() {
    let MultiHostEnvironment { local, .. } = &mut MultiHostEnvironment::new("", "", "");
    local.write_workflow("job", "start = 'a'\nstates = { a = { command = 'touch made', on.ok = 'b' }, b.on.go = 'c', c.end = 'done' }");
    local.run_qd("add Job --id t -w job --host box");
    local.run_qd("wait t --state b --timeout 120s");
    let backup = local.run_qd_json("backup ..");
    local.run_qd("down");
    local.home = local.root.join("new");
    local.run_qd(&format!("restore {}", as_str(&backup["path"])));
    assert_contains(&local.wait_for_decision("t", "fault"), "The backup lacks its files on `box`.");
    local.run_qd("answer t retry");
    assert_eq!(local.run_qd_json("signal t go")["status"], "done");
}
