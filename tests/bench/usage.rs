//! Reads the resource usage of processes from `/proc`.

use std::time::Duration;

use crate::common::{TestEnvironment, read_file};

pub fn get_daemon_pid(env: &TestEnvironment) -> String {
    env.run_qd_json("up")["pid"].to_string()
}

pub struct CpuTime {
    pub own: Duration,
    /// The total of the children that the process has waited for.
    pub children: Duration,
}

pub fn read_cpu_time(pid: &str) -> CpuTime {
    let stat = read_file(format!("/proc/{pid}/stat").as_ref());
    let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').collect();
    // The fields are user and system time, in hundredths of a second.
    let sum = |first: usize| {
        fields[first..first + 2].iter().map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
    };
    CpuTime { own: Duration::from_millis(10 * sum(11)), children: Duration::from_millis(10 * sum(13)) }
}

/// Returns field `name` of `/proc/PID/status`, converted from KiB to MiB. `RssAnon` is private memory.
pub fn read_memory_mib(pid: &str, name: &str) -> f64 {
    parse_status_field(&read_file(format!("/proc/{pid}/status").as_ref()), name) as f64 / 1024.0
}

pub fn parse_status_field(status: &str, name: &str) -> u64 {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().trim().trim_end_matches(" kB").parse().unwrap()
}
