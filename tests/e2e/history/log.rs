//! `qd log`, `replay` and `verify`.

use std::io::{BufRead, BufReader};

use crate::common::{TestEnvironment, assert_contains};

fn create_env_with_signalled_task() -> TestEnvironment {
    let env = TestEnvironment::without_project();
    env.write_workflow("relay", "start = 'a'\nstates = { a.on.go = 'b', b.on.go = 'c', c.end = 'done' }");
    env.run_qd("add Relay --id t --workflow relay --key k");
    env.run_qd("signal t go --data 0.1");
    env
}

#[test]
fn history_is_readable_without_daemon() {
    let env = create_env_with_signalled_task();
    let task = env.run_qd_json("show t");
    env.kill_daemon();
    assert_eq!(env.run_qd_json("replay t"), task);
    assert_eq!(env.run_qd_json("replay t --to 3")["state"], "a");
    assert_contains(&env.run_qd_expect_error("replay t --to 1"), "begins at event 2");
    let event = &env.list_events("t")[2];
    assert_eq!(
        event.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["actor", "at", "data", "seq", "task", "type"]
    );
    assert_eq!(event["type"], "signalled");
    assert_eq!(event["actor"], "captain");
    assert_eq!(event["data"]["name"], "go");
    assert_eq!(env.run_qd("verify"), "The log is intact: 5 events, 1 tasks.");
    assert_eq!(env.run_qd_json("status")["running"], false);
}

#[test]
fn log_follow_prints_new_events() {
    let env = create_env_with_signalled_task();
    let mut follower = env.build_qd_command("log t --follow").spawn().unwrap();
    env.run_qd("signal t go");
    let has_ended =
        BufReader::new(follower.stdout.take().unwrap()).lines().any(|line| line.unwrap().contains("ended"));
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert!(has_ended);
}

#[test]
fn verify_detects_tampering() {
    for (tampering, expected_error) in [
        ("UPDATE events SET actor = 'mate' WHERE seq = 4", "event 4 has been altered"),
        ("UPDATE events SET body = 'x' WHERE seq = 4", "event 4 cannot be read"),
        ("UPDATE events SET body = CAST(x'ff' AS TEXT) WHERE seq = 4", "event 4 has been altered"),
        ("UPDATE events SET version = -1 WHERE seq = 4", "event 4 has been altered"),
        ("UPDATE events SET seq = 0 WHERE seq = 1", "event 0 should not exist"),
        ("DELETE FROM events WHERE seq = 3", "event 3 is missing"),
        ("DELETE FROM events WHERE seq = 5", "task `t` is projected as of event 5"),
        (
            "UPDATE tasks SET snapshot = json_set(snapshot, '$.state', 'c')",
            "task `t` has a projection that differs from its events",
        ),
        ("UPDATE tasks SET live = 0", "task `t` has indexed columns that differ from its events"),
        ("UPDATE tasks SET snapshot = 'x'", "a projection cannot be read"),
        ("DELETE FROM tasks", "task `t` has events but no projection"),
        ("DELETE FROM keys", "the key of event 2 is not projected"),
        ("DELETE FROM workflows", "workflow `relay` is not projected"),
    ] {
        let env = create_env_with_signalled_task();
        env.run_qd("down");
        rusqlite::Connection::open(env.home.join("state/log.db")).unwrap().execute(tampering, []).unwrap();
        assert_contains(&env.run_qd_expect_error("verify"), expected_error);
        if tampering.contains("events") {
            assert_contains(&env.run_qd_expect_error("verify --repair"), "events cannot be repaired");
        } else {
            assert_contains(&env.run_qd("verify --repair"), "The log is intact");
            assert_eq!(env.run_qd_json("add Relay -w relay --key k")["state"], "b");
        }
    }
}

#[test]
fn lost_tail_events_are_not_overwritten() {
    let env = create_env_with_signalled_task();
    env.run_qd("down");
    let database = rusqlite::Connection::open(env.home.join("state/log.db")).unwrap();
    database.execute("DELETE FROM events WHERE seq = 5", []).unwrap();
    assert_contains(
        &env.run_qd_expect_error("verify"),
        "the log ends at event 4, but previously reached event 5",
    );
    env.run_qd("add Another -w relay");
    assert_contains(&env.run_qd_expect_error("verify"), "event 5 is missing");
    assert_contains(&env.run_qd_expect_error("verify --repair"), "events cannot be repaired");
}

#[test]
fn failed_write_changes_nothing() {
    let env = create_env_with_signalled_task();
    let database = rusqlite::Connection::open(env.home.join("state/log.db")).unwrap();
    database
        .execute_batch(
            "CREATE TRIGGER broken BEFORE UPDATE ON tasks BEGIN SELECT RAISE(FAIL, 'disk trouble'); END",
        )
        .unwrap();
    assert_contains(&env.run_qd_expect_error("signal t go"), "disk trouble");
    assert_eq!(env.run_qd_json("show t")["state"], "b");
    assert_eq!(env.list_events("").len(), 5);
    database.execute_batch("DROP TRIGGER broken").unwrap();
    assert_eq!(env.run_qd_json("signal t go")["state"], "c");
    env.run_qd("verify");
}
