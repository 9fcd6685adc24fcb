//! Measures the engine's overhead, as ratios to a baseline tool that does similar work in the same run.

mod board;
#[path = "../e2e/common/mod.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod common;
mod footprint;
mod hosts;
mod load;
mod peer;
mod usage;

use std::time::{Duration, Instant};

use common::{TestEnvironment, run_with_input};

/// A workflow with four signals and no steps.
const RELAY_WORKFLOW: &str =
    "start = 'a'\nstates = { a.on.go = 'b', b.on.go = 'c', c.on.go = 'd', d.on.go = 'e', e.end = 'done' }";
const IDLE_WORKFLOW: &str = "start = 'a'\nstates.a.on = { go = 'a', stop = 'b' }\nstates.b.end = 'done'";

const BENCHMARKS: [(&str, fn()); 7] = [
    ("peer", peer::measure),
    ("work", measure_worker_startup),
    ("log", measure_log_growth),
    ("idle", footprint::measure_idle),
    ("crowd", footprint::measure_many_workers),
    ("board", board::measure),
    ("hosts", hosts::measure),
];

/// Runs all benchmarks, or those named, as in `cargo bench --bench overhead -- board`.
fn main() {
    let selected: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if selected == [peer::ISOLATED_ARGUMENT] {
        return peer::compare();
    }
    println!("{:<58} {:>10} {:>10} {:>7}", "", "qd", "baseline", "ratio");
    for (name, benchmark) in BENCHMARKS {
        if selected.is_empty() || selected.iter().any(|argument| argument == name) {
            benchmark();
        }
    }
}

/// Compares a small log with a large one. Measurements alternate, so system noise affects both equally.
fn measure_log_growth() {
    // A lifecycle has 11 events.
    let environments = [15, 1421].map(|tasks_per_client| {
        let env = TestEnvironment::without_project();
        env.write_workflow("relay", RELAY_WORKFLOW);
        env.write_workflow("idle", IDLE_WORKFLOW);
        env.write_workflow("quick", "start = 'a'\nstates.a.end = 'done'");
        env.run_qd("add Idle --id idle --workflow idle");
        load::measure_lifecycles(&env, 64, tasks_per_client);
        env
    });
    let [small, large] = &environments;
    let event_counts = environments.each_ref().map(|env| env.run_qd_json("status")["seq"].clone());
    let memory =
        environments.each_ref().map(|env| usage::read_memory_mib(&usage::get_daemon_pid(env), "RssAnon"));
    let measure_interleaved = |run_count, measure: &dyn Fn(&TestEnvironment) -> Duration| {
        let times: Vec<_> = (0..run_count)
            .map(|_| [measure(small), measure(large), measure_time(|| run_git(small, &["status"]))])
            .collect();
        [0, 1, 2].map(|side| measure_median(run_count, |run| times[run][side]))
    };
    let compare = |verb: &str, [small, large, status]: [Duration; 3]| {
        print_ratio(&format!("qd {verb}, {} events / git status", event_counts[0]), small, status);
        print_ratio(
            &format!("qd {verb}, {} events / the same at {}", event_counts[1], event_counts[0]),
            large,
            small,
        );
    };
    for line in
        ["ls", "show idle", "add Job --workflow quick", "signal idle go", "bearings", "replay idle --to 4"]
    {
        compare(
            line.split(' ').next().unwrap(),
            measure_interleaved(101, &|env| measure_time(|| env.run_qd(line))),
        );
    }
    compare(
        "up",
        measure_interleaved(21, &|env| {
            env.run_qd("down");
            measure_time(|| env.run_qd("up"))
        }),
    );
    println!(
        "The daemon's private memory, after writing them: {:.1} MiB and {:.1} MiB",
        memory[0], memory[1]
    );
    let verify = measure_median(3, |_| measure_time(|| large.run_qd("verify")));
    print_ratio(
        "qd verify / reading and parsing the events",
        verify,
        measure_median(3, |_| measure_plain_read(large)),
    );
    print_ratio(
        "HTTP lifecycle, 1 client / 5 synced commits",
        load::measure_lifecycles(large, 1, 2000),
        5 * measure_synced_commit(large),
    );
}

fn print_ratio(name: &str, measured: Duration, baseline: Duration) {
    println!("{name:<58} {measured:>10.2?} {baseline:>10.2?} {:>7.3}", measured.div_duration_f64(baseline));
}

fn measure_time<T>(work: impl FnOnce() -> T) -> Duration {
    let start_time = Instant::now();
    work();
    start_time.elapsed()
}

fn measure_median(run_count: usize, measure: impl FnMut(usize) -> Duration) -> Duration {
    let mut times: Vec<_> = (0..run_count).map(measure).collect();
    times.sort();
    times[run_count / 2]
}

fn run_git(env: &TestEnvironment, args: &[&str]) {
    let mut command = env.build_command("git");
    command.args(args);
    assert_eq!(run_with_input(command, "").code, Some(0));
}

/// Measures the time from `qd add` until the worker starts, with 3,000 files and a warm mirror.
fn measure_worker_startup() {
    let env = TestEnvironment::new("", "echo > \"$MARKS/$QD_TASK\"");
    for file in 0..3000 {
        common::write_file(
            &env.repo.join(format!("src/{}/{file}.txt", file % 60)),
            &format!("line {file}\n").repeat(100),
        );
    }
    env.run_shell("git add .; git commit -qm Files; git gc -q");
    let mut measured = Vec::new();
    let mut baseline = Vec::new();
    for round in 0..11 {
        let id = format!("t{round}");
        measured.push(measure_time(|| {
            env.add_task(&id);
            while !env.root.join("marks").join(&id).exists() {
                std::thread::sleep(Duration::from_micros(500));
            }
        }));
        env.wait_for_status(&id, "done");
        baseline.push(measure_time(|| run_git(&env, &["worktree", "add", "-q", &format!("../{id}")])));
    }
    print_ratio(
        "qd add until the worker runs / git worktree add",
        measure_median(11, |run| measured[run]),
        measure_median(11, |run| baseline[run]),
    );
    let small_env = TestEnvironment::without_project();
    let status = measure_median(101, |_| measure_time(|| run_git(&small_env, &["status"])));
    common::write_file(
        &env.home.join("config/crew-dispatch.json"),
        include_str!("../../config/crew-dispatch.example.json"),
    );
    for line in ["route --class chore", "quota", "usage"] {
        print_ratio(
            &format!("qd {line} / git status"),
            measure_median(101, |_| measure_time(|| env.run_qd(line))),
            status,
        );
    }
}

/// Measures the commit of one row, with the log's durability settings and on the same disk.
fn measure_synced_commit(env: &TestEnvironment) -> Duration {
    const COMMIT_COUNT: u32 = 3000;
    let database = rusqlite::Connection::open(env.root.join("baseline.db")).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; CREATE TABLE IF NOT EXISTS t (n)").unwrap();
    let mut insert = database.prepare("INSERT INTO t VALUES (?)").unwrap();
    let total_time = measure_time(|| {
        for index in 0..COMMIT_COUNT {
            assert_eq!(insert.execute([index]), Ok(1));
        }
    });
    total_time / COMMIT_COUNT
}

fn measure_plain_read(env: &TestEnvironment) -> Duration {
    let database = rusqlite::Connection::open(env.home.join("state/log.db")).unwrap();
    let mut select = database.prepare("SELECT body FROM events").unwrap();
    let parse = |row: &rusqlite::Row<'_>| {
        Ok(serde_json::from_str::<serde_json::Value>(row.get_ref(0)?.as_str()?).unwrap())
    };
    measure_time(|| select.query_map([], parse).unwrap().count())
}
