//! Delegation of tasks to other homes.

use serde_json::json;

use crate::common::sshd::Sshd;
use crate::common::{
    TestEnvironment, as_array, as_str, assert_contains, read_file, run_with_input, wait_until, write_file,
};

/// Returns the primary home, the SSH server and the second mate's home. The primary home is dropped first,
/// because it would restart the second mate's daemon.
fn create_homes_over_ssh(project: &str, worker: &str) -> (TestEnvironment, Sshd, TestEnvironment) {
    let primary = TestEnvironment::without_project();
    let secondary = TestEnvironment::new(project, worker);
    let sshd = Sshd::start(&primary, &secondary, "box");
    let settings = format!(
        "[second-mates.ops]\nhome = 'ssh://box{}'\nscope = 'The web site'\npatience = '1s'",
        secondary.home.display()
    );
    write_file(&primary.home.join("config/config.toml"), &settings);
    (primary, sshd, secondary)
}

#[test]
fn delegated_task_is_controlled_from_primary_home() {
    let worker = "case $(cat) in *blue*) echo Painting; echo blue > colour;; *) qd report needs-decision 'Which colour?';; esac";
    let (primary, _sshd, secondary) = &create_homes_over_ssh("", worker);
    assert_contains(&primary.run_qd("second-mates"), "`web`");
    primary.run_qd("add Paint --id t --second-mate ops");
    primary.run_qd("add Afterwards --id u --second-mate ops --after t");
    assert_contains(&primary.wait_for_decision("t", "question"), "Which colour?");
    assert_contains(&primary.run_qd("bearings"), "with ops: The worker needs your input. Which colour?");
    primary.run_qd("answer t blue");
    primary.wait_for_decision("t", "merge");
    assert_contains(&primary.run_qd("diff t"), "+blue");
    assert_contains(&primary.run_qd("tail t"), "Painting");
    assert_contains(&secondary.run_qd_expect_error("show u"), "there is no task");
    assert_contains(
        &primary.run_qd_expect_error("approve t --commit 0000"),
        "the commit that waits for approval is",
    );
    primary.approve_and_merge("t");
    assert_eq!(secondary.run_shell("cat colour"), "blue");
    assert_eq!(primary.run_qd_json("bearings")["landed"][0]["id"], "t");
    primary.wait_for_decision("u", "question");
    primary.run_qd("cancel u");
    for home in [primary, secondary] {
        home.wait_for_status("u", "cancelled");
    }
    primary.run_qd("verify");
}

#[test]
fn delegation_is_idempotent() {
    let (primary, sshd, secondary) = &mut create_homes_over_ssh("", "await go; touch done");
    secondary.add_task("t");
    // The second mate accepts the task, but its response is lost.
    sshd.stop();
    primary.run_qd("add Handed --id t --second-mate ops");
    assert_contains(&primary.wait_for_decision("t", "away"), "The second mate `ops` is unreachable.");
    primary.run_qd("down");
    let home_copy = primary.root.join("before");
    primary.run_shell(&format!("cp -r \"$QD_HOME\" '{}'", home_copy.display()));
    sshd.listen(secondary);
    wait_until("the delegation", || primary.run_qd_json("show t")["state"] != "handed");
    primary.kill_daemon();
    primary.run_shell(&format!("rm -r \"$QD_HOME\"; mv '{}' \"$QD_HOME\"", home_copy.display()));

    secondary.release_barrier("go");
    wait_until("the merge decision", || primary.run_qd_json("show t")["decision"]["kind"] == "merge");
    let briefs: Vec<_> =
        as_array(&secondary.run_qd_json("ls")).iter().map(|task| as_str(&task["brief"]).to_owned()).collect();
    assert_eq!(briefs, ["t", "Handed"]);
    primary.approve_and_merge("t");
    assert_eq!(secondary.run_qd_json("show t")["status"], "blocked");
}

#[test]
fn mate_gains_no_authority_by_delegating() {
    let (primary, _sshd, secondary) =
        &create_homes_over_ssh("auto-merge = true\ncheck = 'true'", "touch $QD_TASK");
    secondary.write_workflow("own", "extends = 'local'");
    let add = json!({ "brief": "Work", "id": "t", "second_mate": "ops", "workflow": "own" });
    let session = primary.call_tools(&json!([["list_options", {}], ["add_task", add]]));
    assert_contains(&session.results[0].text, "The web site");
    primary.wait_for_decision("t", "merge");
    assert_eq!(secondary.list_events("t")[0]["actor"], "mate");

    let mut mate_command = primary.build_qd_command("approve t");
    mate_command.env("QD_TOKEN", qd_runtime::Tokens::derive_mate_token(&primary.run_qd("token")));
    assert_contains(&run_with_input(mate_command, "").stderr, "the mate is not authorized to do that");
    primary.approve_and_merge("t");
    assert_eq!(
        secondary.list_events("t").iter().find(|event| event["type"] == "approved").unwrap()["actor"],
        "captain"
    );
}

#[test]
fn abandoned_delegation_is_cancelled_on_reconnect() {
    let (primary, sshd, secondary) = &mut create_homes_over_ssh("", "mark started; await never");
    primary.run_qd("add Work --id t --second-mate ops");
    secondary.wait_for_marker("started");
    wait_until("the delegation", || primary.count_events("t", "heard") > 0);
    sshd.stop();
    primary.wait_for_decision("t", "away");
    assert_contains(&primary.run_qd_expect_error("steer t Faster"), "Connection refused");
    primary.run_qd("answer t give-up");
    sshd.listen(secondary);
    secondary.wait_for_status("t", "cancelled");
}

#[test]
fn remote_merge_is_recorded_after_cancellation() {
    let (primary, sshd, secondary) = &mut create_homes_over_ssh("", "touch file");
    primary.run_qd("add Work --id t --second-mate ops");
    primary.wait_for_decision("t", "merge");
    sshd.stop();
    wait_until("the decision", || primary.run_qd_json("show t")["decision"]["kind"] == "away");
    primary.run_qd("cancel t");
    secondary.approve_and_merge("t");
    sshd.listen(secondary);
    wait_until("the merge", || primary.run_qd_json("bearings")["landed"][0]["id"] == "t");
    assert_eq!(primary.count_events("t", "merged"), 1);
}

#[test]
fn local_second_mate_returns_reports_and_children() {
    let worker = r#"cat "$QD_HOME/../other/state/token" "$MARKS/../qd hôme/state/token" > "$QD_TASK" 2>/dev/null; qd report done Findings"#;
    let env = TestEnvironment::new("", worker);
    let other_home = env.add_second_mate("ops");
    write_file(
        &other_home.join("workflows/two.toml"),
        "start = 'a'\nstates.a = { children = { brief = 'Child' }, on.ok = 'b' }\nstates.b.end = 'done'",
    );

    env.run_qd("add Look --id look -w scout --second-mate ops");
    assert_eq!(read_file(as_str(&env.wait_for_status("look", "done")["report"]).as_ref()), "Findings\n");
    env.run_qd("add Split --id t -w two --second-mate ops");
    wait_until("the child", || env.try_run_qd("show t-1").code == Some(0));
    env.approve_and_merge("t-1");
    env.wait_for_status("t", "done");
    env.add_task("here");
    env.approve_and_merge("here");
    assert_eq!(env.run_shell("cat t-1 here"), "");

    env.run_qd("add Lost --id lost -p ghost --second-mate ops");
    assert_contains(&env.wait_for_decision("lost", "fault"), "there is no project `ghost`");
    assert_contains(&env.run_qd_expect_error("add Work --second-mate opz"), "did you mean `ops`?");
    env.append_config("[second-mates.typo]\nhome = '~/nowhere'");
    assert_contains(&env.run_qd_json("second-mates")[1]["problem"].to_string(), "is not a home");
    assert!(!env.root.join("user/nowhere").exists());
    env.run_qd(&format!("--home {} down", other_home.display()));
}

#[test]
fn hand_back_is_forwarded_as_hand_back() {
    let env = TestEnvironment::new("", "touch file");
    let other_home = env.add_second_mate("ops");
    env.run_qd("add Work --id t --second-mate ops");
    env.wait_for_decision("t", "merge");
    env.run_qd("hold t");

    run_with_input(env.build_qd_command("call /v1/tasks/t/hand-back --post"), "{}");

    let log = env.run_qd(&format!("--home {} log t --json", other_home.display()));
    env.run_qd("cancel t");
    wait_until("the recall", || env.run_qd_json("show t")["busy"] == false);
    env.run_qd(&format!("--home {} down", other_home.display()));
    assert_contains(&log, r#""hands_back":true"#);
}

/// Delegates a task, calls `remove` to remove its second mate, and asserts that the cancelled task stops retrying.
fn assert_cancellation_ends_after(remove: impl Fn(&TestEnvironment)) {
    let env = TestEnvironment::new("", "touch file");
    let other_home = env.add_second_mate("ops");
    env.run_qd("add Work --id t --second-mate ops");
    env.wait_for_decision("t", "merge");
    env.run_qd("down");
    env.run_qd(&format!("--home {} down", other_home.display()));
    remove(&env);
    wait_until("the outage", || {
        let task = env.run_qd_json("show t");
        !task["out_of_reach"].is_null() || task["decision"]["kind"] == "fault"
    });

    env.run_qd("cancel t");

    wait_until("the end of the recall", || env.run_qd_json("show t")["busy"] == false);
    assert_contains(&env.run_qd("log t"), "The second mate is gone");
}

#[test]
fn cancellation_ends_if_the_second_mate_is_not_in_the_settings() {
    assert_cancellation_ends_after(|env| env.configure("", ""));
}

#[test]
fn cancellation_ends_if_the_second_mates_home_is_deleted() {
    assert_cancellation_ends_after(|env| {
        env.run_shell("mv ../other ../deleted");
    });
}
