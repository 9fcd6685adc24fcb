//! Converts the engine's own commands into events. A command that has become stale has none.

use jiff::Timestamp;

use crate::command::InternalCommand;
use crate::decision::Decision;
use crate::event::{Event, Input, Outage, Resource};
use crate::names::{RunId, TaskId};
use crate::principal::Principal;
use crate::run::result::Progress;
use crate::task::{Run, Task};
use crate::task_spec::ParentLink;

/// Returns the event that records `command`, and the principal that the event is attributed to.
pub(super) fn accept_internal_command(
    task: &Task,
    command: InternalCommand,
    now: Timestamp,
) -> Option<(Principal, Event)> {
    let input = match command {
        InternalCommand::Progress { run, offset, progress } if find_run(task, run)?.offset == offset => {
            let actor = match progress {
                Progress::Spawned { .. } | Progress::Delivered { .. } => Principal::Engine,
                Progress::Reported { .. } => Principal::Worker,
            };
            return Some((actor, Event::Progress(progress)));
        }
        InternalCommand::FinishRun { run, result } if find_run(task, run).is_some() => {
            return Some((Principal::Engine, Event::RunResult(result)));
        }
        InternalCommand::DependencyEnded { task: dependency, status }
            if task.pending_dependencies().any(|id| *id == dependency) =>
        {
            Input::DependencyEnded { task: dependency, status }
        }
        InternalCommand::ChildEnded { parent_link, result }
            if awaits_child_result(task, &parent_link, &result.id) =>
        {
            Input::ChildEnded { index: parent_link.index, result }
        }
        // A task that is being merged receives this command again after the merge run ends.
        InternalCommand::Orphaned if task.terminal_status().is_none() && !task.is_merging() => {
            Input::Cancelled {}
        }
        InternalCommand::Expire => find_expired_timer(task, now)?,
        InternalCommand::PoolAvailable if matches!(task.decision, Some(Decision::Reserve { .. })) => {
            Input::LimitOverridden {}
        }
        InternalCommand::Admit if task.queued_resource().is_some() => Input::Admitted {},
        InternalCommand::AssignHost(host) if matches!(task.queued_resource(), Some(Resource::Host(_))) => {
            match task.placement.assignment() {
                Some(_) => Input::Admitted {},
                None => Input::HostAssigned { host },
            }
        }
        InternalCommand::ReachabilityChanged { run, outage } if find_run(task, run).is_some() => {
            accept_reachability(task, outage)?
        }
        InternalCommand::Restored if task.placement.assignment().is_some() => Input::Restored {},
        InternalCommand::HostRecovered { assignment_id, recovery }
            if task
                .placement
                .abandoned()
                .iter()
                .any(|abandoned| abandoned.assignment.id == assignment_id) =>
        {
            Input::HostRecovered { assignment_id, recovery }
        }
        // The task has changed since the command was sent.
        InternalCommand::Progress { .. }
        | InternalCommand::FinishRun { .. }
        | InternalCommand::DependencyEnded { .. }
        | InternalCommand::ChildEnded { .. }
        | InternalCommand::Orphaned
        | InternalCommand::PoolAvailable
        | InternalCommand::Admit
        | InternalCommand::AssignHost(_)
        | InternalCommand::ReachabilityChanged { .. }
        | InternalCommand::Restored
        | InternalCommand::HostRecovered { .. } => return None,
    };
    Some((Principal::Engine, Event::Input(input)))
}

fn find_run(task: &Task, id: RunId) -> Option<&Run> {
    task.run.as_ref().filter(|run| run.id == id)
}

fn awaits_child_result(task: &Task, link: &ParentLink, child: &TaskId) -> bool {
    if task.children.detached().contains(child) {
        return true;
    }
    let entry = task.step_state.child_group().and_then(|group| group.entries.get(link.index));
    task.is_awaiting_child(link) && entry.is_some_and(|entry| entry.result.is_none())
}

fn find_expired_timer(task: &Task, now: Timestamp) -> Option<Input> {
    if task.step_state.wake_at().is_some_and(|wake_at| wake_at <= now) {
        Some(Input::TimerFired {})
    } else if task.pause.as_ref().is_some_and(|pause| pause.until <= now) {
        Some(Input::PauseExpired {})
    } else if task.deadline().is_some_and(|deadline| deadline <= now) {
        Some(Input::TimedOut {})
    } else {
        None
    }
}

fn accept_reachability(task: &Task, outage: Option<Outage>) -> Option<Input> {
    if outage.as_ref() == task.placement.outage() {
        return None;
    }
    match outage {
        None => Some(Input::ConnectionRestored {}),
        // While the decision is open, only a reconnection is recorded.
        Some(_) if matches!(task.decision, Some(Decision::Unreachable { .. })) => None,
        Some(outage) => Some(Input::ConnectionLost(outage)),
    }
}
