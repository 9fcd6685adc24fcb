//! Repositories with remotes, hooks, submodules, signing and shallow history.

use std::collections::HashSet;

use crate::common::scenarios::add_remote;
use crate::common::{TestEnvironment, assert_contains, read_file, wait_until};
const LIST_FILES: &str = "ls > listing";

fn add_submodule(env: &TestEnvironment) {
    env.run_shell("git init -qb main ../lib; cd ../lib; echo v1 > code; git add .; git -c user.name=L -c user.email=l@example.invalid commit -qm v1");
    env.run_shell("git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm 'Add lib'");
}

#[test]
fn task_starts_from_latest_upstream_commit() {
    let env = TestEnvironment::new("", LIST_FILES);
    add_remote(&env);
    env.run_shell("cd ../other; touch pushed; git add .; git commit -qm Pushed; git push -q");
    let refs_before = env.run_shell("git for-each-ref");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    assert_eq!(env.run_shell("git for-each-ref"), refs_before);
    env.approve_and_merge("t");
    assert_eq!(
        env.run_shell("git log --format=%s; git -C ../remote.git log -1 --format=%s"),
        "t\nPushed\nBegin\nPushed"
    );
}

#[test]
fn local_target_is_used_if_upstream_diverged_or_is_missing() {
    let env = TestEnvironment::new("", LIST_FILES);
    add_remote(&env);
    env.run_shell("touch mine; git add .; git commit -qm Mine; cd ../other; touch pushed; git add .; git commit -qm Pushed; git push -q");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(
        env.run_shell("cat listing; rm -rf ../remote.git; git rm -q listing; git commit -qm Tidy"),
        "README\nlisting\nmine"
    );
    env.add_task("offline");
    env.approve_and_merge("offline");
    assert_contains(
        &env.list_events("offline").iter().find(|event| event["type"] == "prepared").unwrap().to_string(),
        "the remote was not read",
    );
}

#[test]
fn concurrent_tasks_start_despite_index_lock() {
    let env = TestEnvironment::new("", "mark started \"$PWD\"; await go");
    env.configure("max-workers = 20", "");
    env.run_shell("echo mine > .git/index.lock");
    let children: Vec<_> =
        (0..20).map(|_| env.build_qd_command("add 'The same brief'").spawn().unwrap()).collect();
    for child in children {
        assert!(child.wait_with_output().unwrap().status.success());
    }
    wait_until("twenty workers", || env.read_markers("started").len() == 20);
    assert_eq!(env.read_markers("started").into_iter().collect::<HashSet<_>>().len(), 20);
    assert_eq!(env.run_shell("cat .git/index.lock; git worktree list | wc -l | tr -d ' '"), "mine\n1");
}

#[test]
fn worker_starts_only_after_setup_passes() {
    let env = TestEnvironment::new(
        "setup = 'mkdir -p deps; touch \"deps/a [1]\" lock*; test -e \"$MARKS/online\"'",
        "mark started; ls deps > listing; git add -A",
    );
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "fault"), "setup");
    assert!(env.read_markers("started").is_empty());
    env.release_barrier("online");
    env.run_qd("answer t retry");
    assert!(env.approve_and_merge("t")["worktree"].is_null());
    assert_eq!(env.run_shell("git ls-files; cat listing"), "README\nlisting\na [1]");
}

#[test]
fn copied_files_are_never_committed() {
    let env = TestEnvironment::new(
        "copy = ['.env', './secrets/', 'absent']",
        r#"if grep -q 'never be committed'; then git reset -q main; else cat .env secrets/key | wc -l > count; git add -f .env; git commit -qm Oops; fi"#,
    );
    env.run_shell("echo A=1 > ../env; ln -s ../env .env; mkdir secrets; echo key > secrets/key");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log --format= --name-only; tr -d ' ' < count"), "count\nREADME\n2");

    env.configure("", "copy = ['README']");
    env.add_task("u");
    assert_contains(&env.wait_for_decision("u", "fault"), "which the repository tracks");
}

#[test]
fn pre_commit_hook_failure_goes_to_worker() {
    let env = TestEnvironment::new(
        "",
        "if grep -q '> no tabs allowed'; then tr -d '\\t' < code > fixed; mv fixed code; else printf '\\twork\\n' > code; fi",
    );
    env.write_script(
        "web/.git/hooks/pre-commit",
        "! grep -q \"$(printf '\\t')\" code || { echo 'no tabs allowed' >&2; exit 1; }",
    );
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat code"), "work");
    assert_eq!(env.count_events("t", "spawned"), 2);
}

#[test]
fn hook_that_fixes_files_needs_no_turn() {
    let env = TestEnvironment::new("", "echo messy > code");
    env.write_script("web/.hooks/_/pre-commit", "! grep -q messy code || { echo tidy > code; exit 1; }");
    env.run_shell("echo '*' > .hooks/_/.gitignore; git config core.hooksPath .hooks/_");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat code"), "tidy");
    assert_eq!(env.count_events("t", "spawned"), 1);
}

#[test]
fn commits_use_checkout_identity() {
    let mut env = TestEnvironment::new("", "touch a; git add a; git commit -qm Own; touch b");
    env.run_shell(
        "git config --global user.name Global; git config --global user.email global@example.invalid",
    );
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    env.run_shell("git commit -q --allow-empty -m Meanwhile");
    env.run_qd("down");
    env.set_variable("GIT_COMMITTER_NAME", "Daemon");
    env.approve_and_merge("t");
    assert_eq!(
        env.run_shell("git log -2 --format='%an %ce %cn'"),
        ["Captain captain@example.invalid Captain"; 2].join("\n")
    );
}

#[test]
fn commits_are_signed_before_checks_and_after_rebase() {
    let env = TestEnvironment::new(
        "check = 'git cat-file commit HEAD | grep -q ^gpgsig'",
        "touch a; git add a; git commit -qm '# Own' -m Body; touch b",
    );
    env.run_shell(
        r#"ssh-keygen -qt ed25519 -N '' -f ../key; echo "captain@example.invalid $(cat ../key.pub)" > ../signers
           git config gpg.format ssh; git config gpg.ssh.allowedSignersFile ../signers; git config user.signingKey ../locked
           git config --global commit.gpgSign true"#,
    );
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "fault"), "cannot be signed");
    env.run_shell("git config user.signingKey ../key");
    env.run_qd("answer t retry");
    env.wait_for_decision("t", "merge");
    env.run_shell("git commit -q --allow-empty -m Meanwhile");
    assert!(env.approve_and_merge("t")["worktree"].is_null());
    assert_eq!(
        env.run_shell("git log -3 --format='%G? %s'; git log -1 --format=%b main~"),
        "G t\nG # Own\nG Meanwhile\nBody"
    );
    assert_eq!(env.count_events("t", "spawned"), 1);
    assert_eq!(env.count_events("t", "approved"), 1);
}

#[test]
fn commit_inside_submodule_is_preserved() {
    let env = TestEnvironment::new(
        "check = 'true'\nauto-merge = true",
        "cd lib; mark version $(cat code); echo v2 > code; git commit -qam 'Inside'",
    );
    add_submodule(&env);
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "merge"), "Inside in `lib` exists only in the worktree");
    assert_eq!(env.read_markers("version"), ["v1"]);
    assert_contains(&env.approve_and_merge("t")["kept"].to_string(), "Inside");
    assert_contains(&env.run_qd_expect_error("clean t"), "Inside");
    assert_eq!(read_file(&env.worktree_path("t").join("lib/code")), "v2\n");
}

#[test]
fn submodule_follows_target_through_rebase() {
    let env = TestEnvironment::new("check = 'mark version $(cat lib/code)'", LIST_FILES);
    add_submodule(&env);
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    env.run_shell("cd lib; echo v2 > code; git -c user.name=L -c user.email=l@example.invalid commit -qam v2; cd ..; git commit -qam Bump");
    assert!(env.approve_and_merge("t")["worktree"].is_null());
    assert_eq!(env.read_markers("version").join(" "), "v1 v2");
    assert_eq!(env.run_shell("git status --porcelain"), "");
}

#[test]
fn nested_repository_is_preserved() {
    let env = TestEnvironment::new(
        "",
        "git init -q vendor; cd vendor; touch code; git add .; git -c user.name=W -c user.email=w@example.invalid commit -qm Vendored",
    );
    env.add_task("t");
    assert_contains(&env.approve_and_merge("t")["kept"].to_string(), "Vendored in `vendor`");
}

#[test]
fn linked_worktree_of_shallow_clone_is_supported() {
    let mut env = TestEnvironment::new("", LIST_FILES);
    env.run_shell("git commit -q --allow-empty -m Second; git clone -q --depth 1 \"file://$PWD\" ../shallow; cd ../shallow");
    env.run_shell("cd ../shallow; git config user.name C; git config user.email c@example.invalid; git worktree add -qb side ../linked");
    env.repo = env.root.join("linked");
    env.configure("", "target = 'side'");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    env.run_shell("git commit -q --allow-empty -m Meanwhile");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log --format=%s; ls listing"), "t\nMeanwhile\nSecond\nlisting");
}

#[test]
fn new_file_in_setup_directory_is_committed() {
    let env = TestEnvironment::new(
        "setup = 'mkdir config; touch config/local.env lib/built'",
        "touch config/app.sh",
    );
    add_submodule(&env);
    env.run_shell("cd lib; git checkout -q --detach; git -c user.name=L -c user.email=l@example.invalid commit -q --allow-empty -m Mine");
    env.add_task("t");
    assert!(env.approve_and_merge("t")["worktree"].is_null());
    assert_eq!(env.run_shell("git ls-files config"), "config/app.sh");
}

#[test]
fn commit_in_removed_submodule_is_preserved() {
    let env = TestEnvironment::new(
        "",
        "git -C lib commit -q --allow-empty -m Inside; git commit -qam Bump; git rm -q lib",
    );
    add_submodule(&env);
    env.add_task("t");
    assert_contains(&env.approve_and_merge("t")["kept"].to_string(), "Inside in `lib`");
}

#[test]
fn summary_is_used_if_hook_rejects_title() {
    let env = TestEnvironment::new("", "touch file; qd report done 'feat: add a file'");
    env.write_script("web/.git/hooks/commit-msg", "grep -q ^feat: \"$1\"");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log -1 --format=%s"), "feat: add a file");
    assert_eq!(env.count_events("t", "spawned"), 1);
}

#[test]
fn line_ending_normalization_is_not_a_change() {
    let env = TestEnvironment::new("", "touch 'old notes.txt' file");
    env.run_shell("printf 'a\\r\\n' > 'old notes.txt'; git add .; git commit -qm Notes; echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm Rule");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    assert_eq!(env.run_qd_json("diff t --stat")["files"].as_array().unwrap().len(), 1);
}
