//! Measures the home's resource usage with 300 workers on three hosts.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::common::TestEnvironment;
use crate::common::sshd::Sshd;
use crate::{measure_median, measure_time, print_ratio, usage};

const WORKERS_PER_HOST: usize = 100;
const WORKER_COUNT: u32 = 3 * WORKERS_PER_HOST as u32;
const STEADY_STATE_PERIOD: Duration = Duration::from_secs(30);

/// Prints 1 KB every two seconds, more than an agent does. Spawns no process, because all share two cores.
const WORKER_SCRIPT: &str = r#"mark started; touch $QD_TASK
    exec perl -e '$| = 1; until (-e "$ENV{MARKS}/go") { print "x" x 1000, "\n"; sleep 2 }'"#;

pub fn measure() {
    let local = TestEnvironment::without_project();
    let hosts: [_; 3] = std::array::from_fn(|_| TestEnvironment::without_project());
    let mut settings = String::new();
    let mut servers = Vec::new();
    for (index, remote) in hosts.iter().enumerate() {
        remote.write_script("bin/worker", WORKER_SCRIPT);
        settings +=
            &format!("[hosts.h{index}]\nssh = 'h{index}'\ncapacity = {WORKERS_PER_HOST}\nlabels = ['any']\n");
        servers.push(Sshd::start(&local, remote, &format!("h{index}")));
    }
    local.configure_with_hosts(&hosts.each_ref(), &settings, "host = 'any'\ncheck = 'true'");
    local.run_qd("host check");
    let daemon_pid = usage::get_daemon_pid(&local);
    let ssh_pids = local.find_processes("cmdline", " ssh://h");
    let read_daemon_memory = || usage::read_memory_mib(&daemon_pid, "RssAnon");
    let read_ssh_memory = || ssh_pids.iter().map(|pid| usage::read_memory_mib(pid, "RssAnon")).sum::<f64>();
    let read_ssh_cpu_time = || ssh_pids.iter().map(|pid| usage::read_cpu_time(pid).own).sum::<Duration>();
    let measure_phase = |name: &str, divisor: u32, work: &dyn Fn()| {
        let daemon_before = usage::read_cpu_time(&daemon_pid);
        let ssh_before = read_ssh_cpu_time();
        let elapsed = measure_time(work);
        let daemon_after = usage::read_cpu_time(&daemon_pid);
        let ssh_time = (read_ssh_cpu_time() - ssh_before) / divisor;
        let daemon_time = (daemon_after.own - daemon_before.own) / divisor;
        let git_time = (daemon_after.children - daemon_before.children) / divisor;
        println!(
            "{name}, in {elapsed:.1?}: daemon {daemon_time:.2?}, its git {git_time:.2?}, ssh {ssh_time:.2?}"
        );
    };
    let wait_until = |condition: &dyn Fn() -> bool| {
        let start_time = Instant::now();
        while !condition() {
            assert!(start_time.elapsed() < Duration::from_mins(15), "{}", local.run_qd("ls"));
            sleep(Duration::from_secs(1));
        }
    };
    let count_tasks = |status: &str| local.run_qd_json("status")["tasks"][status].as_u64().unwrap_or(0);
    let idle_daemon_memory = read_daemon_memory();
    let idle_ssh_memory = read_ssh_memory();

    measure_phase("CPU to start a worker", WORKER_COUNT, &|| {
        for number in 0..WORKER_COUNT {
            local.add_task(&format!("t{number}"));
        }
        wait_until(&|| hosts.iter().all(|remote| remote.read_markers("started").len() == WORKERS_PER_HOST));
    });
    measure_phase("CPU per worker per second", WORKER_COUNT * STEADY_STATE_PERIOD.as_secs() as u32, &|| {
        sleep(STEADY_STATE_PERIOD);
    });
    println!(
        "Memory: daemon {idle_daemon_memory:.1} MiB idle and {:.1} busy, ssh {idle_ssh_memory:.1} and {:.1}",
        read_daemon_memory(),
        read_ssh_memory()
    );
    let runner_pids: Vec<_> =
        hosts.iter().flat_map(|remote| remote.find_processes("cmdline", " keeper ")).collect();
    let relay_pids: Vec<_> =
        hosts.iter().flat_map(|remote| remote.find_processes("cmdline", "qd relay")).collect();
    let read_mean_memory = |pids: &[String]| {
        pids.iter().map(|pid| usage::read_memory_mib(pid, "RssAnon")).sum::<f64>() / pids.len() as f64
    };
    println!(
        "Memory on a host: {:.2} MiB per runner, {:.1} MiB per relay",
        read_mean_memory(&runner_pids),
        read_mean_memory(&relay_pids)
    );
    let busy = measure_median(51, |_| measure_time(|| local.run_qd("show t0")));
    measure_phase("CPU to record and check its work", WORKER_COUNT, &|| {
        for remote in &hosts {
            remote.release_barrier("go");
        }
        wait_until(&|| count_tasks("blocked") == u64::from(WORKER_COUNT));
    });
    print_ratio(
        "qd show, 300 workers on hosts / with none",
        busy,
        measure_median(51, |_| measure_time(|| local.run_qd("show t0"))),
    );
    measure_phase("CPU to rebase, check, merge and clean", WORKER_COUNT, &|| {
        for number in 0..WORKER_COUNT {
            local.run_qd(&format!("approve t{number}"));
        }
        wait_until(&|| local.run_qd_json("status")["tasks"].as_object().unwrap().is_empty());
    });
    println!("Memory: daemon {:.1} MiB after the merges", read_daemon_memory());
    assert_eq!(local.run_shell("ls t* | wc -l").trim(), WORKER_COUNT.to_string());
    println!(
        "Events for each task: {}",
        local.run_qd_json("status")["seq"].as_u64().unwrap() / u64::from(WORKER_COUNT)
    );
}
