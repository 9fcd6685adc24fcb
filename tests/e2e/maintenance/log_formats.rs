//! The log of each released format opens, and its tasks continue.

use crate::common::{TestEnvironment, as_array, as_str, assert_contains, read_file};

#[test]
fn format_1_log_is_migrated() {
    let env = TestEnvironment::without_project();
    std::fs::create_dir_all(env.home.join("state")).unwrap();
    let database = rusqlite::Connection::open(env.home.join("state/log.db")).unwrap();
    database.execute_batch(include_str!("../fixtures/format-1.sql")).unwrap();
    assert_contains(&env.run_qd_expect_error("log"), "run `qd up` to migrate it");
    assert_eq!(env.run_qd_json("signal waiting go")["status"], "done");
    assert_eq!(env.run_qd_json("show landed")["state"], "merged");
    env.run_qd("verify");
}

#[test]
fn later_log_formats_open_completely() {
    assert_home_opens(include_str!("../fixtures/format-2.sql"));
    assert_home_opens(include_str!("../fixtures/format-3.sql"));
}

fn assert_home_opens(dump: &str) {
    let env = TestEnvironment::without_project();
    env.run_shell(concat!("cp -r '", env!("CARGO_MANIFEST_DIR"), "/tests/e2e/fixtures/files' \"$QD_HOME\""));
    let database = rusqlite::Connection::open(env.home.join("state/log.db")).unwrap();
    database.execute_batch(dump).unwrap();

    let tasks = env.run_qd_json("ls --all");
    let statuses: Vec<_> = as_array(&tasks)
        .iter()
        .map(|task| format!("{} {}", as_str(&task["id"]), as_str(&task["status"])))
        .collect();
    assert_eq!(
        statuses[..8].join(", "),
        "landed done, look done, asked blocked, paused cancelled, piped waiting, after queued, far done, errand done"
    );
    env.run_qd("verify");
    for (line, expected) in [
        ("tail landed", "Working"),
        ("notes", "The tide has turned"),
        ("show asked", "Which colour?"),
        ("log far", "unreachable"),
    ] {
        assert_contains(&env.run_qd(line), expected);
    }
    assert_eq!(read_file(as_str(&env.run_qd_json("show look")["report"]).as_ref()), "All is well.\n");
    assert_eq!(env.run_qd_json("add Again -w pipe --key first")["id"], "landed");
    env.run_qd("signal piped go");
    env.wait_for_decision("piped", "ask");
    env.run_qd("answer piped yes");
    env.wait_for_decision("after", "ask");
    env.run_qd("verify");
}
