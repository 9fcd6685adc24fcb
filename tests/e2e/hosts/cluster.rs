//! Workers on a real Nomad agent.

use nix::sys::signal::Signal;

use crate::common::nomad::{ADDRESS, Nomad};
use crate::common::processes::send_signal_if_alive;
use crate::common::{TestEnvironment, assert_contains, run_with_input, wait_until};

fn start_cluster(host: &str, project: &str, worker: &str) -> (TestEnvironment, Nomad, TestEnvironment) {
    let local = TestEnvironment::without_project();
    let remote = TestEnvironment::without_project();
    let nomad = Nomad::start(&local, &remote);
    remote.write_script("bin/worker", worker);
    let hosts = format!("[hosts.cluster]\nnomad = '{ADDRESS}'\nmemory = 512\n{host}");
    local.configure_with_hosts(&[&remote], &hosts, &format!("host = 'cluster'\n{project}"));
    (local, nomad, remote)
}

fn wait_until_no_job_runs(local: &TestEnvironment) {
    wait_until("the jobs to end", || {
        Nomad::query_api(local, "/v1/jobs").as_array().unwrap().iter().all(|job| job["Status"] == "dead")
    });
}

#[test]
fn nomad_schedules_and_queues_tasks() {
    let worker = "mark started $QD_TASK; await go; echo $NOMAD_CPU_LIMIT $NOMAD_MEMORY_LIMIT > $QD_TASK";
    let (local, _nomad, remote) = &start_cluster("cpu = 3000", "check = 'mark checked'", worker);
    local.add_task("a");
    remote.wait_for_marker("started");
    local.add_task("b");
    wait_until("the queue to show", || {
        local.run_qd_json("show b")["activity"] == "waiting for capacity in Nomad: `cpu`"
    });
    remote.release_barrier("go");
    for id in ["a", "b"] {
        local.wait_for_decision(id, "merge");
    }
    wait_until_no_job_runs(local);

    assert_eq!(run_with_input(local.build_qd_command("shell a"), "echo by hand >> a").code, Some(0));
    wait_until("the edit", || local.run_qd("diff a").contains("by hand"));
    local.approve_and_merge("a");
    assert_eq!(local.run_shell("cat a"), "3000 512\nby hand");
    assert_eq!(local.read_markers("checked"), [""; 0]);
    wait_until_no_job_runs(local);
    assert_contains(&local.run_qd("host check"), "✓ cluster: sandbox: it works");
}

#[test]
fn nomad_task_survives_disconnect_and_node_failure() {
    let worker = "[ -e first ] || { touch first; mark started; await first-turn; exit; }; mark resumed; await second-turn; touch second";
    let (local, nomad, remote) = &mut start_cluster("patience = '1s'", "", worker);
    local.add_task("t");
    remote.wait_for_marker("started");
    for pid in &local.find_processes("cmdline", " alloc exec ") {
        send_signal_if_alive(pid, Signal::SIGKILL);
    }
    local.kill_daemon();
    remote.release_barrier("first-turn");
    local.wait_for_decision("t", "merge");
    assert_eq!(remote.read_markers("started").len(), 1);

    local.run_qd("revise t More");
    remote.wait_for_marker("resumed");
    nomad.kill();
    assert_contains(&local.wait_for_decision("t", "away"), "The host `cluster` is unreachable.");
    assert_contains(&local.run_qd("diff t --stat"), "first");
    remote.release_barrier("second-turn");
    nomad.start_agent(local, remote);
    wait_until("the node's return", || local.run_qd_json("show t")["decision"]["kind"] == "merge");
    local.approve_and_merge("t");
    assert_eq!(local.run_shell("ls first second"), "first\nsecond");
    assert_eq!(local.count_events("t", "merged"), 1);
}
