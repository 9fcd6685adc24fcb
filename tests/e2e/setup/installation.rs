//! Completions, man pages, the service, and the tools that `qd doctor` looks for.

use crate::common::{
    TestEnvironment, assert_contains, assert_not_contains, read_file, run_with_input, tools, wait_until,
    write_file,
};

#[test]
fn bash_completes_commands_and_options() {
    let env = TestEnvironment::without_project();
    let script = r#"; COMP_WORDS=(qd appr); COMP_CWORD=1; _qd qd appr qd; echo $COMPREPLY; COMP_WORDS=(qd add --ho); COMP_CWORD=2; _qd qd --ho add; echo ${COMPREPLY[*]}"#;
    let output =
        run_with_input(env.build_command("bash"), &(env.run_qd("completions bash") + "\ntrue" + script));
    assert_eq!(output.stdout, "approve\n--host --home\n");
    assert!(!env.home.exists());
}

#[test]
fn completions_omit_hidden_commands() {
    let env = TestEnvironment::without_project();
    for shell in ["zsh", "fish"] {
        assert_not_contains(&env.run_qd(&format!("completions {shell}")), "confine");
    }
    assert!(!env.home.exists());
}

#[test]
fn every_command_has_a_man_page() {
    let env = TestEnvironment::without_project();
    env.run_qd("man ../man1");
    assert_contains(&read_file(&env.root.join("man1/qd.1")), "approve");
    assert_contains(&read_file(&env.root.join("man1/qd-host-check.1")), "Check only this host");
    assert!(!env.root.join("man1/qd-keeper.1").exists());
}

#[test]
fn systemd_service_is_installed_and_removed() {
    let mut env = TestEnvironment::without_project();
    env.home = env.root.join("100% \"odd\" $HOME");
    for name in ["systemctl", "loginctl"] {
        env.write_script(&format!("bin/{name}"), "mark calls \"${0##*/} $*\"");
    }
    let installed = env.run_qd_json("service install");
    let path = std::path::Path::new(installed["path"].as_str().unwrap());
    let name = installed["name"].as_str().unwrap();
    assert_eq!(path, env.root.join(format!("user/.config/systemd/user/{name}.service")));
    for line in [r#"/100%% \"odd\" $$HOME" "serve""#, "KillMode=process", "WantedBy=default.target"] {
        assert_contains(&read_file(path), line);
    }
    let enable_command = format!("systemctl --user enable --now {name}.service");
    assert_eq!(
        env.read_markers("calls"),
        ["systemctl --user daemon-reload", &enable_command, "loginctl enable-linger"]
    );
    write_file(path, &(read_file(path) + "Environment=KEY=mine"));
    assert_contains(&env.run_qd_expect_error("service install"), "exists and differs");
    assert_contains(&read_file(path), "KEY=mine");
    env.run_qd("service uninstall");
    assert!(!path.exists());
    assert_eq!(env.read_markers("calls")[3], enable_command.replace("enable", "disable"));

    env.write_script("bin/systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    assert_contains(&env.run_qd_expect_error("service install"), "Failed to connect to bus");
    assert!(!path.exists());
}

#[test]
fn launchd_service_starts_daemon() {
    let mut env = TestEnvironment::without_project();
    env.home = env.root.join("<a> & b");
    env.write_script("bin/launchctl", "true");
    let installed = env.run_qd_json("service install --manager launchd");
    let mut python = env.build_command(tools::find_python());
    python.args(["-c", "import os, plistlib, sys; a = plistlib.load(open(sys.argv[1], 'rb'))['ProgramArguments']; os.execv(a[0], a)"]);
    let mut daemon = python.arg(installed["path"].as_str().unwrap()).env_remove("QD_HOME").spawn().unwrap();
    wait_until("the daemon", || env.run_qd_json("status")["pid"] == daemon.id());
    env.run_qd("down");
    assert!(daemon.wait().unwrap().success());
}

#[test]
fn doctor_suggests_install_command_for_missing_tools() {
    let env = TestEnvironment::without_project();
    env.configure("[hosts.a]\nssh = 'a'\n[hosts.b]\nnomad = 'http://127.0.0.1:1'", "delivery = 'pr'");
    env.run_shell("git config filter.lfs.clean 'git-lfs clean'; echo '*.bin filter=lfs' > .gitattributes; rm ../bin/bwrap");
    let output = env.try_run_qd("doctor");
    assert_eq!(output.code, Some(1));
    for expected in [
        "apt install bubblewrap",
        "apt install gh",
        "apt install git-lfs",
        "apt install openssh-client",
        "hashicorp/tap/nomad",
        "npm install -g",
    ] {
        assert_contains(&output.stdout, expected);
    }
}
