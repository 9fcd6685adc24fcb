//! `qd --home ssh://HOST`, through a real `sshd`.

use std::io::{BufRead, BufReader};

use nix::sys::signal::Signal;

use crate::common::processes::send_signal;
use crate::common::sshd::Sshd;
use crate::common::{TestEnvironment, assert_contains, run_with_input, wait_until};

fn create_client_and_server() -> (TestEnvironment, TestEnvironment, Sshd) {
    let mut local = TestEnvironment::without_project();
    let remote = TestEnvironment::new("", "await go; echo hi > $QD_TASK");
    let sshd = Sshd::start(&local, &remote, "box");
    local.set_variable("QD_HOME", &format!("ssh://box{}", remote.home.display()));
    (local, remote, sshd)
}

#[test]
fn remote_home_receives_arguments_verbatim() {
    let (local, remote, _sshd) = create_client_and_server();
    let brief = "It's $(touch pwned) `touch pwned` \"é\" \\ --home\nand more";
    local.run_qd(&format!("add --id t -- {}", shlex::try_quote(brief).unwrap()));
    assert_eq!(run_with_input(local.build_qd_command("add - --id u"), "From stdin").code, Some(0));
    assert_eq!(remote.run_qd_json("show t")["brief"], brief);
    assert_eq!(remote.run_qd_json("show u")["brief"], "From stdin");
    assert!(!remote.root.join("user/pwned").exists());
    assert!(!local.home.exists());

    // No connection is open while the worker runs.
    remote.release_barrier("go");
    remote.wait_for_decision("t", "merge");
    local.approve_and_merge("t");
    assert_eq!(remote.run_shell("cat t"), "hi");
    assert_contains(&local.run_qd_expect_error("show ghost"), "there is no task `ghost`");
    assert_contains(&local.run_qd("--home ssh://box/~/other status --json"), "/user/other");
    assert_contains(&local.run_qd_expect_error("--home ssh://-oProxyCommand=x ls"), "is not of the form");
}

#[test]
fn forwarded_board_and_notifications_survive_disconnect() {
    let (local, remote, sshd) = create_client_and_server();
    for program in ["notify-send", "osascript"] {
        local.write_script(&format!("bin/{program}"), r#"shift $(($# - 2)); mark desktop "$1""#);
    }
    let mut board = local.build_qd_command("board").spawn().unwrap();
    let mut lines = BufReader::new(board.stdout.take().unwrap()).lines();
    let link = lines.next().unwrap().unwrap();
    let (origin, code) = link.split_once("/#enter=").unwrap();
    assert_ne!(remote.run_qd_json("status")["url"], origin);
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    agent.post(format!("{origin}/board/enter")).send(format!(r#"{{"code":"{code}"}}"#)).unwrap();

    remote.release_barrier("go");
    remote.add_task("t");
    local.wait_for_marker("desktop");
    sshd.drop_connections();
    remote.approve_and_merge("t");
    wait_until("the second notification", || local.read_markers("desktop") == ["t needs you", "t is merged"]);
    agent.get(origin).call().unwrap();

    send_signal(&board.id().to_string(), Signal::SIGTERM);
    assert!(board.wait().unwrap().success());
    wait_until("the port to close", || agent.get(origin).call().is_err());
}
