//! Command steps, and leaving a state during a run.

use std::assert_matches;

use qd_core::decision::Decision;
use qd_core::run::job::{Job, WorktreeJob};
use qd_core::run::result::{Abort, CommandStatus, RunResult, WorktreeResult};
use qd_core::task::{CancelReason, Status};
use serde_json::Value;

use crate::scenario::{Scenario, commit};

fn create_pipeline_scenario(options: &str) -> Scenario {
    Scenario::new(&format!(
        "start = 'build'
         states.build = {{ command = 'make', {options} on = {{ ok = 'built', skip = 'deploy' }} }}
         states.deploy = {{ command = 'deploy', on.ok = 'built' }}
         states.built.end = 'done'"
    ))
}

fn command_result(status: CommandStatus) -> RunResult {
    RunResult::Worktree(WorktreeResult::CommandEnded { status, output: String::new(), data: Value::Null })
}

#[test]
fn superseded_run_ends_before_next_starts_and_its_result_is_ignored() {
    let mut scenario = create_pipeline_scenario("");
    let first = scenario.task.run.clone().unwrap().id;
    scenario.send_signal("skip", Value::Null).unwrap();
    let run = scenario.task.run.clone().unwrap();
    assert_eq!(scenario.state(), "deploy");
    assert_eq!(run.id, first);
    assert_eq!(run.cancel_reason, Some(CancelReason::Superseded));
    scenario.finish_run(command_result(CommandStatus::Ok));
    assert_eq!(scenario.state(), "deploy");
    assert_eq!(scenario.task.run.clone().unwrap().id, first.next());
}

#[test]
fn unhandled_outcome_blocks_task() {
    let mut scenario = create_pipeline_scenario("");
    scenario.finish_run(command_result(CommandStatus::Failed));
    assert_matches!(scenario.decision(), Some(Decision::Unhandled { .. }));
    scenario.answer_decision("give-up");
    assert_eq!(scenario.task.status(), Status::Failed);
}

#[test]
fn lost_command_reruns_only_if_repeatable() {
    let mut scenario = create_pipeline_scenario("repeatable = true,");
    scenario.finish_run(RunResult::Aborted(Abort::Lost {}));
    assert_eq!(scenario.job(), Some(Job::Worktree(WorktreeJob::Command)));

    let mut scenario = create_pipeline_scenario("");
    scenario.finish_run(RunResult::Aborted(Abort::Lost {}));
    assert_eq!(scenario.decision(), Some(Decision::UnknownOutcome {}));
    assert_eq!(scenario.job(), None);
    scenario.answer_decision("done");
    assert_eq!(scenario.state(), "built");
}

#[test]
fn transition_loop_without_run_or_wait_raises_fault() {
    let mut scenario = Scenario::new(
        "start = 'a'\nstates.a = { action = 'land', on.no-changes = 'a', on.ok = 'b' }\nstates.b.end = 'done'",
    );
    scenario.finish_run(RunResult::Worktree(WorktreeResult::Prepared {
        commit: commit("ba5e"),
        inherited: None,
        warnings: Vec::new(),
    }));
    assert_matches!(scenario.decision(), Some(Decision::Fault(_)));
}
