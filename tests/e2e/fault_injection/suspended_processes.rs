//! The daemon or a runner is suspended with SIGSTOP.

use std::fs;

use nix::sys::signal::Signal;

use crate::common::processes::{is_alive, send_signal, send_signal_if_alive};
use crate::common::scenarios::add_idle_task;
use crate::common::{CommandOutput, TestEnvironment, assert_contains, wait_until};

/// Keeps a process suspended, and resumes it when a test ends, so that a failing test does not hang.
struct Suspension {
    pid: String,
}

impl Suspension {
    fn new(pid: String) -> Self {
        send_signal(&pid, Signal::SIGSTOP);
        Self { pid }
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        send_signal_if_alive(&self.pid, Signal::SIGCONT);
    }
}

/// Runs the `qd` commands concurrently, and fails if one of them hangs.
fn run_concurrently<const N: usize>(env: &TestEnvironment, lines: [&str; N]) -> [CommandOutput; N] {
    lines.map(|line| env.build_qd_command(line).spawn().unwrap()).map(|mut child| {
        wait_until("the command's exit", || child.try_wait().unwrap().is_some());
        let output = child.wait_with_output().unwrap();
        CommandOutput {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    })
}

#[test]
fn commands_name_a_suspended_daemon_and_down_ends_it() {
    let env = TestEnvironment::without_project();
    add_idle_task(&env);
    let daemon = Suspension::new(env.run_qd_json("up")["pid"].to_string());

    for output in run_concurrently(&env, ["ls", "status", "wait idle", "cancel idle"]) {
        assert_eq!(output.code, Some(1));
        assert_contains(&output.stderr, &format!("the daemon, process {}, did not respond", daemon.pid));
    }
    let [down] = run_concurrently(&env, ["down"]);

    assert_contains(&down.stdout, "The daemon has stopped");
    wait_until("the daemon's exit", || !is_alive(&daemon.pid));
    assert_eq!(env.run_qd_json("show idle")["status"], "waiting", "a request that timed out must not run");
}

#[test]
fn down_ends_a_daemon_whose_socket_was_removed() {
    let env = TestEnvironment::without_project();
    let pid = env.run_qd_json("up")["pid"].to_string();
    fs::remove_file(env.home.join("state/socket")).unwrap();

    assert_eq!(env.run_qd_json("down")["stopped"], true);

    wait_until("the daemon's exit", || !is_alive(&pid));
}

#[test]
fn request_longer_than_the_probe_timeout_succeeds() {
    let env = TestEnvironment::without_project();
    env.write_watch("slow", "# schedule: 0 0 29 2 *\nsleep 19; echo Finished");

    env.run_qd("watch run slow");

    assert_contains(&env.run_qd("notes"), "Finished");
}

#[test]
fn cancel_stops_the_worker_of_a_suspended_runner() {
    let env = TestEnvironment::new("", "mark started; sleep 600");
    env.add_task("t");
    env.wait_for_marker("started");
    let _runner = Suspension::new(env.find_runner_pid("t"));

    env.run_qd("cancel t");

    wait_until("the worker's exit", || env.find_task_processes("t").is_empty());
}
