//! The captain's latest input takes precedence, and no input is lost.

use qd_core::event::Input;
use std::assert_matches;

use qd_core::command::{InternalCommand, Request};
use qd_core::decision::Decision;
use qd_core::error::CommandError;
use qd_core::event::RerunReason;
use qd_core::run::job::{GitJob, Job};
use qd_core::run::result::{Abort, CommandStatus, Fault, GitResult, ReportStatus, RunResult, TaskResult};
use qd_core::task::Outage;
use qd_core::text::{Origin, Text};

use crate::scenario::{LOCAL_WORKFLOW, Scenario, commit, create_report};

/// Creates a task whose commit is approved and whose landing has raised a fault.
fn create_approved_scenario_with_fault() -> Scenario {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    scenario.finish_run(RunResult::Aborted(Abort::Failed(Fault::new("Your checkout is in the way.", ""))));
    scenario
}

fn run_turn_without_changes(mut scenario: Scenario) -> (Option<Decision>, Option<Job>) {
    scenario.finish_turn_without_changes(Some(create_report(ReportStatus::Done, "It is fine as it is")));
    scenario.finish_check(CommandStatus::Ok);
    (scenario.decision(), scenario.job())
}

#[test]
fn revision_invalidates_approval_without_new_commit() {
    let mut scenario = create_approved_scenario_with_fault();
    scenario.send_as_captain(Request::Revise { text: "Not like this".into() }).unwrap();
    assert_eq!(run_turn_without_changes(scenario), (Some(Decision::Merge { commit: commit("a1") }), None));
}

#[test]
fn free_text_answer_invalidates_approval_but_choice_does_not() {
    let text = || "Do not merge this yet".to_owned();
    for request in [Request::Steer { text: text() }, Request::Answer { text: text(), decision_seq: None }] {
        let mut scenario = Scenario::with_passed_check("a1");
        scenario.approve_merge();
        scenario
            .finish_run(RunResult::Git(GitResult::Conflicted { onto: commit("c3"), output: String::new() }));
        scenario.finish_turn_without_changes(Some(create_report(ReportStatus::Blocked, "Which side?")));
        scenario.send_as_captain(request).unwrap();
        assert_eq!(
            run_turn_without_changes(scenario),
            (Some(Decision::Merge { commit: commit("a1") }), None)
        );
    }
    let mut scenario = create_approved_scenario_with_fault();
    scenario.answer_decision("retry");
    assert_eq!(scenario.job(), Some(Job::Git(GitJob::Rebase { commit: commit("a1") })));
}

#[test]
fn revision_text_is_not_parsed_as_host_name() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.commit_as_worker("a1");
    scenario.apply_input(Input::HostAssigned { host: "box".parse().unwrap() });
    let outage =
        Outage { reason: "Away".into(), is_overdue: true, is_queued: false, alternatives: Vec::new() };
    scenario.send_internal(InternalCommand::ReachabilityChanged {
        run: scenario.task.last_run,
        outage: Some(outage),
    });
    let revised = scenario.send_as_captain(Request::Revise { text: "simplify".into() });
    assert_matches!(revised, Err(CommandError::UnknownChoice { .. }));
}

#[test]
fn answer_to_held_task_reaches_relaunched_worker() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.finish_turn_without_changes(Some(create_report(ReportStatus::Blocked, "Which colour?")));
    scenario.send_as_captain(Request::Hold).unwrap();
    scenario.answer_decision("Blue");
    scenario.send_as_captain(Request::Relaunch { note: None }).unwrap();
    assert_eq!(
        scenario.task.step_state.rerun_reason(),
        Some(&RerunReason::Answer { text: Text::new(Origin::Captain, "Blue") })
    );
}

#[test]
fn children_detached_by_retry_count_against_budget() {
    let mut scenario = Scenario::new(
        "start = 'a'
         states.a = { children = 'test', timeout = '1m', on.ok = 'b' }
         states.b.end = 'done'",
    );
    scenario.finish_run(RunResult::Task(TaskResult::ChildSpawned { child: "t-1".parse().unwrap() }));
    scenario.advance_minutes(2);
    scenario.answer_decision("retry");
    assert_eq!(scenario.task.children.detached(), ["t-1".parse().unwrap()]);
}
