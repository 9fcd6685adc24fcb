//! Authorization of requests, and the separation of approvals, answers and signals.

use std::assert_matches;

use qd_core::command::{Command, Request};
use qd_core::error::CommandError;
use qd_core::principal::Principal;
use serde_json::Value;

use crate::scenario::{LOCAL_WORKFLOW, Scenario, commit};

#[test]
fn only_captain_can_approve_or_discard() {
    for actor in
        [Principal::Mate, Principal::Worker, Principal::Engine, Principal::Watch("w".parse().unwrap())]
    {
        let mut scenario = Scenario::with_passed_check("a1");
        let forbidden = Err(CommandError::Forbidden(actor.clone()));
        assert_eq!(
            scenario.send(Command::Request(actor.clone(), Request::Approve { commit: None })),
            forbidden
        );
        scenario.send_as_captain(Request::Cancel).unwrap();
        assert_eq!(scenario.send(Command::Request(actor, Request::Clean { discard: true })), forbidden);
    }
}

#[test]
fn approval_requires_open_decision_and_matching_commit() {
    let mut unchecked = Scenario::in_agent_step(LOCAL_WORKFLOW);
    assert_matches!(
        unchecked.send_as_captain(Request::Approve { commit: None }),
        Err(CommandError::NothingToApprove(_))
    );

    let mut scenario = Scenario::with_passed_check("a1b2");
    for other in ["b2c3", "", "a"] {
        let expected_error = CommandError::CommitMismatch { open: commit("a1b2"), given: other.into() };
        assert_eq!(
            scenario.send_as_captain(Request::Approve { commit: Some(other.into()) }),
            Err(expected_error)
        );
    }
    assert_eq!(scenario.send_as_captain(Request::Approve { commit: Some("A1B2".into()) }), Ok(()));
}

#[test]
fn answer_or_signal_cannot_approve_merge() {
    let mut scenario = Scenario::with_passed_check("a1");
    assert_eq!(
        scenario.send_as_captain(Request::Answer { text: "yes".into(), decision_seq: None }),
        Err(CommandError::AnswerToMerge)
    );
    for name in ["ok", "done", "checks-passed", "pr-merged", "retry"] {
        assert_matches!(
            scenario.send_signal(name, Value::Null),
            Err(CommandError::ReservedSignal(_)),
            "{name}"
        );
    }
    scenario.send_signal("approved", Value::Null).unwrap();
    assert_eq!(scenario.state(), "landing");
    assert_eq!(scenario.job(), None);
    assert_eq!(scenario.task.git_state.approved().cloned(), None);
}

#[test]
fn signal_does_not_answer_question_with_same_choice_name() {
    let mut scenario = Scenario::new(
        "start = 'a'
         states.a = { ask = 'Go?', on.go = 'b' }
         states.b = { on.go = 'c' }
         states.c = { end = 'done' }",
    );
    scenario.send_signal("go", Value::Null).unwrap();
    assert_eq!(scenario.state(), "a");
    assert_matches!(
        scenario.send_as_captain(Request::Answer { text: "maybe".into(), decision_seq: None }),
        Err(CommandError::UnknownChoice { .. })
    );
    scenario.answer_decision("go");
    assert_eq!(scenario.state(), "c");
}
