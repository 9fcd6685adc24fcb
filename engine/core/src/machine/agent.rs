//! The agent step: selects a worker, runs a turn, captures its changes and evaluates the result.

use super::prepare::next_preparation_job;
use super::raise_fault;
use super::runs::{check_budget, rerun_or_raise_fault, start_run, with_reservation};
use super::transitions::{complete_step, resolve_with_retry};
use crate::cause::{Cause, WorkflowEvent};
use crate::decision::Decision;
use crate::event::{RerunReason, Transition};
use crate::limits;
use crate::names::{Class, EventName};
use crate::run::job::{HostJob, Job, RoutingJob, WorktreeJob};
use crate::run::result::{Fault, Report, ReportStatus, TurnResult, TurnStatus};
use crate::settings::Protocol;
use crate::task::Task;
use crate::text::{Origin, Text};
use crate::workflow::{Step, Workflow, outcome};

pub(super) fn next_transition(task: &Task, workflow: &Workflow, class: Option<&Class>) -> Option<Transition> {
    let Some(turn) = task.step_state.turn() else {
        return match (task.crew.is_interrupted(), task.crew.quota_pause()) {
            (true, _) => None,
            (false, Some(_)) if task.step_state.is_dispatched() => Some(Transition::QuotaResumed {}),
            (false, _) => check_budget(task, workflow)
                .or_else(|| with_reservation(task, task.worker_resource(), next_job(task, class))),
        };
    };
    let fault = |summary: &str| Fault::new(summary, &turn.last_message);
    let session = task.crew.get_session(class)?;
    Some(match turn.status {
        TurnStatus::Stopped => Transition::RerunScheduled { reason: RerunReason::Released },
        TurnStatus::Crashed => {
            rerun_or_raise_fault(task, RerunReason::Interrupted, fault("The worker keeps crashing."))
        }
        TurnStatus::Stalled => rerun_or_raise_fault(
            task,
            RerunReason::Interrupted,
            fault("The worker keeps stalling without output."),
        ),
        TurnStatus::ApiUnavailable if task.step_state.api_failure_count() < limits::MAX_API_RETRIES => {
            Transition::RerunScheduled { reason: RerunReason::ApiUnavailable }
        }
        TurnStatus::ApiUnavailable => raise_fault(fault("The model's API keeps failing.")),
        // The next dispatch selects another slot or pauses the task.
        TurnStatus::RateLimited => Transition::RerunScheduled { reason: RerunReason::RateLimited },
        // Pooled credentials can be rotated during a turn, and are valid again on the next.
        TurnStatus::LoggedOut
            if session.slot.is_some() && task.step_state.rerun_count() < limits::MAX_RERUNS =>
        {
            Transition::RerunScheduled { reason: RerunReason::Interrupted }
        }
        TurnStatus::LoggedOut => {
            let worker = session.current_worker().clone();
            let reason = format!("it is logged out: {}", turn.last_message);
            Transition::DecisionRaised(Decision::Harness {
                alternatives: session.alternatives_to(&worker),
                worker,
                reason,
            })
        }
        TurnStatus::NeedsPermission => {
            Transition::DecisionRaised(Decision::Permission { request: turn.last_message.clone() })
        }
        TurnStatus::TimedOut => {
            complete_step(task, workflow, outcome::TIMEOUT, Origin::Worker, &turn.last_message)
        }
        TurnStatus::Completed | TurnStatus::Failed if !task.git_state.is_present() => {
            rerun_or_raise_fault(task, RerunReason::Interrupted, fault("The worktree keeps disappearing."))
        }
        TurnStatus::Completed | TurnStatus::Failed if task.git_state.has_uncaptured_changes() => {
            start_run(task, WorktreeJob::Capture)
        }
        // A question or a reported outcome takes precedence over a pending steer.
        TurnStatus::Completed
            if !task.crew.deliverable_steers().is_empty()
                && turn.report.as_ref().is_none_or(|report| {
                    matches!(report.status, ReportStatus::Done | ReportStatus::Working)
                        && report.outcome.is_none()
                }) =>
        {
            rerun_or_raise_fault(
                task,
                RerunReason::Steered,
                fault("The harness does not accept the pending steer."),
            )
        }
        TurnStatus::Completed | TurnStatus::Failed => evaluate_turn(task, workflow, turn),
    })
}

/// Returns the next job of a task that holds its reservation. Dispatch checks quota before any preparation.
fn next_job(task: &Task, class: Option<&Class>) -> Job {
    let clone_class = || class.cloned();
    match task.crew.get_session(class) {
        None => Job::Routing(RoutingJob::Route { class: clone_class() }),
        Some(_) if task.needs_host_connection() => Job::Host(HostJob::ConnectHost),
        Some(_) if !task.step_state.is_dispatched() => {
            Job::Routing(RoutingJob::Dispatch { class: clone_class() })
        }
        Some(session) => next_preparation_job(task).unwrap_or_else(|| {
            Job::Worktree(WorktreeJob::Turn {
                class: clone_class(),
                worker: session.current_worker().clone(),
            })
        }),
    }
}

/// Returns whether the last turn ended prematurely, as opposed to a fault before or after the turn.
pub(super) fn needs_another_turn(task: &Task) -> bool {
    task.step_state
        .turn()
        .is_some_and(|turn| !matches!(turn.status, TurnStatus::Completed | TurnStatus::Failed))
}

/// Returns a rejected commit to the worker, unless the worker's report takes precedence.
pub(super) fn handle_rejected_commit(task: &Task, workflow: &Workflow, reason: &str) -> Option<Transition> {
    let fault = Fault::new("The work cannot be committed. It is kept in the worktree.", reason);
    Some(match task.step_state.turn() {
        // The captain's changes remain in the worktree for the worker to continue from.
        None if task.step_state.is_agent_step() => return None,
        None if matches!(workflow.states[&task.state].step, Step::Command { .. }) => return None,
        None => raise_fault(fault),
        Some(turn)
            if matches!(get_report_status(turn), None | Some(ReportStatus::Done | ReportStatus::Working)) =>
        {
            rerun_or_raise_fault(
                task,
                RerunReason::CommitRejected { reason: Text::new(Origin::Git, reason) },
                fault,
            )
        }
        Some(turn) => evaluate_turn(task, workflow, turn),
    })
}

/// Returns the status that the worker reported. An error exit overrides a reported success.
fn get_report_status(turn: &TurnResult) -> Option<ReportStatus> {
    match (turn.report.as_ref().map(|report| report.status), turn.status) {
        (None | Some(ReportStatus::Done | ReportStatus::Working), TurnStatus::Failed) => {
            Some(ReportStatus::Failed)
        }
        (status, _) => status,
    }
}

/// Whether a change without a report is no evidence of completion. An ACP agent can end a turn normally after a failure.
fn is_report_required(task: &Task) -> bool {
    let harness = task.crew.current_session().and_then(|session| session.harness.as_ref());
    harness.is_some_and(|harness| harness.protocol == Protocol::Acp)
}

fn evaluate_turn(task: &Task, workflow: &Workflow, turn: &TurnResult) -> Transition {
    let status = get_report_status(turn);
    let report = turn
        .report
        .as_ref()
        .filter(|report| Some(report.status) == status && report.status != ReportStatus::Working);
    let message = Text::new(Origin::Worker, report.map_or(&turn.last_message, |report| &report.text));
    let name = match status {
        Some(ReportStatus::Done) => outcome::DONE,
        Some(ReportStatus::Failed) => outcome::FAILED,
        None | Some(ReportStatus::Working)
            if task.step_state.has_new_commit() && !is_report_required(task) =>
        {
            outcome::DONE
        }
        None | Some(ReportStatus::Working)
            if task.step_state.has_new_commit()
                && task.step_state.rerun_reason() != Some(&RerunReason::MissingReport) =>
        {
            return Transition::RerunScheduled { reason: RerunReason::MissingReport };
        }
        None
        | Some(
            ReportStatus::Working
            | ReportStatus::Blocked
            | ReportStatus::NeedsDecision
            | ReportStatus::Paused,
        ) => {
            return Transition::DecisionRaised(Decision::Question { message });
        }
    };
    let is_choice = |name: &&EventName| workflow.states[&task.state].choices().any(|choice| choice == *name);
    let reported_outcome = report.and_then(|report: &Report| report.outcome.as_ref()).filter(is_choice);
    let event = WorkflowEvent {
        name: reported_outcome.cloned().unwrap_or_else(|| EventName::builtin(name)),
        output: message,
        data: report.map_or_default(|report| report.data.clone()),
    };
    resolve_with_retry(task, workflow, Cause::Outcome, event)
}
