//! Work that has not landed is never deleted without `--discard`.

use crate::common::{TestEnvironment, assert_contains, read_file, write_file};

#[test]
fn merged_worktree_is_removed_after_teardown() {
    let env = TestEnvironment::new(
        "teardown = 'mark teardown \"$(cat file)\"'",
        "echo hi > file; mkdir -p .git/cache/ro; chmod 555 .git/cache",
    );
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("teardown"), ["hi"]);
    assert!(!env.worktree_path("t").exists());
    assert_contains(&env.run_qd("diff t"), "+hi");
    assert_contains(&env.run_qd_expect_error("path t"), "has no worktree");
}

#[test]
fn clean_names_and_keeps_unmerged_work() {
    let env = TestEnvironment::new(
        "",
        "git checkout -q --detach; touch a; git add a; git commit -qm 'Adrift'; touch loose; mark ready; await never",
    );
    env.add_task("t");
    env.wait_for_marker("ready");
    assert_contains(&env.run_qd_expect_error("clean t"), "has not ended");
    env.run_qd("cancel t");
    let error = env.run_qd_expect_error("clean t");
    assert_contains(&error, "Adrift has not landed");
    assert_contains(&error, "`loose` is not committed");
    assert_eq!(
        env.run_shell("cd \"$QD_HOME/worktrees/t\"; git log -1 --format=%s; ls loose"),
        "Adrift\nloose"
    );
}

#[test]
fn work_on_a_detached_head_lands() {
    let env = TestEnvironment::new(
        "",
        "git checkout -q --detach; touch a; git add a; git commit -qm Adrift; touch loose",
    );
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git ls-files"), "README\na\nloose");
}

#[test]
fn merged_worktree_with_stash_or_side_branch_is_kept() {
    let env = TestEnvironment::new(
        "",
        "echo idea > README; git stash -q; git checkout -qb side; git commit -q --allow-empty -m Aside; git checkout -q -; touch file",
    );
    env.add_task("t");
    let blockers = env.approve_and_merge("t")["kept"].to_string();
    assert_contains(&blockers, "Aside has not landed");
    assert_contains(&blockers, "is stashed");
    assert!(env.worktree_path("t").exists());
}

#[test]
fn clean_recognizes_squash_merged_commits() {
    let env = TestEnvironment::new("delivery = 'branch'", "echo $QD_TASK > $QD_TASK.txt");
    for id in ["a", "b"] {
        env.add_task(id);
        env.wait_for_status(id, "done");
        env.run_shell(&format!(
            "git merge -q --squash qd/{id}; git commit -qm Squashed; git branch -qD qd/{id}"
        ));
    }
    env.run_shell("cd \"$QD_HOME/worktrees/b\"; touch more; git add .; git commit -qm 'One more'");
    env.run_qd("clean a");
    assert_contains(&env.run_qd_expect_error("clean b"), "One more has not landed");
}

#[test]
fn retried_cleanup_affects_only_its_task() {
    let env =
        TestEnvironment::new("teardown = 'test -e \"$MARKS/repaired\"'", "echo $QD_TASK > $QD_TASK.txt");
    env.add_task("a");
    assert_contains(&env.approve_and_merge("a")["kept"].to_string(), "teardown");
    env.add_task("a.b");
    env.wait_for_decision("a.b", "merge");
    env.release_barrier("repaired");
    env.run_qd("clean a");
    env.run_qd("clean a --discard");
    assert!(!env.worktree_path("a").exists());
    assert_eq!(read_file(&env.worktree_path("a.b").join("a.b.txt")), "a.b\n");
}

#[test]
fn existing_directory_at_worktree_path_is_preserved() {
    let env = TestEnvironment::new("", "touch file");
    write_file(&env.worktree_path("t").join("precious"), "work");
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "fault"), "already exists");
    env.run_qd("cancel t");
    assert_contains(&env.run_qd_expect_error("clean t"), "precious");
}

#[test]
fn deleted_worktree_is_recreated_from_recorded_commit() {
    let env = TestEnvironment::new("", "if [ -e first ]; then touch second; else touch first; fi");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    std::fs::remove_dir_all(env.worktree_path("t")).unwrap();
    env.run_qd("revise t More");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git ls-files"), "README\nfirst\nsecond");
}

#[test]
fn archive_hides_task_without_deleting_files() {
    let env = TestEnvironment::new("", "touch file");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    assert_contains(&env.run_qd_expect_error("archive t"), "has not ended");
    env.run_qd("cancel t");
    env.run_qd("archive t");
    assert_eq!(env.run_qd_json("ls"), serde_json::json!([]));
    assert_eq!(env.run_qd_json("ls --all")[0]["id"], "t");
    assert!(env.worktree_path("t").join("file").exists());
}

#[test]
fn nested_worktree_with_unmerged_work_is_kept() {
    let env = TestEnvironment::new(
        "",
        "touch file; git worktree add -q --detach trees/x; cd trees/x; git commit -q --allow-empty -m Aside; touch loose",
    );
    env.run_shell("echo trees > .git/info/exclude");
    env.add_task("t");
    let blockers = env.approve_and_merge("t")["kept"].to_string();
    assert_contains(&blockers, "Aside has not landed");
    assert_contains(&blockers, "`loose` in");
}
