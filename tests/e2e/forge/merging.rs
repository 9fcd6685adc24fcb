//! Merging a pull request: its state is read again, the merge is pinned to a commit, and the result is verified.

use crate::common::github::{GitHubTestEnvironment, RECORDING_WORKER};
use crate::common::{assert_contains, run_with_input, wait_until};

#[test]
fn late_push_requires_new_checks_and_approval() {
    for is_after_final_read in [false, true] {
        let env = GitHubTestEnvironment::new("ci-grace = '0s'", RECORDING_WORKER);
        env.add_task_in_review("t");
        env.github().add_check_run(1, "test", "SUCCESS");
        env.poll_pr("t");
        let mut push = env.build_command("sh");
        push.args(["-ec", "cd ../other; git fetch -q; git checkout -q origin/qd/t; touch b; git add b; git commit -qm B; git push -q origin HEAD:qd/t"]);
        let push = move || assert_eq!(run_with_input(push, "").code, Some(0));
        if is_after_final_read {
            env.github().before_merge = Some(Box::new(push));
        } else {
            push();
        }
        env.run_qd("approve t");
        env.wait_until_idle("t");
        let task = env.poll_pr("t");
        assert_eq!(task["activity"], "waiting for the pull request's checks");
        assert_eq!(env.github().merge_methods.len(), 0);
        assert_eq!(env.pass_and_approve("t", 1)["status"], "done");
        assert_eq!(env.run_remote_git("ls-tree --name-only main"), "README\nb\nt.txt");
        assert_eq!(env.count_events("t", "approved"), 2);
    }
}

#[test]
fn check_failure_after_last_poll_stops_merge() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.add_task_in_review("t");
    env.github().add_check_run(1, "test", "SUCCESS");
    env.poll_pr("t");
    env.github().add_check_run(1, "late", "FAILURE");
    env.run_qd("approve t");
    assert_eq!(env.wait_until_idle("t")["status"], "waiting");
    assert_eq!(env.github().merge_methods.len(), 0);
}

#[test]
fn early_approval_waits_for_checks() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.github().is_squash_forbidden = true;
    env.add_task_in_review("t");
    env.github().add_check_run(1, "test", "");
    env.run_qd("approve t");
    assert_eq!(env.poll_pr("t")["status"], "waiting");
    env.github().add_check_run(1, "test", "SUCCESS");
    assert_eq!(env.poll_pr("t")["status"], "done");
    assert_eq!(env.github().merge_methods, ["MERGE"]);
}

#[test]
fn auto_merge_requires_grace_period_and_a_check() {
    let env = GitHubTestEnvironment::new("auto-merge = true\nci-grace = '10m'", RECORDING_WORKER);
    for id in ["bare", "checked"] {
        env.add_task_in_review(id);
    }
    env.github().add_check_run(2, "test", "SUCCESS");
    assert_eq!(env.poll_pr("checked")["status"], "waiting");
    assert_eq!(env.wait_until_idle("bare")["status"], "waiting");
    env.configure("", "auto-merge = true\nci-grace = '0s'");
    assert_eq!(env.poll_pr("checked")["status"], "done");
    assert_contains(&env.wait_for_decision("bare", "merge"), "no check");
}

#[test]
fn branch_protection_waits_are_named() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    let mut github = env.github();
    github.writers = vec!["reviewer"];
    github.protection.requires_review = true;
    github.protection.requires_resolved_threads = true;
    drop(github);
    env.add_task_in_review("t");
    assert_eq!(env.pass_and_approve("t", 1)["activity"], "waiting for an approving review");
    env.github().add_review(1, "reviewer", "APPROVED", "", &[]);
    env.github().pr_mut(1).unresolved_threads = 1;
    assert_eq!(env.poll_pr("t")["activity"], "waiting for review threads to be resolved");
    env.github().pr_mut(1).unresolved_threads = 0;
    assert_eq!(env.poll_pr("t")["status"], "done");
    assert_eq!(env.count_events("t", "spawned"), 1);
}

#[test]
fn outdated_branch_is_rebased_only_when_next_to_merge() {
    let env = GitHubTestEnvironment::new("check = 'true'", RECORDING_WORKER);
    env.github().protection.requires_up_to_date = true;
    for id in ["a", "b"] {
        env.add_task_in_review(id);
    }
    env.push_as_other_user("main", "news");
    env.pass_and_approve("a", 1);
    env.github().add_check_run(2, "test", "SUCCESS");
    env.poll_pr("b");
    assert_eq!(env.run_qd_json("approve b")["activity"], "waiting for its turn to land on web");
    assert_eq!(env.count_events("a", "rebased"), 1);
    assert_eq!(env.count_events("b", "rebased"), 0);
    for (id, number) in [("a", 1), ("b", 2)] {
        env.wait_until_idle(id);
        env.github().add_check_run(number, "test", "SUCCESS");
        assert_eq!(env.poll_pr(id)["status"], "done");
    }
    assert_eq!(env.count_events("", "rebased"), 2);
    assert_eq!(env.count_events("", "approved"), 2);
    assert_eq!(env.count_events("", "spawned"), 2);
}

fn create_env_with_enqueued_pr(worker: &str) -> GitHubTestEnvironment {
    let env = GitHubTestEnvironment::new("", worker);
    env.github().protection.has_queue = true;
    env.add_task_in_review("t");
    assert_eq!(env.pass_and_approve("t", 1)["activity"], "waiting in the merge queue");
    env
}

#[test]
fn merge_queue_conflict_goes_to_worker() {
    let env = create_env_with_enqueued_pr(
        "if grep -q conflicts; then mark conflict; await never; fi; echo ours > README",
    );
    env.run_qd("add next --id next --after t");
    env.push_as_other_user("main", "README");
    env.run_qd("watch run pr-watch");
    env.wait_for_marker("conflict");
    assert_eq!(env.run_qd_json("show next")["status"], "queued");
    assert!(!env.github().prs[0].is_queued);
}

#[test]
fn removal_from_merge_queue_raises_fault() {
    let env = create_env_with_enqueued_pr(RECORDING_WORKER);
    env.github().pr_mut(1).is_queued = false;
    env.poll_pr("t");
    assert_contains(&env.wait_for_decision("t", "fault"), "removed from the merge queue");
    env.run_qd("answer t retry");
    assert_eq!(env.wait_until_idle("t")["activity"], "waiting in the merge queue");
    env.github().merge_pr(1, "SQUASH");
    assert_eq!(env.poll_pr("t")["state"], "merged");
}

#[test]
fn hold_or_cancel_dequeues_pr() {
    let env = create_env_with_enqueued_pr(RECORDING_WORKER);
    env.run_qd("hold t");
    wait_until("the removal from the queue", || !env.github().prs[0].is_queued);
    env.run_qd("release t");
    assert_eq!(env.wait_until_idle("t")["activity"], "waiting in the merge queue");
    env.run_qd("cancel t");
    let github = env.github();
    assert!(!github.prs[0].is_queued);
    assert_eq!(github.merge_methods.len(), 0);
}

#[test]
fn pr_changes_during_daemon_downtime_are_applied() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    for id in ["merged", "more", "closed"] {
        env.add_task_in_review(id);
    }
    env.run_qd("down");
    for number in 1..=2 {
        env.github().merge_pr(number, "SQUASH");
    }
    env.github().pr_mut(3).state = "CLOSED";
    env.run_shell("cd \"$QD_HOME/worktrees/more\"; git commit -q --allow-empty -m 'One more'");

    assert!(env.poll_pr("merged")["worktree"].is_null());
    assert_contains(&env.wait_for_status("more", "done")["kept"].to_string(), "One more has not landed");
    assert_contains(&env.wait_for_decision("closed", "ask"), "closed without being merged");
    env.poll_pr("closed");
    env.run_qd("answer closed reopen");
    assert_eq!(env.wait_until_idle("closed")["state"], "in-review");
    assert_eq!(env.github().prs[2].state, "OPEN");
    assert_eq!(env.count_events("", "spawned"), 3);
    assert_eq!(env.count_events("", "merged"), 2);
}
