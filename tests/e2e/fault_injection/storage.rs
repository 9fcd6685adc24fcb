//! Slow syncs, a corrupt database and torn writes.

use std::io::{Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use crate::common::scenarios::add_idle_task;
use crate::common::{TestEnvironment, as_array, as_str, assert_contains, tools, wait_until};

/// A kill cannot reveal a missing fsync, because the kernel keeps the data. This test delays each fsync instead.
#[test]
fn reply_waits_for_fsync() {
    const DELAY: Duration = Duration::from_millis(300);
    let env = TestEnvironment::without_project();
    add_idle_task(&env);
    env.run_qd("down");
    let mut strace = env.build_command(tools::find_program("strace"));
    strace.args(["-f", "--seccomp-bpf", "-o", "../syncs", "-e", "trace=fsync,fdatasync", "-e"]);
    strace.arg(format!("inject=fsync,fdatasync:delay_exit={}", DELAY.as_micros()));
    let mut daemon = strace.args([env!("CARGO_BIN_EXE_qd"), "serve"]).spawn().unwrap();
    wait_until("the daemon", || env.run_qd_json("status")["running"] == true);
    let measure_command = |line| {
        let start_time = Instant::now();
        env.run_qd(line);
        start_time.elapsed()
    };
    let lines = [
        "add Job -w idle",
        "signal idle go",
        "signal idle go",
        "hold idle",
        "release idle",
        "watch off pr-watch",
    ];
    for line in &lines {
        assert!(measure_command(line) >= DELAY, "{line}");
    }
    // Concurrent requests share a commit, but none may join one that has already started.
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(measure_command("signal idle go") >= DELAY));
        }
    });
    env.run_qd("down");
    daemon.wait().unwrap();
}

#[test]
fn corrupt_database_is_reported_and_restorable() {
    let mut env = TestEnvironment::without_project();
    add_idle_task(&env);
    let backup = env.run_qd_json("backup ..")["path"].clone();
    let events = env.list_events("");
    env.run_qd("down");
    let log = env.home.join("state/log.db");
    let database = rusqlite::Connection::open(&log).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    // The first page holds the schema.
    let page_query =
        "SELECT (coalesce((SELECT rootpage FROM sqlite_schema WHERE name = ?), 1) - 1) * page_size, page_size
                 FROM pragma_page_size";
    let pages: [(u64, usize); 4] = ["sqlite_schema", "events", "events_by_task", "tasks"]
        .map(|name| database.query_row(page_query, [name], |row| row.try_into()).unwrap());
    drop(database);
    let intact = std::fs::read(&log).unwrap();
    for (start, size) in pages {
        std::fs::write(&log, &intact).unwrap();
        let mut file = std::fs::File::options().write(true).open(&log).unwrap();
        file.seek(SeekFrom::Start(start)).and_then(|_| file.write_all(&vec![0xA5; size])).unwrap();
        let damaged = std::fs::read(&log).unwrap();
        for line in ["verify", "signal idle go"] {
            for expected in ["is corrupt", "`qd restore`"] {
                assert_contains(&env.run_qd_expect_error(line), expected);
            }
        }
        env.kill_daemon();
        assert!(std::fs::read(&log).unwrap() == damaged, "the corrupt file was modified");
    }
    env.home = env.root.join("new");
    env.run_qd(&format!("restore {}", as_str(&backup)));
    assert_eq!(env.list_events(""), events);
    env.run_qd("signal idle go");
}

#[test]
fn torn_journal_is_read_up_to_last_complete_entry() {
    let env = TestEnvironment::new(
        "",
        "echo Said; echo work >> file; qd report working On; mark started; await go",
    );
    env.add_task("t");
    env.wait_for_marker("started");
    env.simulate_reboot("t");
    env.run_shell(r#"cd "$QD_HOME"/state/tasks/t-*; for file in transcript.jsonl $(ls *.journal | tail -1); do printf '{"entry":{"outc\0\0\0' >> $file; done"#);
    env.release_barrier("go");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat file"), "work\nwork");
    assert_eq!(env.count_events("t", "run-lost"), 1);
    assert_eq!(env.count_events("t", "reported"), 2);
    let kinds: Vec<_> = as_array(&env.run_qd_json("tail t --all"))
        .iter()
        .map(|entry| as_str(&entry["kind"]).to_owned())
        .collect();
    assert_eq!(kinds.iter().filter(|kind| *kind == "prompt").count(), 2);
}
