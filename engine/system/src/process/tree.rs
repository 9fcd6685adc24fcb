//! Finds and kills every process that a run started, including daemonized ones.
//!
//! A process belongs to a tree if it descends from this process, has the tree's marker variable in its
//! environment, or descends from a process that has. On Linux this process is a subreaper, so ancestry is
//! sufficient while it is alive. The marker is needed on macOS, and after this process has been replaced.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::time::{Instant, sleep};

/// The delay between `SIGTERM` and `SIGKILL`.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How long `SIGKILL` is retried for a process that is blocked in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(60);

/// A pid and a start time, which identify a process even if its pid is reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ProcessId {
    pub pid: u32,
    #[serde(rename = "started")]
    start_time: u64,
}

impl ProcessId {
    pub fn from_pid(pid: u32) -> io::Result<Self> {
        let system =
            scan_processes(ProcessesToUpdate::Some(&[Pid::from_u32(pid)]), ProcessRefreshKind::nothing())?;
        Ok(Self {
            pid,
            start_time: system.process(Pid::from_u32(pid)).map_or(0, sysinfo::Process::start_time),
        })
    }

    fn send_signal(self, signal: Signal) {
        // An error means that the process has exited since the scan.
        let _ = kill(nix::unistd::Pid::from_raw(self.pid.cast_signed()), signal);
    }
}

/// The live processes of a tree at one point in time.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct ProcessSnapshot {
    pub processes: BTreeSet<ProcessId>,
    pub cpu_time: Duration,
}

#[derive(Debug, Clone)]
pub struct ProcessTree {
    marker_variable: OsString,
}

impl ProcessTree {
    /// Makes this process the root of a tree whose members have `name=value` in their environment.
    pub fn for_current_process(name: &str, value: impl Into<OsString>) -> io::Result<Self> {
        platform::become_subreaper()?;
        let mut marker_variable = OsString::from(format!("{name}="));
        marker_variable.push(value.into());
        Ok(Self { marker_variable })
    }

    pub fn take_snapshot(&self) -> io::Result<ProcessSnapshot> {
        self.rescan_if_empty(self.find_descendants()?, &BTreeSet::new())
    }

    /// Kills every descendant of this process.
    pub async fn kill(&self) -> io::Result<()> {
        if platform::has_no_descendants() {
            return Ok(());
        }
        let take_snapshot = |seen: &_| {
            let descendants = self.find_descendants()?;
            reap_children();
            self.rescan_if_empty(descendants, seen)
        };
        kill_all(None, take_snapshot).await
    }

    /// Like [`Self::kill`], but also kills the orphans of an earlier root of this tree, including `known`.
    pub async fn kill_with_orphans(&self, known: Option<ProcessId>) -> io::Result<()> {
        kill_all(known, |seen| self.find_members(ProcessesToUpdate::All, seen)).await
    }

    /// Finds the descendants of this process. The cost is independent of the system's process count.
    fn find_descendants(&self) -> io::Result<ProcessSnapshot> {
        let mut pids = platform::list_children(Pid::from_u32(std::process::id()));
        let mut visited = 0;
        while let Some(pid) = pids.get(visited) {
            pids.extend(platform::list_children(*pid));
            visited += 1;
        }
        self.find_members(ProcessesToUpdate::Some(&pids), &BTreeSet::new())
    }

    /// Scans all processes if `descendants` is empty. Child lists can miss a process that is being
    /// reparented, and not every system provides them, so they cannot prove that a tree is empty.
    fn rescan_if_empty(
        &self,
        descendants: ProcessSnapshot,
        known: &BTreeSet<ProcessId>,
    ) -> io::Result<ProcessSnapshot> {
        if descendants.processes.is_empty() && !platform::has_no_descendants() {
            return self.find_members(ProcessesToUpdate::All, known);
        }
        Ok(descendants)
    }

    fn find_members(
        &self,
        candidates: ProcessesToUpdate<'_>,
        known: &BTreeSet<ProcessId>,
    ) -> io::Result<ProcessSnapshot> {
        let system = scan_processes(
            candidates,
            ProcessRefreshKind::nothing().with_cpu().with_environ(UpdateKind::Always),
        )?;
        let root = Pid::from_u32(std::process::id());
        let id = |process: &sysinfo::Process| ProcessId {
            pid: process.pid().as_u32(),
            start_time: process.start_time(),
        };
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        let mut members = Vec::new();
        for process in system.processes().values().filter(|process| process.pid() != root) {
            if process.parent() == Some(root)
                || known.contains(&id(process))
                || process.environ().contains(&self.marker_variable)
            {
                members.push(process);
            } else {
                children.entry(process.parent()).or_default().push(process);
            }
        }
        let mut snapshot = ProcessSnapshot::default();
        while let Some(process) = members.pop() {
            members.extend(children.remove(&Some(process.pid())).unwrap_or_default());
            if process.status() != ProcessStatus::Zombie {
                snapshot.processes.insert(id(process));
                snapshot.cpu_time += Duration::from_millis(process.accumulated_cpu_time());
            }
        }
        Ok(snapshot)
    }
}

/// Kills processes until `take_snapshot`, which receives every process seen so far, returns none.
async fn kill_all(
    known: Option<ProcessId>,
    take_snapshot: impl Fn(&BTreeSet<ProcessId>) -> io::Result<ProcessSnapshot>,
) -> io::Result<()> {
    let start_time = Instant::now();
    let mut terminated = BTreeSet::new();
    let mut seen: BTreeSet<_> = known.into_iter().collect();
    let mut poll_interval = Duration::from_millis(2);
    loop {
        let processes = take_snapshot(&seen)?.processes;
        reap_children();
        let Some(survivor) = processes.first() else { return Ok(()) };
        if start_time.elapsed() > KILL_TIMEOUT {
            return Err(io::Error::other(format!("process {} cannot be killed", survivor.pid)));
        }
        for process in processes {
            seen.insert(process);
            if start_time.elapsed() > GRACE_PERIOD {
                process.send_signal(Signal::SIGKILL);
            } else if terminated.insert(process) {
                process.send_signal(Signal::SIGTERM);
            }
        }
        sleep(poll_interval).await;
        poll_interval = (poll_interval * 2).min(Duration::from_millis(100));
    }
}

fn scan_processes(processes: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> io::Result<System> {
    let mut system = System::new().map_err(io::Error::other)?;
    system.refresh_processes_specifics(processes, true, details.without_tasks());
    Ok(system)
}

/// Reaps exited children, including reparented ones.
fn reap_children() {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status.pid().is_some()) {}
}

#[cfg(target_os = "linux")]
mod platform {
    use nix::sys::wait::{Id, WaitPidFlag, waitid};
    use sysinfo::Pid;

    /// Returns the children of `parent`. Each thread has its own list in `/proc`.
    pub fn list_children(parent: Pid) -> Vec<Pid> {
        let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
        let lists: String = threads
            .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
            .collect();
        lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
    }

    pub fn become_subreaper() -> nix::Result<()> {
        nix::sys::prctl::set_child_subreaper(true)
    }

    /// Checks only for direct children: this process is a subreaper, so any descendant implies a child.
    pub fn has_no_descendants() -> bool {
        waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
            == Err(nix::Error::ECHILD)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn list_children(_: sysinfo::Pid) -> Vec<sysinfo::Pid> {
        Vec::new()
    }

    pub fn become_subreaper() -> nix::Result<()> {
        Ok(())
    }

    pub fn has_no_descendants() -> bool {
        false
    }
}
