//! Transitions for a task that is delegated to a second mate.

use super::runs::start_run;
use crate::decision::Decision;
use crate::event::Transition;
use crate::limits;
use crate::run::job::DelegationJob;
use crate::task::Task;

/// Records the remote task's merge, if it is not recorded yet.
pub(super) fn record_remote_merge(task: &Task) -> Option<Transition> {
    let remote = task.remote_status.as_ref()?;
    if task.git_state.merged().is_some() {
        return None;
    }
    Some(Transition::Merged { commit: remote.merged.clone()?, target: remote.target.clone()? })
}

/// Returns the transition that delegates `task`, or that synchronizes it with the remote task.
pub(super) fn next_transition(task: &Task) -> Option<Transition> {
    let Some(remote) = &task.remote_status else { return start_run_if_idle(task, DelegationJob::Delegate) };
    if let Some(status) = remote.status.terminal_status()
        && !remote.busy
    {
        return Some(Transition::Ended { status });
    }
    if let Some(decision) = &remote.decision
        && task.decision.is_none()
        && task.placement.outage().is_none()
    {
        return Some(Transition::DecisionRaised(Decision::Remote { decision: Box::new(decision.clone()) }));
    }
    start_run_if_idle(task, DelegationJob::PollDelegate)
}

/// Returns whether the remote task of `task`, which has ended locally, should be cancelled.
pub(super) fn needs_cancellation(task: &Task) -> bool {
    let is_active = task.remote_status.as_ref().is_some_and(|remote| !remote.status.has_ended());
    is_active && task.step_state.run_count() <= limits::MAX_RERUNS
}

fn start_run_if_idle(task: &Task, job: DelegationJob) -> Option<Transition> {
    if task.run.is_some() || matches!(task.decision, Some(Decision::Fault(_))) {
        return None;
    }
    Some(start_run(task, job))
}
