//! A task stays bound to its repository and its branch, whatever their names come to refer to.

use std::path::Path;

use crate::common::{TestEnvironment, assert_contains, read_file, write_file};

/// Returns an environment whose task `t` awaits approval.
fn create_env_with_approvable_task() -> TestEnvironment {
    let env = TestEnvironment::new("", "echo work > $QD_TASK");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    env
}

/// Creates a repository at `path` that shares no history with the project's.
fn create_unrelated_repository(env: &TestEnvironment, path: &str) {
    env.run_shell(&format!(
        "mkdir -p {path}; cd {path}; git init -qb main; git config user.name Other; git config user.email other@example.invalid
         echo other > OTHER; git add .; git commit -qm Other"
    ));
}

fn create_clone(env: &TestEnvironment) {
    env.run_shell("git clone -q . ../other; cd ../other; git config user.name Other; git config user.email other@example.invalid");
}

fn edit_project_path(env: &TestEnvironment) {
    env.edit_config("/web'", "/other'");
}

#[test]
fn project_with_live_task_cannot_be_removed() {
    let env = create_env_with_approvable_task();
    env.run_qd("project add .");

    assert_contains(&env.run_qd_expect_error("project rm web"), "project `web` has live tasks: `t`");
    assert!(env.home.join("state/toolchains/web.json").exists());
}

#[test]
fn task_lands_in_its_own_checkout_after_project_path_is_edited() {
    let env = create_env_with_approvable_task();
    create_clone(&env);
    edit_project_path(&env);

    env.approve_and_merge("t");

    assert_eq!(env.run_shell("ls ../other"), "README");
    assert_eq!(env.run_shell("cat t"), "work");
}

#[test]
fn project_name_with_live_task_cannot_be_reused() {
    let env = create_env_with_approvable_task();
    create_clone(&env);
    write_file(&env.home.join("config/config.toml"), "");

    assert_contains(
        &env.run_qd_expect_error("project add ../other --name web"),
        "has live tasks in a repository other than",
    );
}

#[test]
fn task_does_not_land_in_unrelated_repository_at_its_path() {
    let env = create_env_with_approvable_task();
    env.run_shell("mv .git ../original.git; rm README");
    create_unrelated_repository(&env, ".");

    env.run_qd("approve t");

    assert_contains(&env.wait_for_decision("t", "fault"), "shares no history with task `t`");
    assert_eq!(env.run_shell("ls"), "OTHER");
}

#[test]
fn task_cannot_be_forked_into_another_repository() {
    let env = create_env_with_approvable_task();
    create_unrelated_repository(&env, "../other");
    edit_project_path(&env);

    assert_contains(&env.run_qd_expect_error("fork t"), "task `t` belongs to the one that was at /web");
}

#[test]
fn reused_project_name_does_not_share_the_old_mirror() {
    let env = create_env_with_approvable_task();
    env.approve_and_merge("t");
    let old_commit = env.run_shell("git rev-parse HEAD");
    create_unrelated_repository(&env, "../other");
    edit_project_path(&env);
    env.write_script("bin/worker", &format!("git cat-file -t {old_commit} > found || echo absent > found"));

    env.add_task("u");
    env.approve_and_merge("u");

    assert_eq!(env.run_shell("cat ../other/found"), "absent");
    assert_contains(&env.run_qd("diff t"), "+work");
}

#[test]
fn checked_out_branch_of_live_task_cannot_be_continued() {
    let env = create_env_with_approvable_task();
    env.run_qd("checkout t");

    assert_contains(
        &env.run_qd_expect_error("add More --from qd/t"),
        "the branch `qd/t` belongs to task `t`",
    );
}

#[test]
fn branch_of_live_task_cannot_be_continued_through_another_project_name() {
    let env = create_env_with_approvable_task();
    env.run_qd("checkout t");
    env.run_qd("project add . --name alias");

    assert_contains(&env.run_qd_expect_error("add More --project alias --from qd/t"), "belongs to task `t`");
}

#[test]
fn branch_of_cancelled_task_can_be_continued() {
    let env = create_env_with_approvable_task();
    env.run_qd("checkout t");
    env.run_qd("cancel t");

    env.run_qd("add More --id u --from qd/t");
    env.approve_and_merge("u");

    assert_eq!(env.run_shell("ls"), "README\nt\nu");
}

#[test]
fn request_is_not_forwarded_to_a_task_with_the_same_id_in_another_home() {
    let env = TestEnvironment::new("", "echo work > $QD_TASK");
    let original_home = env.add_second_mate("ops");
    let replacement_home = env.root.join("replacement");
    write_file(
        &replacement_home.join("config/config.toml"),
        &read_file(&original_home.join("config/config.toml")),
    );
    let run_in_home = |home: &Path, line: &str| env.run_qd(&format!("{line} --home '{}'", home.display()));
    run_in_home(&replacement_home, "add Unrelated --id t");
    run_in_home(&replacement_home, "wait t --status blocked");
    env.run_qd("add Handed --id t --second-mate ops");
    env.wait_for_decision("t", "merge");
    env.edit_config("/other'", "/replacement'");

    let result = env.try_run_qd("revise t Again");

    env.run_qd("down");
    run_in_home(&original_home, "down");
    run_in_home(&replacement_home, "down");
    assert_contains(&result.stderr, "the second mate `ops` has another task `t`");
}
