//! Queues and dependencies.

use std::sync::Arc;

use qd_core::command::{InternalCommand, Request};
use qd_core::decision::Decision;
use qd_core::names::Seq;
use qd_core::run::result::TurnStatus;
use qd_core::scheduler::Scheduler;
use qd_core::task::Status;
use qd_core::workflow::TerminalStatus;

use crate::scenario::{LOCAL_WORKFLOW, Scenario};

fn find_next_admitted(scenarios: &[&Scenario], max_workers: usize) -> Option<String> {
    let mut scheduler = Scheduler::default();
    for scenario in scenarios {
        scheduler.update(&Arc::new(scenario.task.clone()));
    }
    scheduler.find_task_to_admit(|| max_workers).map(ToString::to_string)
}

#[test]
fn returning_task_is_admitted_before_new_tasks_in_creation_order() {
    let first = Scenario::create("z", Seq(0), LOCAL_WORKFLOW, &[]);
    let second = Scenario::create("a", Seq(10), LOCAL_WORKFLOW, &[]);
    assert_eq!(find_next_admitted(&[&second, &first], 1).as_deref(), Some("z"));

    let mut returning = Scenario::in_agent_step(LOCAL_WORKFLOW);
    assert_eq!(find_next_admitted(&[&first, &returning], 1), None);
    returning.finish_turn_without_changes(None);
    assert_eq!(find_next_admitted(&[&first, &returning], 1).as_deref(), Some("z"));
    returning.has_capacity = false;
    returning.answer_decision("Go on");
    assert_eq!(find_next_admitted(&[&first, &returning], 1).as_deref(), Some("t"));
}

#[test]
fn cancelled_task_holds_resource_until_run_ends() {
    let waiting = Scenario::create("w", Seq(90), LOCAL_WORKFLOW, &[]);
    let mut cancelled = Scenario::in_agent_step(LOCAL_WORKFLOW);
    cancelled.send_as_captain(Request::Cancel).unwrap();
    assert_eq!(find_next_admitted(&[&waiting, &cancelled], 1), None);
    cancelled.finish_turn(TurnStatus::Stopped, None);
    assert_eq!(find_next_admitted(&[&waiting, &cancelled], 1).as_deref(), Some("w"));
}

#[test]
fn failed_dependency_raises_decision() {
    let mut scenario = Scenario::create("t", Seq(0), LOCAL_WORKFLOW, &["a", "b"]);
    let ended = |id: &str, status| InternalCommand::DependencyEnded { task: id.parse().unwrap(), status };
    scenario.send_internal(ended("a", TerminalStatus::Failed));
    assert_eq!(
        scenario.decision(),
        Some(Decision::Dependency { task: "a".parse().unwrap(), status: TerminalStatus::Failed })
    );
    scenario.answer_decision("proceed");
    assert_eq!(scenario.task.status(), Status::Queued);
    assert_eq!(scenario.job(), None);
    scenario.send_internal(ended("b", TerminalStatus::Done));
    assert_eq!(scenario.task.status(), Status::Running);
}
