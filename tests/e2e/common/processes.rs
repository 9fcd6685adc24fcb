//! Finds, signals and kills the processes of a test environment.

use std::fs;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{TestEnvironment, read_file, wait_until};

impl TestEnvironment {
    /// Returns this environment's processes whose `/proc/PID/{file}` contains `pattern`. A pid that is read
    /// inside a sandbox is not valid outside it.
    pub fn find_processes(&self, file: &str, pattern: &str) -> Vec<String> {
        let read_proc_file = |pid: &str, file: &str| {
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default())
                .replace('\0', " ")
        };
        let marks_variable = format!("MARKS={} ", self.root.join("marks").display());
        let pids =
            fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        pids.filter(|pid| {
            read_proc_file(pid, "environ").contains(&marks_variable)
                && read_proc_file(pid, file).contains(pattern)
        })
        .collect()
    }

    /// Returns the pids of all processes of task `id`, except its runner.
    pub fn find_task_processes(&self, id: &str) -> Vec<String> {
        self.find_processes("environ", &format!("QD_TASK={id} "))
    }

    pub fn find_runner_pid(&self, id: &str) -> String {
        self.find_processes("cmdline", &format!(" keeper {}/state/tasks/{id}-", self.home.display()))
            .remove(0)
    }

    /// Kills the daemon, and the runner and processes of task `id`, as a power failure would.
    pub fn simulate_reboot(&self, id: &str) {
        self.kill_daemon();
        let runner_pid = self.find_runner_pid(id);
        let task_pids = self.find_task_processes(id);
        send_signal_if_alive(&runner_pid, Signal::SIGKILL);
        for pid in task_pids {
            send_signal_if_alive(&pid, Signal::SIGKILL);
        }
    }

    /// Kills every process of a host environment. Runners are first, so that none sees its worker exit.
    pub fn kill_all_processes(&self) {
        let runner_pids = self.find_processes("cmdline", " keeper ");
        let all_pids = self.find_processes("cmdline", "");
        for pid in runner_pids.iter().chain(&all_pids) {
            send_signal_if_alive(pid, Signal::SIGKILL);
        }
    }

    /// Kills this environment's daemon, if it is running.
    pub fn kill_daemon(&self) {
        if let Some(pid) = self.run_qd_json("status")["pid"].as_u64() {
            send_signal(&pid.to_string(), Signal::SIGKILL);
            // Other threads can outlive the main thread and keep the socket open.
            let count_threads = || fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
            wait_until("the daemon's exit", || !is_alive(&pid.to_string()) && count_threads() <= 1);
        }
    }
}

/// Signals a process that the test started, directly or through `qd`.
pub fn send_signal(pid: &str, signal: Signal) {
    kill(Pid::from_raw(pid.parse().unwrap()), signal).unwrap();
}

/// Like [`send_signal`], for a process that may already have exited.
pub fn send_signal_if_alive(pid: &str, signal: Signal) {
    let _ = kill(Pid::from_raw(pid.parse().unwrap()), signal);
}

pub fn is_alive(pid: &str) -> bool {
    // An orphan remains a zombie until init reaps it.
    let is_zombie = read_file(Path::new(&format!("/proc/{pid}/stat")))
        .rsplit(") ")
        .next()
        .is_some_and(|rest| rest.starts_with('Z'));
    qd_system::process::is_alive(pid.parse().unwrap()) && !is_zombie
}
