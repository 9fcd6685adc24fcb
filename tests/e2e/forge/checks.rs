//! Job logs, workflow runs that have no jobs, and the cache of job attempts.

use std::fs::{self, File};
use std::time::SystemTime;

use serde_json::Value;

use crate::common::github::{GitHubTestEnvironment, RECORDING_WORKER};
use crate::common::{as_str, assert_contains, tools, write_file};

/// Opens pull request 1 for the task `t`, which merges without approval once it is green.
fn open_auto_merging_pr() -> GitHubTestEnvironment {
    let env = GitHubTestEnvironment::new("check = 'true'\nauto-merge = true", RECORDING_WORKER);
    env.add_task_in_review("t");
    env
}

#[track_caller]
fn assert_checks_are_pending(env: &GitHubTestEnvironment) {
    assert_contains(as_str(&env.poll_pr("t")["activity"]), "waiting for the pull request's checks");
}

/// Fails a job and its rerun, and returns the worker's prompts.
fn fail_job_twice(env: &GitHubTestEnvironment) -> String {
    for _ in 0..2 {
        env.github().add_check_run(1, "test", "FAILURE");
        env.poll_pr("t");
    }
    env.read_marker_text("prompts")
}

#[test]
fn worker_receives_coloured_job_log_as_plain_text() {
    let prompts = fail_job_twice(&open_auto_merging_pr());
    assert_contains(&prompts, "> make test\n> ##[error]job 2: expected 2, got 3");
}

#[test]
fn log_that_gh_fails_to_print_is_reported_as_unreadable() {
    let env = open_auto_merging_pr();
    let failure =
        r"printf 'HTTP/1.1 200 OK\nContent-Type: text/plain\r\n\r\n'; echo 'body withheld' >&2; exit 1";
    let gh = tools::find_gh();
    env.write_script(
        "bin/gh",
        &format!("case $* in */logs*) {failure};; esac; exec '{}' \"$@\"", gh.display()),
    );
    assert_contains(&fail_job_twice(&env), "/logs` failed: body withheld");
}

#[test]
fn invalid_workflow_file_is_sent_to_the_worker() {
    for conclusion in ["FAILURE", "STARTUP_FAILURE"] {
        let env = open_auto_merging_pr();
        env.github().add_suite(1, "test.yml", conclusion);
        env.poll_pr("t");
        assert_contains(&env.read_marker_text("prompts"), "The check `test.yml` failed");
    }
}

#[test]
fn startup_failure_without_workflow_run_overrides_passed_job() {
    let env = open_auto_merging_pr();
    env.github().add_check_run(1, "lint", "SUCCESS");
    env.github().add_suite(1, "test", "STARTUP_FAILURE")["workflowRun"] = Value::Null;
    env.poll_pr("t");
    assert_contains(&env.read_marker_text("prompts"), "The check `workflow startup` failed");
}

#[test]
fn workflow_awaiting_approval_blocks_merge_until_a_newer_run_passes() {
    let env = open_auto_merging_pr();
    env.github().add_suite(1, "ci", "ACTION_REQUIRED");
    assert_checks_are_pending(&env);

    env.github().add_suite(1, "ci", "SUCCESS");
    env.github().add_check_run(1, "test", "SUCCESS");
    assert_eq!(env.poll_pr("t")["state"], "merged");
}

#[test]
fn unfinished_workflow_is_pending_although_its_listed_jobs_passed() {
    let env = open_auto_merging_pr();
    env.github().add_check_run(1, "build", "SUCCESS");
    env.github().add_suite(1, "ci", "");
    assert_checks_are_pending(&env);
}

#[test]
fn queued_workflow_on_the_second_page_of_suites_is_pending() {
    let env = open_auto_merging_pr();
    for _ in 0..100 {
        env.github().add_suite(1, "labeler", "SUCCESS");
    }
    env.github().add_suite(1, "ci", "");
    assert_checks_are_pending(&env);
}

#[test]
fn unstable_pull_request_without_listed_checks_is_pending() {
    let env = open_auto_merging_pr();
    env.github().is_unstable = true;
    assert_checks_are_pending(&env);
}

#[test]
fn suites_that_are_not_ci_do_not_block_merge() {
    let env = open_auto_merging_pr();
    env.github().add_suite(1, "unused app", "")["workflowRun"] = Value::Null;
    env.github().add_suite(1, "nightly", "FAILURE")["workflowRun"]["event"] = "schedule".into();
    assert_eq!(env.poll_pr("t")["state"], "merged");
}

#[test]
fn read_before_merge_is_logged_as_the_engine() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.add_task_in_review("t");
    env.github().add_check_run(1, "test", "SUCCESS");
    env.poll_pr("t");
    env.github().add_comment(1, "stranger", "Late comment");
    env.run_qd("approve t");
    env.wait_for_status("t", "done");
    let events = env.list_events("t");
    let event = events.iter().find(|event| event.to_string().contains("Late comment")).unwrap();
    assert_eq!(event["actor"], "engine");
}

#[test]
fn expired_job_attempts_are_pruned() {
    let env = open_auto_merging_pr();
    let cache_directory = env.home.join("state/forges/github.com");
    let expired_entry = cache_directory.join("job-900");
    write_file(&expired_entry, "1");
    File::open(&expired_entry).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fail_job_twice(&env);
    let mut names: Vec<_> =
        fs::read_dir(cache_directory).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["job-1", "job-2"]);
}
