//! Signals, guards and waiting.

use std::assert_matches;

use qd_core::command::Request;
use qd_core::decision::Decision;
use qd_core::error::CommandError;
use qd_core::limits;
use qd_core::task::Status;
use serde_json::{Value, json};

use crate::scenario::Scenario;

const SIGNAL_WORKFLOW: &str = "
    start = 'first'
    on.abort = 'aborted'
    states.first = { timeout = '1h', on = { one = 'second', timeout = 'aborted' } }
    states.second.on.two = [{ to = 'large', if = 'last.data.n > 9' }, { to = 'small', if = 'last.data.n > 0' }]
    states.large.end = 'done'
    states.small.end = 'done'
    states.aborted.end = 'failed'";

#[test]
fn early_signals_are_buffered_and_handled_oldest_first() {
    let mut scenario = Scenario::new(SIGNAL_WORKFLOW);
    for n in [0, 5, 50] {
        scenario.send_signal("two", json!({ "n": n })).unwrap();
    }
    assert_eq!(scenario.state(), "first");
    assert_eq!(scenario.task.status(), Status::Waiting);
    scenario.send_signal("one", Value::Null).unwrap();
    assert_eq!(scenario.state(), "small");
}

#[test]
fn first_true_guard_selects_route() {
    let mut scenario = Scenario::new(SIGNAL_WORKFLOW);
    scenario.send_signal("one", Value::Null).unwrap();
    scenario.send_signal("two", json!({ "n": 50 })).unwrap();
    assert_eq!(scenario.state(), "large");
}

#[test]
fn shared_transition_applies_in_every_non_terminal_state() {
    let mut scenario = Scenario::new(SIGNAL_WORKFLOW);
    scenario.send_signal("abort", Value::Null).unwrap();
    assert_eq!(scenario.task.status(), Status::Failed);
    assert_eq!(scenario.send_signal("abort", Value::Null), Err(CommandError::Ended(Status::Failed)));
}

#[test]
fn wait_timeout_excludes_time_held() {
    let mut scenario = Scenario::new(SIGNAL_WORKFLOW);
    scenario.advance_minutes(40);
    scenario.send_as_captain(Request::Hold).unwrap();
    scenario.advance_minutes(600);
    scenario.send_as_captain(Request::Release { capture_worktree: false }).unwrap();
    scenario.advance_minutes(19);
    assert_eq!(scenario.state(), "first");
    scenario.advance_minutes(1);
    assert_eq!(scenario.state(), "aborted");
}

#[test]
fn held_task_buffers_signals_until_released() {
    let mut scenario = Scenario::new(SIGNAL_WORKFLOW);
    scenario.send_as_captain(Request::Hold).unwrap();
    scenario.send_signal("one", Value::Null).unwrap();
    assert_eq!(scenario.state(), "first");
    scenario.send_as_captain(Request::Release { capture_worktree: false }).unwrap();
    assert_eq!(scenario.state(), "second");
}

#[test]
fn full_signal_buffer_still_accepts_awaited_signal() {
    let mut scenario = Scenario::new(SIGNAL_WORKFLOW);
    for _ in 0..limits::MAX_BUFFERED_SIGNALS {
        scenario.send_signal("noise", Value::Null).unwrap();
    }
    assert_eq!(scenario.send_signal("noise", Value::Null), Err(CommandError::TooManySignals));
    scenario.send_signal("one", Value::Null).unwrap();
    assert_eq!(scenario.state(), "second");
}

#[test]
fn rejects_data_exceeding_max_depth() {
    let deep = (0..=limits::MAX_DATA_DEPTH).fold(Value::Null, |inner, _| json!([inner]));
    assert_eq!(Scenario::new(SIGNAL_WORKFLOW).send_signal("one", deep), Err(CommandError::DataTooLarge));
}

#[test]
fn guard_error_raises_fault_and_valid_signal_is_still_handled() {
    let mut scenario = Scenario::new(
        "start = 'a'\nstates.a.on.go = { to = 'b', if = 'last.data.n + 1 > 1' }\nstates.b.end = 'done'",
    );
    scenario.send_signal("go", json!({ "n": "one" })).unwrap();
    assert_matches!(scenario.decision(), Some(Decision::Fault(_)));
    scenario.send_signal("go", json!({ "n": 1 })).unwrap();
    assert_eq!(scenario.state(), "b");
}
