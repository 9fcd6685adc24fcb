//! The transitions that start and repeat runs, and the limits on them.

use super::raise_fault;
use crate::decision::Decision;
use crate::event::{RerunReason, Resource, Transition};
use crate::limits;
use crate::run::job::Job;
use crate::run::result::Fault;
use crate::task::Task;
use crate::workflow::Workflow;

pub(super) fn start_run(task: &Task, job: impl Into<Job>) -> Transition {
    Transition::Started { run: task.last_run.next(), job: job.into() }
}

/// Queues the task for `resource`, and starts `job` once the task is admitted.
pub(super) fn with_reservation(task: &Task, resource: Resource, job: impl Into<Job>) -> Option<Transition> {
    match &task.reservation {
        None => Some(Transition::Queued { resource }),
        Some(reservation) if reservation.resource != resource => Some(Transition::ReservationReleased {}),
        Some(reservation) if reservation.is_admitted => Some(start_run(task, job)),
        Some(_) => None,
    }
}

/// Reruns the step for `reason`, or raises `fault` after `MAX_RERUNS`.
pub(super) fn rerun_or_raise_fault(task: &Task, reason: RerunReason, fault: Fault) -> Transition {
    if task.step_state.rerun_count() < limits::MAX_RERUNS {
        Transition::RerunScheduled { reason }
    } else {
        raise_fault(fault)
    }
}

/// Raises a `Budget` decision if the task has exhausted its budget.
pub(super) fn check_budget(task: &Task, workflow: &Workflow) -> Option<Transition> {
    let usage = task.total_usage();
    if !workflow.budget?.is_exhausted(task.budget_baseline, usage) {
        return None;
    }
    Some(Transition::DecisionRaised(Decision::Budget { usage }))
}
