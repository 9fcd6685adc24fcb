//! Mirrors follow the refs of the project, and remotes are matched and read safely.

use crate::common::github::GitHubTestEnvironment;
use crate::common::hosts::MultiHostEnvironment;
use crate::common::scenarios::add_remote;
use crate::common::{TestEnvironment, assert_contains, read_file, write_file};

const LIST_TAGS: &str = "git for-each-ref --format='%(refname:short) %(subject)' refs/tags > $QD_TASK.txt";

fn assert_tags_are_followed(env: &TestEnvironment) {
    env.run_shell("git tag release; git tag deleted; git tag -am Old moved");
    env.add_task("first");
    env.approve_and_merge("first");
    env.run_shell("git tag -d release deleted; git tag -am Release release/1.0; git tag -fam New moved");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat t.txt"), "moved New\nrelease/1.0 Release");
}

fn assert_renamed_target_is_followed(env: &TestEnvironment) {
    env.run_shell("git branch -m release");
    env.add_task("first");
    env.wait_for_decision("first", "merge");
    let diff = env.run_qd("diff first");
    env.run_qd("cancel first");
    env.run_shell("git branch -m release/1.0");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git log --format=%s release/1.0"), "t\nBegin");
    env.run_qd("gc");
    assert_eq!(env.run_qd("diff first"), diff);
}

#[test]
fn mirror_follows_deleted_and_moved_tags() {
    assert_tags_are_followed(&TestEnvironment::new("", LIST_TAGS));
}

#[test]
fn host_mirror_follows_deleted_and_moved_tags() {
    assert_tags_are_followed(&MultiHostEnvironment::new("", "", LIST_TAGS).local);
}

#[test]
fn mirror_follows_renamed_target() {
    assert_renamed_target_is_followed(&TestEnvironment::new("", LIST_TAGS));
}

#[test]
fn host_mirror_follows_renamed_target() {
    assert_renamed_target_is_followed(&MultiHostEnvironment::new("", "", LIST_TAGS).local);
}

#[test]
fn mirror_follows_tags_that_only_remote_has() {
    let env = GitHubTestEnvironment::new("", LIST_TAGS);
    env.run_shell("cd ../other; git tag release; git push -q origin release");
    env.add_task_in_review("first");
    env.push_as_other_user("main", "file");
    env.run_shell("cd ../other; git push -qd origin release; git tag -d release; git tag -am Release release/1.0; git push -q --tags");
    env.add_task_in_review("t");
    assert_eq!(env.run_remote_git("show qd/t:t.txt"), "release/1.0 Release");
}

#[test]
fn host_mirror_keeps_bounded_number_of_refs() {
    let MultiHostEnvironment { local, remote, .. } = &MultiHostEnvironment::new("", "", LIST_TAGS);
    local.add_task("first");
    local.wait_for_decision("first", "merge");
    let enter_mirror = "cd ../user/.local/share/quarterdeck-hosts/*/repos/web.git";
    remote.run_shell(&format!(
        "{enter_mirror}; for number in $(yes | head -100 | grep -n y); do
           commit=$(git -c user.name=A -c user.email=a@example.invalid commit-tree -m $number main^{{tree}})
           echo update refs/qd/stock/$commit $commit
         done | git update-ref --stdin"
    ));
    local.add_task("t");
    local.approve_and_merge("t");
    let ref_count = remote.run_shell(&format!("{enter_mirror}; git for-each-ref")).lines().count();
    assert!(ref_count < 70, "the host's mirror has {ref_count} refs");
    local.approve_and_merge("first");
}

#[test]
fn local_landing_does_not_wait_for_unresponsive_remote() {
    let env = TestEnvironment::new("", LIST_TAGS);
    add_remote(&env);
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    env.write_script("bin/silent-ssh", "mark connected; await disconnect; exit 1");
    env.run_shell("git config core.sshCommand silent-ssh; git config ssh.variant simple");
    env.run_shell("git remote set-url origin silent.invalid:web.git; git commit -q --allow-empty -m Moved");
    env.add_task("waiting");
    env.wait_for_marker("connected");
    env.approve_and_merge("t");
    assert_eq!(env.count_events("waiting", "prepared"), 0, "the landing ended after the read of the remote");
    env.release_barrier("disconnect");
    env.approve_and_merge("waiting");
}

/// Adds a remote for a repository on another host, which has the owner and the name of the project's.
fn add_remote_on_other_host(env: &GitHubTestEnvironment, name: &str) {
    let root = env.root.display();
    env.run_shell(&format!(
        "git clone -q --bare . ../elsewhere/acme/web.git
         git config --global 'url.{root}/elsewhere/.insteadOf' https://git.example.invalid/
         git remote add {name} https://git.example.invalid/acme/web.git"
    ));
}

#[test]
fn continued_pull_request_is_pushed_to_remote_on_its_host() {
    let env = GitHubTestEnvironment::new("", "echo work > code");
    add_remote_on_other_host(&env, "backup");
    // The backup comes first in git's settings.
    let path = env.repo.join(".git/config");
    let config = read_file(&path);
    let (rest, backup) = config.split_at(config.find("[remote \"backup\"]").unwrap());
    write_file(&path, &format!("{backup}{rest}"));
    env.run_shell(
        "git checkout -qb feature; touch begun; git add .; git commit -qm Begun; git checkout -q main",
    );
    env.run_shell("git push -q origin feature; git push -q backup feature");
    env.github().open_pr("feature");
    env.run_qd("add t --id t --from 1");
    env.wait_until_idle("t");
    assert_contains(&env.run_remote_git("ls-tree --name-only feature"), "code");
}

#[test]
fn origin_on_another_host_is_not_default_push_remote() {
    let env = GitHubTestEnvironment::new("", "echo work > code");
    env.run_shell("git remote rename origin upstream");
    add_remote_on_other_host(&env, "origin");
    env.add_task_in_review("t");
    assert_eq!(env.run_shell("git -C ../elsewhere/acme/web.git branch --list qd/t"), "");
}

#[test]
fn second_url_of_remote_is_not_pushed_to() {
    let env = GitHubTestEnvironment::new("delivery = 'pr'", "echo work > code");
    add_remote_on_other_host(&env, "backup");
    env.run_shell("git remote set-url --add origin https://git.example.invalid/acme/web.git");
    env.add_task("t");
    env.wait_until_idle("t");
    assert_eq!(env.run_remote_git("log --format=%s qd/t"), "t\nBegin");
}
