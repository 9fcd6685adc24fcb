//! `qd demo`, `qd run` and `qd project`.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::common::processes::send_signal;
use crate::common::{TestEnvironment, assert_contains, read_file, run_with_input, write_file};

/// Creates an environment with a harness but no project.
fn create_env_with_harness(worker: &str) -> TestEnvironment {
    let env = TestEnvironment::without_project();
    env.write_script("bin/worker", worker);
    write_file(
        &env.home.join("config/config.toml"),
        "# My crew\n[harnesses.script]\ncommand = ['worker'] # For now\n",
    );
    env
}

#[test]
fn demo_needs_only_git() {
    let mut env = TestEnvironment::without_project();
    env.run_shell(
        "git config --global commit.gpgSign true; mkdir ../only; ln -s \"$(command -v git)\" ../only/git",
    );
    let mut demo = env.build_qd_command("demo");
    demo.env("PATH", env.root.join("only"));
    let output = run_with_input(demo, "");
    assert_eq!(output.code, Some(0), "{output:?}");
    for expected in ["✗ the check failed", "✓ the check passed", "✓ merged"] {
        assert_contains(&output.stdout, expected);
    }
    assert!(!env.home.exists());
    env.home = output.stdout.split("qd --home ").nth(1).unwrap().split(' ').next().unwrap().into();
    assert_eq!(env.count_events("", "merged"), 2);
    env.run_qd("verify");
}

#[test]
fn run_detects_check_and_asks_before_merge() {
    let env = create_env_with_harness("echo hi > hello.txt");
    env.write_script("bin/make", "echo made $1");
    env.run_shell("echo 'test:' > Makefile; mkdir sub; touch sub/keep; git add .; git commit -qm Make");
    let mut command = env.build_qd_command("run 'Say hello'");
    command.current_dir(env.repo.join("sub"));
    let output = run_with_input(command, "d\ny\n");
    assert_eq!(output.code, Some(0), "{output:?}");
    for expected in ["check  make test", "1 file changed, +1 -0", "Merge into main?", "+hi", "✓ merged"] {
        assert_contains(&output.stdout, expected);
    }
    assert_eq!(env.run_shell("cat hello.txt"), "hi");
    assert_contains(&env.run_qd("log --json"), "made test");
}

#[test]
fn run_without_stdin_leaves_task_waiting() {
    let env = create_env_with_harness("touch file");
    assert_contains(&env.run_qd("run Work --id t"), "qd approve t");
    assert_eq!(env.count_events("t", "merged"), 0);
}

#[test]
fn ctrl_c_leaves_task_running() {
    let env = create_env_with_harness("mark started; await go; touch file");
    env.add_project("");
    let mut child = env.build_qd_command("run Work --id t").spawn().unwrap();
    let mut lines =
        std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap())).map(Result::unwrap);
    assert!(lines.any(|line| line.contains("the worker started")));
    send_signal(&child.id().to_string(), Signal::SIGINT);
    assert_contains(&lines.collect::<String>(), "qd follow t");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    env.release_barrier("go");
    assert_contains(&run_with_input(env.build_qd_command("follow t"), "y\n").stdout, "✓ merged");
    assert_eq!(env.read_markers("started").len(), 1);
}

#[test]
fn project_commands_preserve_config_comments() {
    let env = create_env_with_harness("true");
    let path = env.home.join("config/config.toml");
    let before = read_file(&path);
    env.run_qd("project add . --check 'make test'");
    env.run_qd("project add . --auto-merge --delivery branch");
    let project = &env.run_qd_json("project ls")[0];
    assert_eq!(project["name"], "web");
    assert_eq!(project["check"], "make test");
    assert_eq!(project["delivery"], "branch");
    assert_eq!(project["target"], "main");
    assert!(read_file(&path).starts_with(&before));
    assert_contains(&read_file(&path), "auto-merge = true");
    env.run_qd("project rm web");
    assert_eq!(read_file(&path), before);
}

#[test]
fn new_home_is_private() {
    let env = TestEnvironment::without_project();
    env.run_qd("project add .");
    assert_eq!(env.home.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn new_config_starts_with_comment() {
    let env = TestEnvironment::without_project();
    env.run_qd("project add .");
    assert!(read_file(&env.home.join("config/config.toml")).starts_with("# Quarterdeck's settings."));
}

#[test]
fn home_path_may_exceed_socket_path_limit() {
    let mut env = TestEnvironment::new("", "touch file; qd report done");
    env.home = env.root.join("long-".repeat(40));
    env.configure("", "");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.count_events("t", "reported"), 1);
}
