//! `qd gc`.

use crate::common::{TestEnvironment, as_str, assert_contains, wait_until};

#[test]
fn gc_removes_only_files_of_ended_tasks() {
    let env = TestEnvironment::new("check = 'touch by-product'", "echo Hello; touch $QD_TASK");
    for id in ["old", "live"] {
        env.add_task(id);
    }
    env.approve_and_merge("old");
    env.wait_for_decision("live", "merge");
    assert_eq!(env.run_qd_json("gc")["tasks"], 0);
    wait_until("the runner's exit", || env.run_qd_json("gc --older-than 0s --dry-run")["tasks"] == 1);
    assert_contains(&env.run_qd("tail old"), "Hello");
    env.run_qd("gc --older-than 0s");
    assert_eq!(env.run_qd("tail old"), "");
    assert_contains(&env.run_qd("tail live"), "Hello");
    env.run_shell("ls \"$QD_HOME\"/state/tasks/old-*/set-aside.bundle");
    env.run_qd("fork old --at 20");
}

#[test]
fn gc_keeps_commits_referenced_only_by_log() {
    let env = TestEnvironment::new(
        "",
        "[ -e file ] && a=--amend; echo $QD_RUN > file; git add file; git commit -q $a -m Work",
    );
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    let first_commit = env.run_qd_json("show t")["commit"].clone();
    env.run_qd("revise t Again");
    env.wait_for_decision("t", "merge");
    env.run_qd("gc");
    let run_in_mirror = |line: &str| env.run_shell(&format!("cd \"$QD_HOME\"/repos/*.git; {line}"));
    assert_eq!(run_in_mirror("find refs objects/?? -type f 2>/dev/null || true"), "");
    assert_eq!(run_in_mirror(&format!("git --git-dir=. cat-file -t {}", as_str(&first_commit))), "commit");
    env.approve_and_merge("t");
}
