//! Rejected pushes, commits by other users, and forge outages.

use crate::common::github::{GitHubTestEnvironment, Outage, RECORDING_WORKER, REPOSITORY_URL};
use crate::common::{as_array, assert_contains, wait_until};

#[test]
fn merged_pr_with_same_branch_name_is_not_reused() {
    for branch_exists in [false, true] {
        let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
        env.run_shell("cd ../other; touch old; git add .; git commit -qm Old; git push -q origin HEAD:qd/t");
        let old_pr = env.github().open_pr("qd/t");
        env.github().merge_pr(old_pr, "SQUASH");
        if branch_exists {
            env.run_shell("cd ../other; git push -q origin HEAD:qd/t");
        }
        env.add_task_in_review("t");
        let task = env.run_qd_json("show t");
        assert_eq!(task["pr"], format!("{REPOSITORY_URL}/pull/2"));
        assert_eq!(task["branch"], if branch_exists { "qd/t-2" } else { "qd/t" });
        assert_eq!(
            env.run_remote_git("for-each-ref --format='%(subject)' refs/heads/qd").contains("Old"),
            branch_exists
        );
    }
}

#[test]
fn concurrent_push_by_other_user_is_not_overwritten() {
    let env = GitHubTestEnvironment::new(
        "",
        "if grep -q Reviewers; then mark fixing; await go; echo more >> file; git commit -qa --amend -m Redone; else touch file; fi",
    );
    env.add_task_in_review("t");
    env.github().add_comment(1, "captain", "More");
    env.run_qd("watch run pr-watch");
    env.wait_for_marker("fixing");
    env.push_as_other_user("qd/t", "extra");
    let their_commit = env.run_remote_git("rev-parse qd/t");
    env.release_barrier("go");
    wait_until("the decision or the push", || {
        env.count_events("t", "diverged") + env.count_events("t", "adopted") > 0
    });
    env.run_remote_git(&format!("merge-base --is-ancestor {their_commit} qd/t"));
}

#[test]
fn worker_must_merge_dropped_remote_commit() {
    let env = GitHubTestEnvironment::new(
        "",
        r#"prompt=$(cat); command=$(echo "$prompt" | sed -n 's/.*Run `\(git [^`]*\)`.*/\1/p')
           case $prompt in
           *conflicts*) $command ;;
           *Reviewers*) git reset -q --hard HEAD~; touch second ;;
           *) touch first ;;
           esac"#,
    );
    env.add_task_in_review("t");
    env.push_as_other_user("qd/t", "extra");
    env.poll_pr("t");
    env.github().add_comment(1, "captain", "More");
    env.poll_pr("t");
    assert_eq!(env.run_remote_git("ls-tree --name-only qd/t"), "README\nextra\nfirst\nsecond");
    assert_eq!(env.count_events("t", "diverged"), 1);
}

#[test]
fn pre_push_hook_failure_goes_to_worker() {
    let env = GitHubTestEnvironment::new(
        "",
        "if grep -q '> needs a changelog'; then touch CHANGELOG; fi; touch file",
    );
    env.write_script(
        "web/.git/hooks/pre-push",
        "mark hook \"$2 $(cut -d ' ' -f 1)\"; test -e CHANGELOG || { echo needs a changelog; exit 1; }",
    );
    env.add_task_in_review("t");
    assert_eq!(
        env.read_markers("hook"),
        [format!("{REPOSITORY_URL}.git refs/heads/qd/t"), format!("{REPOSITORY_URL}.git refs/heads/qd/t")]
    );
    assert_eq!(env.count_events("t", "pushed"), 1);
}

#[test]
fn rejected_push_raises_fault_without_losing_work() {
    let env = GitHubTestEnvironment::new(
        "",
        "git checkout -q --detach; touch file; git add .; git commit -qm Adrift",
    );
    env.write_script(
        "forge/acme/web.git/hooks/pre-receive",
        "echo 'pushes are frozen'; test -e ../../../marks/unfrozen",
    );
    for id in ["t", "u"] {
        env.add_task(id);
    }
    for id in ["t", "u"] {
        assert_contains(&env.wait_for_decision(id, "fault"), "pushes are frozen");
    }
    env.run_qd("cancel u");
    assert_contains(&env.run_qd_expect_error("clean u"), "Adrift has not landed");
    env.release_barrier("unfrozen");
    env.run_qd("answer t retry");
    assert_eq!(env.wait_until_idle("t")["state"], "in-review");
}

#[test]
fn unavailable_gh_is_reported_without_losing_tasks() {
    let mut env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.add_task_in_review("open");
    env.github().outage = Some(Outage::BadCredentials);
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "fault"), "gh auth login");
    env.github().outage = None;
    env.run_qd("answer t retry");
    assert_eq!(env.wait_until_idle("t")["state"], "in-review");

    env.run_qd("down");
    env.env.unset_variable("GH_TOKEN");
    // A watch inherits its runner's environment, and an idle runner may still have the token.
    wait_until("the failure", || env.try_run_qd("watch run pr-watch").code == Some(1));
    assert_contains(&env.read_notes(), "`gh` is not logged in to github.com");
    std::fs::remove_file(env.root.join("bin/gh")).unwrap();
    assert_contains(&env.run_qd_expect_error("add Work"), "`gh` is not installed");
    env.run_qd_expect_error("watch run pr-watch");
    assert_eq!(env.run_qd_json("show open")["stale"], "`gh` is not installed");
}

#[test]
fn unreadable_pr_does_not_block_others() {
    let env =
        GitHubTestEnvironment::new("check = 'true'\nauto-merge = true\nci-grace = '0s'", RECORDING_WORKER);
    for id in ["partial", "deleted", "fine"] {
        env.add_task_in_review(id);
    }
    env.github().outage = Some(Outage::Partial(1));
    env.github().pr_mut(2).is_deleted = true;
    env.run_qd("watch run pr-watch");

    env.wait_for_status("fine", "done");
    assert_contains(
        &env.run_qd_json("show partial")["activity"].to_string(),
        "stale: GitHub rejected the request: Resource not accessible",
    );
    env.wait_for_decision("deleted", "ask");
    assert_contains(&env.read_notes(), "It no longer exists.");
    env.run_qd("answer deleted reopen");
    assert_eq!(env.wait_until_idle("deleted")["pr"], format!("{REPOSITORY_URL}/pull/4"));
    assert_eq!(env.github().merge_methods.len(), 1);
}

#[test]
fn rate_limit_backoff_is_shared_by_all_prs() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    let ids: Vec<_> = (0..20).map(|index| format!("t{index}")).collect();
    for id in &ids {
        env.add_task(id);
    }
    for id in &ids {
        env.wait_until_idle(id);
    }
    env.github().outage = Some(Outage::RateLimit);
    env.github().requests.clear();
    for _ in 0..3 {
        env.run_qd_expect_error("watch run pr-watch");
    }
    for task in as_array(&env.run_qd_json("ls")) {
        assert_contains(&task["stale"].to_string(), "rate limit");
    }
    assert_eq!(as_array(&env.run_qd_json("notes")).len(), 1);

    env.add_task("late");
    assert_contains(
        &env.wait_until_idle("late")["activity"].to_string(),
        "trying again later: GitHub's rate limit",
    );
    env.run_qd("add Local --id local --workflow local");
    env.approve_and_merge("local");
    assert_eq!(env.github().requests.len(), 1);
}

#[test]
fn server_error_is_retried_without_decision() {
    for (outage, expected_error) in [(Outage::BadGateway, "HTTP 502"), (Outage::Timeout, "went wrong")] {
        let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
        env.github().outage = Some(outage);
        env.add_task("t");
        assert_contains(&env.wait_until_idle("t")["activity"].to_string(), expected_error);
        env.github().outage = None;
        env.kill_daemon();
        env.run_qd("wait t --state in-review --timeout 120s");
        assert_eq!(env.count_events("t", "decision-raised"), 0);
    }
}
