//! Desktop notifications and the notification command.

use crate::common::{TestEnvironment, assert_contains, wait_until};

#[test]
fn desktop_is_notified_of_decisions_merges_and_failures() {
    let env = TestEnvironment::new("", "touch file");
    for program in ["notify-send", "osascript"] {
        env.write_script(&format!("bin/{program}"), r#"shift $(($# - 2)); mark desktop "$1""#);
    }
    env.write_workflow("doomed", "start = 'a'\nstates.a.end = 'failed'");
    env.add_task("t");
    env.wait_for_marker("desktop");
    env.approve_and_merge("t");
    env.run_qd("add Doomed --id u --workflow doomed");
    wait_until("three notifications", || env.read_markers("desktop").len() == 3);
    assert_eq!(env.read_markers("desktop"), ["t needs you", "t is merged", "u has failed"]);
}

#[test]
fn notification_command_is_not_repeated_after_restart() {
    let env = TestEnvironment::new("", "touch file");
    env.configure(r#"notify.command = 'mark sent "$QD_TOPIC $QD_TASK $(head -n 2 | tr "\n" " ")"'"#, "");
    env.run_qd("add '$(touch pwned)' --id t");
    assert_eq!(env.wait_for_marker("sent"), "decisions t t needs you $(touch pwned) ");
    wait_until("the notification cursor", || env.home.join("state/notified").exists());
    env.kill_daemon();
    env.configure("notify.command = 'echo no route >&2; exit 7'", "");
    env.approve_and_merge("t");
    wait_until("the note", || env.count_events("", "noted") == 1);
    assert_contains(&env.run_qd("notes"), "no route");
    assert_eq!(env.read_markers("sent").len(), 1);
}

#[test]
fn quiet_hours_batch_notifications_into_one_digest() {
    let mut env = TestEnvironment::new("", "touch file");
    env.set_variable("TZ", "UTC");
    let hour = qd_system::clock::now().as_second() / 3600;
    let notify = r#"notify.command = 'mark sent "$(tr "\n" ";")"'"#;
    env.configure(
        &format!("{notify}\nnotify.quiet = '{:02}:00-{:02}:00'", (hour + 23) % 24, (hour + 2) % 24),
        "",
    );
    env.add_task("t");
    env.approve_and_merge("t");
    env.run_qd("down");
    assert!(env.read_markers("sent").is_empty());
    env.configure(notify, "");
    env.run_qd("up");
    assert_contains(&env.wait_for_marker("sent"), "t is merged");
}
