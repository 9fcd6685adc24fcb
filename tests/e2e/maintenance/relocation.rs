//! Live tasks continue after a branch, a checkout, the home or the binary changes its location.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::common::{TestEnvironment, assert_contains};

const WORKER: &str = "mark turns; await finish; echo work > file";

fn create_env_with_running_task() -> TestEnvironment {
    let env = TestEnvironment::new("check = 'true'", WORKER);
    env.add_task("t");
    env.wait_for_marker("turns");
    env
}

fn create_env_with_approvable_task() -> TestEnvironment {
    let env = create_env_with_running_task();
    env.release_barrier("finish");
    env.wait_for_decision("t", "merge");
    env
}

fn move_checkout(env: &mut TestEnvironment) {
    let new_path = env.root.join("moved");
    fs::rename(&env.repo, &new_path).unwrap();
    env.repo = new_path;
}

fn move_home(env: &mut TestEnvironment) {
    let new_path = env.root.join("moved home");
    fs::rename(&env.home, &new_path).unwrap();
    env.home = new_path;
}

#[test]
fn task_follows_renamed_target_after_the_command_in_its_fault() {
    let env = create_env_with_approvable_task();
    env.run_shell("git branch -m main trunk");
    env.run_qd("approve t");
    assert_contains(&env.wait_for_decision("t", "fault"), "`qd project add PATH --target BRANCH`");

    env.run_qd("project add . --target trunk");

    assert_eq!(env.wait_for_status("t", "done")["target"], "trunk");
    assert_eq!(env.run_shell("git show trunk:file"), "work");
}

#[test]
fn renamed_target_is_not_recreated_from_its_remote_tracking_branch() {
    let env = create_env_with_approvable_task();
    env.run_shell("git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q; git branch -m main trunk");
    env.run_qd("approve t");
    env.wait_for_decision("t", "fault");

    env.run_qd("project add . --target trunk");
    env.wait_for_status("t", "done");

    assert_eq!(env.run_shell("git branch --format='%(refname:short)'"), "trunk");
    assert_eq!(env.run_shell("cat file"), "work");
}

#[test]
fn running_task_follows_renamed_target() {
    let env = create_env_with_running_task();
    env.run_shell("git branch -m main trunk; git commit -q --allow-empty -m Later");
    env.run_qd("project add . --target trunk");
    env.release_barrier("finish");

    env.approve_and_merge("t");

    assert_eq!(env.run_shell("git show trunk:file"), "work");
}

#[test]
fn task_keeps_a_target_that_still_exists() {
    let env = create_env_with_approvable_task();
    env.run_shell("git branch develop");
    env.run_qd("project add . --target develop");

    assert_eq!(env.approve_and_merge("t")["target"], "main");
}

#[test]
fn task_follows_moved_checkout_after_the_command_in_its_fault() {
    let mut env = create_env_with_running_task();
    move_checkout(&mut env);
    env.release_barrier("finish");
    assert_contains(&env.wait_for_decision("t", "fault"), "`qd project add NEW_PATH --name web`");

    env.run_qd("project add . --name web");
    env.approve_and_merge("t");

    assert_eq!(env.run_shell("cat file"), "work");
    assert_eq!(env.read_markers("turns").len(), 1);
}

#[test]
fn task_continues_after_home_is_moved() {
    let mut env = create_env_with_approvable_task();
    env.run_qd("down");
    move_home(&mut env);
    env.run_shell("git commit -q --allow-empty -m Later");

    env.approve_and_merge("t");

    assert_eq!(env.run_shell("cat file"), "work");
}

#[test]
fn task_continues_after_home_is_moved_under_a_running_worker() {
    let mut env = create_env_with_running_task();
    move_home(&mut env);

    assert_eq!(env.run_qd_json("status")["home"], env.home.to_str().unwrap());
    env.release_barrier("finish");
    env.approve_and_merge("t");

    assert_eq!(env.run_shell("cat file"), "work");
}

#[test]
fn task_continues_after_upgrade_removes_the_directory_of_the_binary() {
    let env = TestEnvironment::new("check = 'true'", WORKER);
    env.run_shell(&format!("mkdir ../old; cp '{}' ../old/qd; ../old/qd add t --id t", env.qd_path.display()));
    env.wait_for_marker("turns");
    env.run_shell("rm -r ../old");
    env.release_barrier("finish");

    env.approve_and_merge("t");

    assert_eq!(env.run_shell("cat file"), "work");
}

/// Lands a new directory with a file and a script, and returns their modes.
fn land_under_umask(checkout_modes: &str, daemon_umask: &str) -> [String; 3] {
    let env =
        TestEnvironment::new("", "mkdir new; echo work > new/file; touch new/script; chmod +x new/script");
    env.run_shell(&format!(
        "chmod -R {checkout_modes} .; umask {daemon_umask}; '{}' up",
        env.qd_path.display()
    ));
    env.add_task("t");
    env.approve_and_merge("t");
    ["new", "new/file", "new/script"]
        .map(|path| format!("{:o}", env.repo.join(path).metadata().unwrap().permissions().mode() & 0o777))
}

#[test]
fn landed_files_ignore_permissive_daemon_umask() {
    assert_eq!(land_under_umask("go=rX", "0"), ["755", "644", "755"]);
}

#[test]
fn landed_files_ignore_restrictive_daemon_umask() {
    assert_eq!(land_under_umask("go=rX", "077"), ["755", "644", "755"]);
}

#[test]
fn landed_files_are_private_in_a_private_checkout() {
    assert_eq!(land_under_umask("go=", "022"), ["700", "600", "700"]);
}
