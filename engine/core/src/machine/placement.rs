//! Transitions for a task whose host or second mate is unreachable.

use crate::decision::Decision;
use crate::event::Transition;
use crate::task::{Run, Task};

/// Abandons the host of an ended task, or raises the decision about an overdue outage.
pub(super) fn handle_outage(task: &Task) -> Option<Transition> {
    let outage = task.placement.outage()?;
    let host = task.placement.assigned_host();
    if task.terminal_status().is_some() {
        // No decision is needed, because recovery cleans up the host. But a locked resource may still be in
        // use.
        let must_wait = !outage.is_overdue && task.run.as_ref().is_some_and(Run::holds_lock);
        if host.is_none() || must_wait {
            return None;
        }
        return Some(Transition::HostAbandoned { to: None });
    }
    // A second mate's decision cannot be resolved during the outage. It is raised again afterwards.
    let has_local_decision =
        task.decision.as_ref().is_some_and(|decision| !matches!(decision, Decision::Remote { .. }));
    if !outage.is_overdue || has_local_decision || task.step_state.has_pending_answer() {
        return None;
    }
    let peer = match host {
        Some(host) => format!("host `{host}`"),
        None => format!("second mate `{}`", task.spec.delegation.as_ref()?.mate),
    };
    Some(Transition::DecisionRaised(Decision::Unreachable {
        peer,
        reason: outage.reason.clone(),
        alternatives: outage.alternatives.clone(),
    }))
}

/// Moves the task to the host that the captain named in `answer`.
pub(super) fn move_to_host(task: &Task, answer: &str) -> Transition {
    match answer.parse() {
        // The host may have become reachable while the task was held.
        Ok(to) if task.placement.outage().is_some() => Transition::HostAbandoned { to: Some(to) },
        Ok(_) | Err(_) => Transition::Retried {},
    }
}
