//! Converts the result of a run into a transition. Each function returns `None` if the step continues.

use super::runs::rerun_or_raise_fault;
use super::transitions::{complete_step, resolve_with_retry};
use super::{agent, forge, raise_fault};
use crate::cause::{Cause, WorkflowEvent};
use crate::decision::Decision;
use crate::event::{RerunReason, Transition};
use crate::forge::MergeReadiness;
use crate::names::EventName;
use crate::run::job::{ForgeJob, Job, WorktreeJob};
use crate::run::result::{
    Abort, CommandStatus, DelegationResult, Fault, ForgeResult, GitResult, HostResult, RoutingResult,
    RunResult, TaskResult, WorktreeResult,
};
use crate::task::Task;
use crate::text::{Origin, Text};
use crate::workflow::{Action, State, Step, Workflow, outcome};

pub(super) fn handle_run_result(
    task: &Task,
    workflow: &Workflow,
    job: &Job,
    result: &RunResult,
) -> Option<Transition> {
    match result {
        RunResult::Worktree(result) => handle_worktree_result(task, workflow, result),
        RunResult::Git(result) => handle_git_result(task, workflow, job, result),
        RunResult::Forge(result) => handle_forge_result(task, workflow, result),
        RunResult::Routing(result) => handle_routing_result(task, result),
        RunResult::Task(TaskResult::ReportWritten { .. }) => Some(complete_ok(task, workflow)),
        RunResult::Aborted(Abort::Failed(fault)) => Some(raise_fault(fault.clone())),
        RunResult::Aborted(Abort::Lost {}) => handle_lost_run(task, workflow, job),
        // The step selects its next job from the updated task.
        RunResult::Task(TaskResult::ChildSpawned { .. })
        | RunResult::Host(HostResult::Leased(_) | HostResult::HostConnected(_))
        | RunResult::Delegation(DelegationResult::RemoteStatusChanged(_))
        | RunResult::Aborted(Abort::Stopped {})
        | RunResult::Deferred(_) => None,
    }
}

fn handle_worktree_result(task: &Task, workflow: &Workflow, result: &WorktreeResult) -> Option<Transition> {
    match result {
        WorktreeResult::CommandEnded { status, output, data } => {
            let name = EventName::builtin(match status {
                CommandStatus::Ok => outcome::OK,
                CommandStatus::Failed => outcome::FAILED,
                CommandStatus::TimedOut => outcome::TIMEOUT,
            });
            let event =
                WorkflowEvent { name, output: Text::new(Origin::Command, output), data: data.clone() };
            Some(resolve_with_retry(task, workflow, Cause::Outcome, event))
        }
        WorktreeResult::Checked { status, output, .. } => {
            let name = get_check_outcome(&workflow.states[&task.state], *status)?;
            Some(complete_step(task, workflow, name, Origin::Check, output))
        }
        WorktreeResult::CommitRejected { reason } => agent::handle_rejected_commit(task, workflow, reason),
        WorktreeResult::PrePushHookFinished {
            status: CommandStatus::Failed | CommandStatus::TimedOut,
            output,
            ..
        } => Some(complete_step(task, workflow, outcome::CHECKS_FAILED, Origin::Git, output)),
        // The agent step evaluates a turn after its changes have been captured.
        WorktreeResult::TurnEnded(_) | WorktreeResult::Unchanged { .. } => None,
        // These results prepare for the step, or show that more preparation is needed.
        WorktreeResult::Prepared { .. }
        | WorktreeResult::SetupFinished {}
        | WorktreeResult::ServicesStarted { .. }
        | WorktreeResult::ServicesLost {}
        | WorktreeResult::ServicesStopped { .. }
        | WorktreeResult::CheckedOut { .. }
        | WorktreeResult::WorktreeModified {}
        | WorktreeResult::WorktreeMissing {}
        | WorktreeResult::PrePushHookFinished { status: CommandStatus::Ok, .. } => None,
        // Only an ended task is cleaned.
        WorktreeResult::Cleaned {} | WorktreeResult::CleanupSkipped { .. } => None,
    }
}

/// Returns the outcome of `state` after a check. In any step but `check`, a pass is only a precondition.
fn get_check_outcome(state: &State, status: CommandStatus) -> Option<&'static str> {
    if state.step != Step::Action(Action::Check) {
        return match status {
            CommandStatus::Ok => None,
            CommandStatus::Failed | CommandStatus::TimedOut => Some(outcome::CHECKS_FAILED),
        };
    }
    Some(match status {
        CommandStatus::Ok => outcome::OK,
        CommandStatus::TimedOut if state.timeout.is_some() => outcome::TIMEOUT,
        CommandStatus::Failed | CommandStatus::TimedOut => outcome::FAILED,
    })
}

fn handle_git_result(task: &Task, workflow: &Workflow, job: &Job, result: &GitResult) -> Option<Transition> {
    match result {
        GitResult::Conflicted { output, .. }
            if matches!(job, Job::Forge(ForgeJob::FetchPrFailure { .. })) =>
        {
            Some(resolve_forge_event(task, workflow, outcome::CONFLICT, output))
        }
        GitResult::Conflicted { output, .. } | GitResult::Diverged { output, .. } => {
            Some(complete_step(task, workflow, outcome::CONFLICT, Origin::Git, output))
        }
        GitResult::Merged { .. } | GitResult::BranchExported { .. } => Some(complete_ok(task, workflow)),
        // The step continues with the updated commits.
        GitResult::Committed { .. }
        | GitResult::Signed { .. }
        | GitResult::TargetConfirmed { .. }
        | GitResult::Rebased { .. }
        | GitResult::TargetMoved {}
        | GitResult::RemoteCommitsMerged { .. }
        | GitResult::Pushed { .. } => None,
    }
}

fn handle_forge_result(task: &Task, workflow: &Workflow, result: &ForgeResult) -> Option<Transition> {
    match result {
        ForgeResult::PrOpened { .. } | ForgeResult::PrUpdated {} => Some(complete_ok(task, workflow)),
        ForgeResult::CheckLogsFetched { output } => {
            Some(resolve_forge_event(task, workflow, outcome::CHECKS_FAILED, output))
        }
        ForgeResult::Dequeued {} => match task.merge_readiness() {
            // Each of these raises its own event. Otherwise the snapshot gives no reason.
            Some(MergeReadiness::Conflicting | MergeReadiness::ChecksFailed | MergeReadiness::HeadMoved) => {
                None
            }
            _ => Some(raise_fault(Fault::new(
                "The pull request was removed from the merge queue. See its page for the reason.",
                "",
            ))),
        },
        // Forge events are derived from the updated state of the pull request.
        ForgeResult::PrRead(_) | ForgeResult::ChecksRerun { .. } | ForgeResult::Enqueued {} => None,
    }
}

fn handle_routing_result(task: &Task, result: &RoutingResult) -> Option<Transition> {
    let decision = match result {
        RoutingResult::RoutingFailed { reason, rules } => {
            Decision::Class { reason: reason.clone(), rules: rules.clone() }
        }
        RoutingResult::ReserveReached { percent } => Decision::Reserve { percent: *percent },
        RoutingResult::HarnessUnavailable { worker, reason } => Decision::Harness {
            alternatives: task.crew.current_session()?.alternatives_to(worker),
            worker: worker.clone(),
            reason: reason.clone(),
        },
        // The agent step continues with the updated crew.
        RoutingResult::Routed { .. }
        | RoutingResult::Dispatched { .. }
        | RoutingResult::QuotaPaused { .. } => return None,
    };
    Some(Transition::DecisionRaised(decision))
}

fn handle_lost_run(task: &Task, workflow: &Workflow, job: &Job) -> Option<Transition> {
    let is_command = *job == Job::Worktree(WorktreeJob::Command);
    if !is_command && !job.is_turn() {
        // The engine's own jobs are safe to rerun, up to `MAX_RUNS_PER_STEP`.
        return None;
    }
    if is_command && matches!(workflow.states[&task.state].step, Step::Command { repeatable: false, .. }) {
        return Some(Transition::DecisionRaised(Decision::UnknownOutcome {}));
    }
    let fault = Fault::new("The step was interrupted repeatedly.", "");
    Some(rerun_or_raise_fault(task, RerunReason::Interrupted, fault))
}

fn complete_ok(task: &Task, workflow: &Workflow) -> Transition {
    complete_step(task, workflow, outcome::OK, Origin::Engine, "")
}

fn resolve_forge_event(task: &Task, workflow: &Workflow, name: &'static str, output: &str) -> Transition {
    resolve_with_retry(task, workflow, Cause::Forge, forge::create_forge_event(name, output))
}
