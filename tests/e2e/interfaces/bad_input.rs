//! Invalid input is rejected with its cause and a hint, and leaves no partial state.

use insta::assert_snapshot;

use crate::common::{TestEnvironment, assert_contains, read_file, write_file};

fn collect_errors(env: &TestEnvironment, lines: &[&str]) -> String {
    lines.iter().map(|line| format!("$ qd {line}\n{}\n", env.run_qd_expect_error(line))).collect()
}

#[test]
fn unknown_names_are_rejected() {
    let env = TestEnvironment::new("", "true");
    env.write_workflow("broken", "start = 'a'\n[states.a]\non.go = 'b'\n");
    assert_snapshot!(collect_errors(
        &env,
        &[
            "add Work --project wbe",
            "add Work --harness scirpt",
            "add Work --harness claude",
            "add Work --workflow locl",
            "add Work --workflow broken",
            "add Work --after ghost",
            "add Work --input size=3",
            "add ' '",
            "project rm ghost",
            "project add . --delivery ghost",
            "project add . --target ghost",
            "report done",
        ]
    ));
    for command in [
        "show", "tail", "diff", "path", "wait", "approve", "hold", "cancel", "clean", "log", "replay",
        "follow",
    ] {
        assert_contains(&env.run_qd_expect_error(&format!("{command} ghost")), "there is no task `ghost`");
    }
    assert!(env.list_events("").is_empty());
    assert!(!env.home.join("worktrees").exists());
    assert!(!env.home.join("repos").exists());
}

#[test]
fn task_id_with_path_separator_is_usage_error() {
    let env = TestEnvironment::new("", "true");
    assert_eq!(env.try_run_qd("add Work --id ../escape").code, Some(2));
}

#[test]
fn invalid_project_directories_are_rejected() {
    let env = TestEnvironment::without_project();
    env.run_shell(
        "mkdir ../plain; git init -q ../empty; git clone -q . ../anonymous; git checkout -q --detach",
    );
    let errors = collect_errors(
        &env,
        &[
            "project add ../absent",
            "project add ../empty",
            "project add ../anonymous",
            "project add .",
            "add Work",
        ],
    );
    assert_snapshot!(errors);
    assert_contains(&env.run_qd_expect_error("project add ../plain"), "is not in a git working tree");
    assert!(!env.home.join("config/config.toml").exists());
}

#[test]
fn run_without_harness_adds_no_project() {
    let env = TestEnvironment::without_project();
    assert_contains(&env.run_qd_expect_error("run Work"), "npm install -g @anthropic-ai/claude-code");
    assert_eq!(env.run_qd_json("project ls"), serde_json::json!([]));
    assert_eq!(env.list_events("").len(), 0);
}

#[test]
fn invalid_config_does_not_stop_running_tasks() {
    let env = TestEnvironment::new("check = 'mark checked'", "await go; touch file");
    env.add_task("t");
    env.configure("max-wokers = 2", "");
    let invalid_config = read_file(&env.home.join("config/config.toml"));
    assert_snapshot!(collect_errors(&env, &["add More"]));
    assert_contains(&env.try_run_qd("ls").stderr, "did you mean `max-workers`?");
    assert_contains(&env.run_qd_expect_error("project add ."), "max-wokers");
    assert_eq!(read_file(&env.home.join("config/config.toml")), invalid_config);
    env.kill_daemon();
    env.release_barrier("go");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("checked").len(), 1);
}

#[test]
fn unsafe_settings_are_rejected() {
    let env = TestEnvironment::without_project();
    let errors = ["copy = ['../secrets']", "branch = 'work'", "check = ''", "check = 3", "timeout = 'long'"]
        .map(|setting| {
            env.configure("", setting);
            env.run_qd_expect_error("project ls")
        });
    assert_snapshot!(errors.join("\n"));
}

#[test]
fn config_may_have_bom_and_crlf() {
    let env = TestEnvironment::new("check = '''\ntrue\ntest -f file\n'''", "touch file");
    let path = env.home.join("config/config.toml");
    write_file(&path, &format!("\u{feff}{}", read_file(&path).replace('\n', "\r\n")));
    env.run_qd("project add .");
    env.add_task("t");
    env.approve_and_merge("t");
}

#[test]
fn config_must_be_utf8() {
    let env = TestEnvironment::new("", "true");
    std::fs::write(env.home.join("config/config.toml"), b"# caf\xe9\n").unwrap();
    assert_contains(&env.run_qd_expect_error("project ls"), "save it as UTF-8");
}

#[test]
fn oversized_config_is_rejected() {
    let env = TestEnvironment::without_project();
    write_file(&env.home.join("config/config.toml"), &"#\n".repeat(1 << 20));
    assert_contains(&env.run_qd_expect_error("project ls"), "larger than 1024 KiB");
}

#[test]
fn corrupt_log_is_reported_and_unchanged() {
    let env = TestEnvironment::without_project();
    let junk = "This is no database, though it is long enough to be taken for one.".repeat(9);
    write_file(&env.home.join("state/log.db"), &junk);
    assert_contains(&env.run_qd_expect_error("ls"), "state/log.db: the log file is corrupt");
    assert_eq!(read_file(&env.home.join("state/log.db")), junk);
}
