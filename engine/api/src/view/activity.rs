//! Describes in words what a task is doing, and why.

use qd_core::decision::Decision;
use qd_core::event::{Cause, Resource};
use qd_core::forge::MergeReadiness;
use qd_core::task::{Phase, Status, Task};
use qd_core::text::format_list;
use qd_core::workflow::{Step, Workflow};

const MAX_LISTED_CHILDREN: usize = 10;

/// Describes how `task` entered its state.
pub(super) fn describe_entry_reason(task: &Task) -> String {
    let from = task.previous_state.as_ref().map_or_default(|state| format!("`{state}`"));
    let entry = match (&task.last, &task.spec.fork) {
        _ if task.visits.is_empty() || matches!(task.phase, Phase::Pending(_)) => "it has not started".into(),
        (_, Some(fork)) if task.previous_state.is_none() => {
            format!("it was forked from {} at event {}", fork.task, fork.seq)
        }
        (Cause::Start, _) => "its workflow starts there".into(),
        (Cause::Outcome(event), _) => format!("{from} ended with `{}`", event.name),
        (Cause::Choice(event), _) => format!("the answer in {from} was `{}`", event.name),
        (Cause::Forge(event), _) => format!("the forge event in {from} was `{}`", event.name),
        (Cause::Signal { name, .. }, _) => format!("the signal `{name}` came in {from}"),
    };
    match task.visits.get(&task.state) {
        Some(visits @ 2..) => format!("{entry} (visit {visits})"),
        _ => entry,
    }
}

/// Describes what `task` is doing or waiting for.
pub(super) fn describe_activity(task: &Task, workflow: &Workflow) -> String {
    if task.status() == Status::Paused {
        return match task.crew.quota_pause() {
            Some(pause) if !task.crew.is_interrupted() => pause.reason.clone(),
            Some(_) | None => "interrupted".into(),
        };
    }
    if let Some(outage) = task.placement.outage() {
        return outage.reason.replace('\n', ": ");
    }
    if let Some(pause) = &task.pause {
        return format!("trying again later: {}", pause.reason);
    }
    let work = describe_current_work(task, workflow);
    match task.pr.as_ref().and_then(|pr| pr.poll_error()) {
        Some(poll_error) if task.is_live() => format!("{work} (stale: {poll_error})"),
        Some(_) | None => work,
    }
}

fn describe_current_work(task: &Task, workflow: &Workflow) -> String {
    if let Some(run) = &task.run {
        return if run.cancel_reason.is_some() { "stopping".into() } else { run.job.to_string() };
    }
    if task.held {
        return "held".into();
    }
    match &task.decision {
        Some(Decision::Merge { .. }) => return "waiting for approval".into(),
        Some(_) => return "waiting for an answer".into(),
        None => {}
    }
    if let Some(resource) = task.queued_resource() {
        return match resource {
            Resource::Lock(name) => format!("waiting for the lock `{name}`"),
            Resource::Host(host) => format!("waiting for capacity on `{host}`"),
            Resource::Workers => "waiting for a free worker".into(),
            Resource::Landing(project) => format!("waiting for its turn to land on {project}"),
        };
    }
    if task.step_state.wake_at().is_some() {
        if task.step_state.has_slept() {
            return "sleeping".into();
        }
        return format!("waiting to start retry {}", task.step_state.retry_count());
    }
    if task.step_state.child_group().is_some() {
        return format!("waiting for {}", format_list(task.live_children().take(MAX_LISTED_CHILDREN)));
    }
    if task.pending_dependencies().next().is_some() {
        return format!("waiting for {}", format_list(task.pending_dependencies()));
    }
    if task.terminal_status().is_none() {
        return match task.merge_readiness() {
            Some(MergeReadiness::Waiting(reason)) => reason.to_string(),
            _ if workflow.states[&task.state].step == Step::Wait => "waiting for a signal".into(),
            // Only a replayed task can be in this state.
            _ => "between two steps".into(),
        };
    }
    match task.placement.abandoned().last() {
        Some(abandoned) => {
            format!("whatever runs on `{}` is stopped when that host reconnects", abandoned.assignment.host)
        }
        None => String::new(),
    }
}
