//! Concurrent changes to a pull request by other users and systems.

use crate::common::github::{GitHubTestEnvironment, Outage, RECORDING_WORKER};
use crate::common::{as_str, assert_contains};

/// Creates an environment whose task `t` is in review, in a repository to which `reviewer` can write.
fn create_env_with_task_in_review(project: &str) -> GitHubTestEnvironment {
    let env = GitHubTestEnvironment::new(project, RECORDING_WORKER);
    env.github().writers.push("reviewer");
    env.add_task_in_review("t");
    env
}

/// Makes the worker push a second commit, and returns the first commit.
fn push_second_commit(env: &GitHubTestEnvironment) -> String {
    let first_commit = env.run_remote_git("rev-parse qd/t");
    env.github().add_comment(1, "captain", "More");
    env.poll_pr("t");
    assert_ne!(env.run_remote_git("rev-parse qd/t"), first_commit);
    first_commit
}

#[test]
fn commit_removed_from_branch_is_not_restored() {
    let env = create_env_with_task_in_review("");
    let first_commit = push_second_commit(&env);
    env.run_remote_git(&format!("update-ref refs/heads/qd/t {first_commit}"));
    env.poll_pr("t");
    assert_eq!(env.run_remote_git("rev-parse qd/t"), first_commit);
    assert_eq!(env.count_events("t", "adopted"), 1);
}

#[test]
fn later_push_does_not_restore_removed_commit() {
    let env = GitHubTestEnvironment::new(
        "",
        &format!("[ -e \"$MARKS/slow\" ] && mark started && await go\n{RECORDING_WORKER}"),
    );
    env.add_task_in_review("t");
    let first_commit = push_second_commit(&env);
    env.release_barrier("slow");
    env.github().add_comment(1, "captain", "Yet more");
    env.run_qd("watch run pr-watch");
    env.wait_for_marker("started");
    env.run_remote_git(&format!("update-ref refs/heads/qd/t {first_commit}"));
    env.release_barrier("go");
    assert_contains(&env.poll_pr("t")["decision"].to_string(), "newer commits would restore it");
    assert_eq!(env.run_remote_git("rev-parse qd/t"), first_commit);
}

#[test]
fn skipped_checks_do_not_allow_auto_merge() {
    let env = create_env_with_task_in_review("auto-merge = true");
    env.github().add_check_run(1, "test", "SKIPPED");
    env.poll_pr("t");
    env.wait_for_decision("t", "merge");
}

#[test]
fn passed_check_does_not_hide_failure_with_same_name() {
    for is_matrix in [false, true] {
        let env = create_env_with_task_in_review("auto-merge = true");
        env.github().add_check_run(1, "linux:test", "FAILURE");
        env.github().add_check_run(1, if is_matrix { "linux:test" } else { "macos:test" }, "SUCCESS");
        env.github().has_matrix = is_matrix;
        env.poll_pr("t");
        assert_eq!(env.count_events("t", "reran"), 1);
        assert_eq!(env.count_events("t", "merged"), 0);
    }
}

#[test]
fn review_just_before_merge_stops_it() {
    for state in ["CHANGES_REQUESTED", "COMMENTED"] {
        let env = create_env_with_task_in_review("");
        env.github().add_check_run(1, "test", "SUCCESS");
        env.poll_pr("t");
        env.github().add_review(1, "reviewer", state, "This drops the table", &[]);
        env.run_qd("approve t");
        assert_eq!(env.wait_until_idle("t")["state"], "in-review", "{}", env.run_qd("log t"));
        assert_contains(&env.read_notes(), "This drops the table");
        assert!(env.github().merge_methods.is_empty());
    }
}

#[test]
fn pending_review_is_delivered_when_submitted() {
    let env = create_env_with_task_in_review("");
    env.github().add_review(1, "captain", "PENDING", "Slow review", &[]);
    for _ in 0..5 {
        env.github().add_review(1, "stranger", "COMMENTED", "x", &[]);
    }
    env.poll_pr("t");
    env.github().pr_mut(1).reviews[0]["state"] = "COMMENTED".into();
    env.poll_pr("t");
    assert_contains(&env.read_notes(), "Slow review");
}

#[test]
fn target_failure_persists_while_next_commit_is_checked() {
    let env = create_env_with_task_in_review("");
    let add_check_to_main = |conclusion| {
        let main = env.run_remote_git("rev-parse main");
        env.github().add_commit_check_run(&main, "test", conclusion);
    };
    add_check_to_main("FAILURE");
    env.github().add_check_run(1, "test", "FAILURE");
    env.push_as_other_user("main", "unrelated");
    add_check_to_main("");
    assert_contains(as_str(&env.poll_pr("t")["activity"]), "waiting for the target");
}

#[test]
fn unreadable_pr_releases_merge_lock() {
    let env = create_env_with_task_in_review("");
    env.github().protection.requires_up_to_date = true;
    env.add_task_in_review("b");
    env.push_as_other_user("main", "news");
    env.pass_and_approve("t", 1);
    env.github().outage = Some(Outage::Partial(1));
    env.pass_and_approve("b", 2);
    assert_eq!(env.count_events("b", "rebased"), 1);
}

#[test]
fn invalid_pr_does_not_hide_outage() {
    let env = create_env_with_task_in_review("");
    env.run_qd("pr follow https://github.com/acme/typo/pull/1");
    for _ in 0..2 {
        env.poll_pr("t");
    }
    env.github().outage = Some(Outage::BadCredentials);
    env.try_run_qd("watch run pr-watch");
    assert_eq!(env.read_notes().matches("acme/typo").count(), 1);
    assert_contains(&env.read_notes(), "not logged in");
}

#[test]
fn token_in_remote_url_is_hidden_from_worker() {
    let env = GitHubTestEnvironment::new(
        "",
        &format!("git config remote.origin.url > \"$MARKS/url\"; {RECORDING_WORKER}"),
    );
    let root = env.root.display();
    let host = "https://me:secret@github.com/";
    env.run_shell(&format!("git config --global --add 'url.{root}/forge/.insteadOf' {host}; git remote set-url origin {host}acme/web.git"));
    env.add_task_in_review("t");
    assert_eq!(env.read_markers("url"), ["https://github.com/acme/web.git"]);
}

const PUSH_FEATURE_BRANCH: &str =
    "git checkout -qb feat; echo a > a; git add a; git commit -qm A; git push -q origin feat";

#[test]
fn diverged_branch_is_not_continued() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.run_shell(&format!("{PUSH_FEATURE_BRANCH}; git commit -qm Mine --allow-empty; git checkout -q main"));
    env.push_as_other_user("feat", "theirs");
    env.run_qd("add Go --id t --from feat");
    assert_contains(
        &env.wait_until_idle("t")["decision"].to_string(),
        "each has commits that the other lacks",
    );
}

#[test]
fn continued_pr_ignores_old_reviews() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.run_shell(&format!("{PUSH_FEATURE_BRANCH}; git checkout -q main"));
    env.github().open_pr("feat");
    env.github().add_review(1, "captain", "COMMENTED", "", &["Settled last month"]);
    env.run_qd("add Go --id t --from 1");
    env.wait_until_idle("t");
    env.poll_pr("t");
    assert_eq!(env.count_events("t", "spawned"), 1);
    env.github().add_comment(1, "captain", "New");
    env.poll_pr("t");
    assert_eq!(env.count_events("t", "spawned"), 2);
    assert_contains(&env.try_run_qd("add Again --from 1").stderr, "belongs to task `t`");
}
