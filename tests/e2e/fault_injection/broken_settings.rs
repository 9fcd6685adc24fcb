//! The settings file is invalid when the daemon starts.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::common::{TestEnvironment, assert_contains, write_file};

/// Returns an environment with no daemon, whose task `t` needs the harness `script` after the signal `go`.
fn create_env_with_waiting_task() -> TestEnvironment {
    let env = TestEnvironment::new("", "mark worked");
    env.write_workflow(
        "later",
        "start = 'a'
         states.a.on.go = 'b'
         states.b = { agent = 'Work', on.done = 'c' }
         states.c.end = 'done'",
    );
    env.run_qd("add Later --id t -w later");
    env.run_qd("down");
    env
}

#[test]
fn daemon_started_with_invalid_settings_uses_the_last_valid_ones() {
    let env = create_env_with_waiting_task();
    write_file(&env.home.join("config/config.toml"), "max-workers = ");

    env.run_qd("signal t go");

    env.wait_for_status("t", "done");
    assert_eq!(env.read_markers("worked").len(), 1);
    assert_eq!(env.home.join("state/last-good-config.toml").metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn dangling_settings_symlink_is_an_error_and_not_the_defaults() {
    let env = create_env_with_waiting_task();
    let path = env.home.join("config/config.toml");
    fs::remove_file(&path).unwrap();
    symlink(env.root.join("user/moved.toml"), &path).unwrap();

    assert_contains(
        &env.run_qd_expect_error("add Another"),
        "is a symbolic link whose target does not exist",
    );
    env.run_qd("signal t go");
    env.wait_for_status("t", "done");
}

#[test]
fn no_process_starts_under_default_settings_when_there_is_no_snapshot() {
    let env = TestEnvironment::new("", "");
    env.write_workflow(
        "later",
        "start = 'a'
         states.a.on.go = 'b'
         states.b = { command = 'mark worked', on.ok = 'c' }
         states.c.end = 'done'",
    );
    env.run_qd("add Later --id t -w later");
    env.run_qd("down");
    qd_system::files::ignore_not_found(fs::remove_file(env.home.join("state/last-good-config.toml")))
        .unwrap();
    write_file(&env.home.join("config/config.toml"), "max-workers = ");

    env.run_qd("signal t go");

    assert_contains(&env.wait_for_decision("t", "fault"), "config.toml");
    assert_eq!(env.read_markers("worked").len(), 0);
}
