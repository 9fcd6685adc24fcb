//! A home of log format 3, with its worktrees and repositories, whose tasks were live when it was archived.
//!
//! The archive must never be edited. Its tasks are `reviewed` (an open pull request), `paused` (a usage
//! limit), `parent` (one of two children done), `held`, and `signalled` (a kept signal).

use std::fs;

use crate::common::github::GitHubTestEnvironment;
use crate::common::{assert_contains, read_file, run_with_input, tools};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/fixtures/format-3-live.tar.gz");
/// The directory in which the home, the checkout and the remote were written.
const ARCHIVED_ROOT: &str = "/tmp/qd-test-v3Mzrk";
/// The sequence number of the last event in the archive.
const LAST_ARCHIVED_SEQ: u32 = 100;

fn open_archived_home() -> GitHubTestEnvironment {
    let env = GitHubTestEnvironment::new("", r#"cat >> "$MARKS/prompts"; echo $QD_TASK >> $QD_TASK.txt"#);
    env.run_qd("down");
    for directory in [&env.home, &env.root.join("forge"), &env.repo.join(".git")] {
        fs::remove_dir_all(directory).unwrap();
    }
    env.install_program(&tools::find_program("gzip"));
    let mut tar = env.build_command(tools::find_program("tar"));
    tar.args(["--no-same-owner", "-xzf", ARCHIVE, "-C"]).arg(&env.root);
    assert_eq!(run_with_input(tar, "").code, Some(0));

    let marks = env.root.join("marks").display().to_string();
    env.edit_config(&format!("{ARCHIVED_ROOT}/marks"), &marks);
    env.github().open_pr("qd/reviewed");
    env.github().add_check_run(1, "test", "SUCCESS");
    env.run_qd("up");
    // The pause of this task has expired, so it resumes and finds that its checkout has moved.
    env.wait_for_decision("paused", "fault");
    env.run_qd("project add . --name web");
    env
}

#[test]
fn log_replays_to_the_archived_statuses() {
    let env = open_archived_home();
    let expected_statuses = [
        ("reviewed", "blocked"),
        ("paused", "paused"),
        ("parent", "waiting"),
        ("parent-1", "done"),
        ("held", "blocked"),
        ("signalled", "waiting"),
    ];
    for (id, expected) in expected_statuses {
        assert_eq!(
            env.run_qd_json(&format!("replay {id} --to {LAST_ARCHIVED_SEQ}"))["status"],
            expected,
            "{id}"
        );
    }
    assert_contains(&env.run_qd("verify"), "7 tasks");
}

#[test]
fn open_pull_request_merges() {
    let env = open_archived_home();
    env.poll_pr("reviewed");
    env.approve_and_merge("reviewed");
    assert_eq!(env.run_remote_git("show main:reviewed.txt"), "reviewed");
}

#[test]
fn paused_task_resumes_with_its_files_and_steer() {
    let env = open_archived_home();
    env.approve_and_merge("paused");
    assert_eq!(read_file(&env.repo.join("begun.txt")), "begun\n");
    assert_contains(&env.read_marker_text("prompts"), "Keep the change small");
}

#[test]
fn held_task_lands_after_release() {
    let env = open_archived_home();
    assert_eq!(env.run_qd_json("show held")["held"], true);
    env.run_qd("release held");
    env.approve_and_merge("held");
    assert_eq!(read_file(&env.repo.join("held.txt")), "held\n");
}

#[test]
fn parent_ends_with_its_remaining_child() {
    let env = open_archived_home();
    env.run_qd("signal parent-2 go");
    env.run_qd("signal parent-2 finish");
    assert_eq!(env.wait_for_status("parent", "done")["state"], "done");
}

#[test]
fn kept_signal_is_applied() {
    let env = open_archived_home();
    assert_eq!(env.run_qd_json("signal signalled go")["status"], "done");
}
