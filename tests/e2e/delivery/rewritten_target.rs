//! A commit that is dropped from the target after a task has started on it is not delivered with the task.

use crate::common::github::GitHubTestEnvironment;
use crate::common::hosts::MultiHostEnvironment;
use crate::common::scenarios::add_remote;
use crate::common::{TestEnvironment, assert_contains};

const WORKER: &str = "mark started; await go; echo work > code";
const PUSH_COMMIT: &str = "echo leaked > purged; git add purged; git commit -qm Purged; git push -q";
const PURGE_COMMIT: &str = "git reset -q --hard HEAD~; git push -qf";

/// Adds the task `t`, runs `script` while its worker waits, and lets the worker finish.
fn run_during_task(env: &TestEnvironment, options: &str, script: &str) {
    env.run_qd(&format!("add t --id t {options}"));
    env.wait_for_marker("started");
    env.run_shell(script);
    env.release_barrier("go");
}

fn create_env_with_pushed_commit(project: &str, worker: &str) -> TestEnvironment {
    let env = TestEnvironment::new(project, worker);
    add_remote(&env);
    env.run_shell(PUSH_COMMIT);
    env
}

#[test]
fn local_landing_omits_purged_commit() {
    let env = create_env_with_pushed_commit("", WORKER);
    run_during_task(&env, "", PURGE_COMMIT);
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log --format=%s"), "t\nBegin");
}

#[test]
fn local_landing_omits_commit_whose_purge_is_not_pushed_yet() {
    let env = create_env_with_pushed_commit("", WORKER);
    run_during_task(&env, "", "git reset -q --hard HEAD~");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log --format=%s"), "t\nBegin");
}

#[test]
fn local_landing_omits_commit_that_someone_else_pushed_and_purged() {
    let env = TestEnvironment::new("", WORKER);
    add_remote(&env);
    env.run_shell(&format!("cd ../other; {PUSH_COMMIT}"));
    run_during_task(&env, "", &format!("cd ../other; {PURGE_COMMIT}"));
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log --format=%s"), "t\nBegin");
}

#[test]
fn new_task_does_not_start_from_deleted_upstream_branch() {
    let env = TestEnvironment::new("", "ls > listing");
    add_remote(&env);
    env.run_shell(&format!("cd ../other; {PUSH_COMMIT}"));
    env.add_task("first");
    env.wait_for_decision("first", "merge");
    env.run_shell("git -C ../remote.git branch -m main trunk; git update-ref -d refs/remotes/origin/main");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log --format=%s"), "t\nBegin");
}

#[test]
fn worker_that_merges_rewritten_target_does_not_restore_purged_commit() {
    let worker = format!(
        "if grep -q conflicts; then git merge -q -X ours origin/main; git rm -q purged; else {WORKER}; fi"
    );
    let env = create_env_with_pushed_commit("", &worker);
    let rewrite =
        "echo other > code; git add code; GIT_COMMITTER_DATE='2099-01-01 00:00' git commit -qm Other";
    run_during_task(&env, "", &format!("{PURGE_COMMIT}; {rewrite}"));
    env.wait_for_decision("t", "merge");
    env.run_qd("approve t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git rev-list --count HEAD"), "3");
}

#[test]
fn fork_omits_purged_commit() {
    let env = create_env_with_pushed_commit("", "echo work > code");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    env.run_qd("fork t --id u");
    env.wait_for_decision("u", "merge");
    env.run_shell(PURGE_COMMIT);
    env.approve_and_merge("u");
    assert_eq!(env.run_shell("git log --format=%s"), "t\nBegin");
}

#[test]
fn continued_branch_lands_without_purged_commit() {
    let env = create_env_with_pushed_commit("", WORKER);
    env.run_shell(
        "git checkout -qb feature; touch begun; git add .; git commit -qm Begun; git checkout -q main",
    );
    run_during_task(&env, "--from feature", PURGE_COMMIT);
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git ls-files"), "README\nbegun\ncode");
}

#[test]
fn task_on_host_lands_without_purged_commit() {
    let MultiHostEnvironment { local, .. } = &MultiHostEnvironment::new("", "", "echo work > code");
    add_remote(local);
    local.run_shell(PUSH_COMMIT);
    local.add_task("t");
    local.wait_for_decision("t", "merge");
    local.run_shell(PURGE_COMMIT);
    local.approve_and_merge("t");
    assert_eq!(local.run_shell("git log --format=%s"), "t\nBegin");
}

#[test]
fn branch_is_left_without_purged_commit_and_checked_again() {
    let env = create_env_with_pushed_commit("check = 'mark checked $(git rev-parse HEAD)'", WORKER);
    run_during_task(&env, "--workflow branch", PURGE_COMMIT);
    env.wait_for_status("t", "done");
    assert_eq!(env.run_shell("git log --format=%s qd/t"), "t\nBegin");
    assert_eq!(env.read_markers("checked").pop(), Some(env.run_shell("git rev-parse qd/t")));
}

#[test]
fn branch_keeps_commits_that_upstream_has() {
    let env = TestEnvironment::new("", "echo work > code");
    add_remote(&env);
    env.run_shell(&format!("cd ../other; {PUSH_COMMIT}"));
    env.run_qd("add t --id t --workflow branch");
    env.wait_for_status("t", "done");
    assert_eq!(env.run_shell("git rev-parse qd/t~"), env.run_shell("git -C ../remote.git rev-parse main"));
}

#[test]
fn purged_commit_is_not_pushed_for_pull_request() {
    let env = GitHubTestEnvironment::new("", WORKER);
    env.run_shell(PUSH_COMMIT);
    run_during_task(&env, "", PURGE_COMMIT);
    env.wait_until_idle("t");
    assert_eq!(env.run_remote_git("log --format=%s qd/t"), "t\nBegin");
}

#[test]
fn open_pull_request_merges_without_purged_commit() {
    let env = GitHubTestEnvironment::new("", "echo work > code");
    env.run_shell(PUSH_COMMIT);
    env.add_task_in_review("t");
    env.run_shell(PURGE_COMMIT);
    env.pass_and_approve("t", 1);
    env.github().add_check_run(1, "test", "SUCCESS");
    assert_eq!(env.poll_pr("t")["state"], "merged");
    assert_eq!(env.run_remote_git("ls-tree --name-only main"), "README\ncode");
}

#[test]
fn continued_pull_request_with_purged_commit_becomes_decision() {
    let env = GitHubTestEnvironment::new("", WORKER);
    env.run_shell(PUSH_COMMIT);
    env.push_as_other_user("main", "first");
    env.run_shell("cd ../other; git push -q origin HEAD:refs/heads/feature; git push -qf origin HEAD~:main");
    run_during_task(&env, "--from feature", PURGE_COMMIT);
    assert_contains(&env.wait_for_decision("t", "fault"), "git rebase --onto");
}
