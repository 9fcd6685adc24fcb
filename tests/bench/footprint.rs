//! Measures the resource usage of waiting tasks and running workers.

use std::thread::sleep;
use std::time::Duration;

use crate::common::{TestEnvironment, read_file, wait_until};
use crate::load::{Engine, block_on};
use crate::{IDLE_WORKFLOW, measure_median, measure_time, print_ratio, usage};

/// Long enough to include one check of the schedules, which happens once a minute.
const OBSERVATION_PERIOD: Duration = Duration::from_secs(65);

pub fn measure_idle() {
    let env = TestEnvironment::without_project();
    env.write_workflow("idle", IDLE_WORKFLOW);
    let engine = Engine::start_quarterdeck(&env);
    block_on(async {
        let mut client = engine.connect().await;
        for _ in 0..1000 {
            client.post("/v1/tasks", r#"{"brief":"Idle","workflow":"idle"}"#.into()).await;
        }
    });
    let daemon_pid = usage::get_daemon_pid(&env);
    let count_wakeups = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{daemon_pid}/task")).unwrap().flatten();
        threads
            .map(|thread| {
                usage::parse_status_field(
                    &read_file(&thread.path().join("status")),
                    "voluntary_ctxt_switches",
                )
            })
            .sum()
    };
    sleep(Duration::from_secs(2));
    let before = count_wakeups();
    sleep(OBSERVATION_PERIOD);
    let [resident, private] = ["VmRSS", "RssAnon"].map(|name| usage::read_memory_mib(&daemon_pid, name));
    println!(
        "Idle with 1,000 waiting tasks: {resident:.1} MiB resident, {private:.1} private; {} wake-ups in {OBSERVATION_PERIOD:?}",
        count_wakeups() - before
    );
}

pub fn measure_many_workers() {
    const WORKER_COUNT: usize = 200;
    let env = TestEnvironment::without_project();
    env.configure(&format!("max-workers = {WORKER_COUNT}"), "");
    env.write_script(
        "bin/worker",
        "mark started; [ $QD_TASK = flood ] && exec yes 'A line of a build'; exec sleep 600",
    );
    env.write_workflow("idle", IDLE_WORKFLOW);
    env.run_qd("add Idle --id idle -w idle");
    let lines = ["show idle", "signal idle go"];
    let measure_commands = || lines.map(|line| measure_median(101, |_| measure_time(|| env.run_qd(line))));
    let baseline = measure_commands();
    for number in 1..WORKER_COUNT {
        env.add_task(&format!("t{number}"));
    }
    wait_until("the workers", || env.read_markers("started").len() == WORKER_COUNT - 1);
    env.add_task("flood");
    wait_until("the flood", || env.read_markers("started").len() == WORKER_COUNT);
    for (line, (busy, baseline)) in lines.iter().zip(measure_commands().into_iter().zip(baseline)) {
        print_ratio(&format!("qd {line}, 200 workers / with none"), busy, baseline);
    }
    sleep(Duration::from_secs(3));
    let runner_pids = env.find_processes("cmdline", " keeper ");
    let max_memory = runner_pids.iter().map(|pid| usage::read_memory_mib(pid, "RssAnon")).fold(0.0, f64::max);
    println!("The largest of {} runners: {max_memory:.2} MiB private", runner_pids.len());
}
