//! Pauses, the pool and its reserve, with scripts for the quota tools.

use std::time::Duration;

use serde_json::json;

use crate::common::quota::{
    QUOTA_WORKER, create_metered_env, install_cswap, install_quota_axi, wait_until_paused,
};
use crate::common::{TestEnvironment, assert_contains, wait_until, write_file};

#[test]
fn limit_without_reset_time_pauses_for_bounded_time() {
    let env = TestEnvironment::new(
        "",
        &format!(
            r#"[ $QD_TASK = free ] || [ -e "$MARKS/quota-restored" ] || exec qd report paused; {QUOTA_WORKER}"#
        ),
    );
    env.configure("max-workers = 1", "");
    for id in ["a", "b", "free"] {
        env.add_task(id);
    }
    env.approve_and_merge("free");
    let resets_at: jiff::Timestamp =
        serde_json::from_value(wait_until_paused(&env, "a")["quota"]["resets_at"].clone()).unwrap();
    assert!(resets_at <= qd_system::clock::now() + Duration::from_secs(300));
    env.kill_daemon();
    env.run_qd("cancel b");
    env.release_barrier("quota-restored");
    env.run_qd("resume a");
    env.approve_and_merge("a");
    assert_eq!(env.read_markers("ran"), ["free", "a"]);
    assert_eq!(env.count_events("a", "quota-resumed"), 1);
}

#[test]
fn task_is_paused_if_runway_is_too_short() {
    let env = create_metered_env("codex");
    install_quota_axi(&env, &json!({ "status": "projected_exhaustion", "usableRunwaySeconds": 300 }));
    env.run_qd("add a --id a --harness metered");
    assert_eq!(
        wait_until_paused(&env, "a")["activity"],
        "codex's quota will not last the 10 min that the task is estimated to take"
    );
    assert!(!env.worktree_path("a").exists());
    assert_eq!(env.wait_for_marker("notified"), "a is paused");
    env.add_task("quick");
    env.approve_and_merge("quick");
    env.run_qd("add b --id b --harness metered");
    env.approve_and_merge("b");
}

#[test]
fn broken_quota_tool_does_not_block_tasks() {
    let env = create_metered_env("codex");
    env.write_script("bin/quota-axi", r#"echo '{"schemaVersion":9}'"#);
    env.write_script("bin/cswap", "exit 1");
    env.run_qd("add t --id t --harness metered");
    env.approve_and_merge("t");
    for expected in ["quota-axi: its report has version 9", "cswap: its list cannot be read"] {
        assert_contains(&env.run_qd("quota"), expected);
    }
}

#[test]
fn tasks_below_reserve_wait_for_go_ahead() {
    let env = create_metered_env("claude");
    install_cswap(&env, &[93, 100, 96]);
    let add_metered_task = |id: &str| env.run_qd(&format!("add {id} --id {id} --harness metered"));
    for id in ["a", "b", "c"] {
        add_metered_task(id);
        assert_contains(&env.wait_for_decision(id, "reserve"), "down to 3%");
    }
    env.add_task("other");
    env.approve_and_merge("other");
    env.run_qd("go-ahead a");
    env.approve_and_merge("a");
    env.wait_for_decision("b", "reserve");
    env.run_qd("go-ahead --all");
    add_metered_task("d");
    for id in ["b", "c", "d"] {
        env.wait_for_decision(id, "merge");
    }
    wait_until("the notification", || {
        env.read_markers("notified") == ["The Claude pool is below its reserve"]
    });

    // `go-ahead --all` expires when the pool recovers, and a recovered pool unblocks waiting tasks.
    for used in [10, 95] {
        install_cswap(&env, &[used]);
        env.run_qd("quota");
    }
    add_metered_task("e");
    env.wait_for_decision("e", "reserve");
    install_cswap(&env, &[10]);
    assert_contains(&env.run_qd("quota"), "The Claude pool has 90% left");
    env.wait_for_decision("e", "merge");
    assert_contains(&env.run_qd_expect_error("go-ahead --all"), "not below its reserve");
}

#[test]
fn claude_swap_files_are_read_without_cswap() {
    let env = create_metered_env("claude");
    let root = env.root.join("user/.local/share/claude-swap");
    let email = "one@example.invalid";
    let row = json!({ "email": email, "fetchedAt": qd_system::clock::now().as_second(), "lastGood": { "five_hour": { "pct": 100 } } });
    write_file(
        &root.join("sequence.json"),
        &json!({ "activeAccountNumber": 1, "accounts": { "1": { "email": email } } }).to_string(),
    );
    write_file(
        &root.join("cache/usage.json"),
        &json!({ "schemaVersion": 2, "accounts": { "1": row } }).to_string(),
    );
    env.run_qd("add t --id t --harness metered");
    assert_eq!(wait_until_paused(&env, "t")["activity"], "claude's quota is used up");
}
