//! Upgrades a live task to a new definition of its workflow, if that is safe.

use std::mem::discriminant;

use crate::authorization::{Permission, authorize};
use crate::error::CommandError;
use crate::event::Input;
use crate::names::StateName;
use crate::principal::Principal;
use crate::task::{Phase, Task};
use crate::workflow::{Action, Step, Workflow};

/// Returns the `Upgraded` event, or `None` if `old` and `new` are equal.
pub(super) fn accept_upgrade(
    task: &Task,
    actor: &Principal,
    old: &Workflow,
    new: &Workflow,
) -> Result<Option<Input>, CommandError> {
    authorize(actor, Permission::UpgradeTask)?;
    if task.terminal_status().is_some() {
        return Err(CommandError::Ended(task.status()));
    }
    if old == new {
        return Ok(None);
    }
    let is_new = matches!(task.phase, Phase::Pending(_)) && task.spec.fork.is_none();
    let state = if is_new { new.start.clone() } else { task.state.clone() };
    if let Some(conflict) = find_delivery_conflict(task, old, new) {
        return Err(CommandError::UnsafeUpgrade(conflict));
    }
    if !is_new && let Some(conflict) = find_state_conflict(task, old, new) {
        return Err(CommandError::UnsafeUpgrade(conflict));
    }
    let inputs = new.migrate_inputs(&task.spec.inputs)?;
    Ok(Some(Input::Upgraded { hash: new.hash(), inputs, timeout: new.states[&state].timeout, state }))
}

fn find_delivery_conflict(task: &Task, old: &Workflow, new: &Workflow) -> Option<String> {
    let conflict = match &task.spec.destination {
        None => new.needs_project().then_some("it would need a project"),
        Some(_) => (old.has_action(Action::OpenPr) != new.has_action(Action::OpenPr))
            .then_some("its delivery mode would change"),
    };
    conflict.map(str::to_owned)
}

fn find_state_conflict(task: &Task, old: &Workflow, new: &Workflow) -> Option<String> {
    let name = &task.state;
    let (before, Some(after)) = (&old.states[name], new.states.get(name)) else {
        return Some(format!("its state `{name}` no longer exists"));
    };
    let is_in_progress = task.run.is_some()
        || task.step_state.pending_input().is_some()
        || task.step_state.turn().is_some()
        || task.step_state.child_group().is_some()
        || task.step_state.has_slept();
    let is_same_kind = match (&before.step, &after.step) {
        (Step::Agent { class: a, .. }, Step::Agent { class: b, .. }) => a == b,
        (Step::Action(a), Step::Action(b)) => a == b,
        (a, b) => discriminant(a) == discriminant(b),
    };
    let was_visited =
        |state: &StateName| task.visits.get(state).is_some_and(|count| *count > u32::from(state == name));
    let missing_result = new.states.iter().find_map(|(state, candidate)| {
        candidate.result.as_ref().filter(|result| {
            was_visited(state)
                && !task.results.contains_key(*result)
                && old.states.get(state).is_none_or(|candidate| candidate.result.as_ref() != Some(result))
        })
    });
    if let Some(result) = missing_result {
        Some(format!("it has passed the state that would have stored the result `{result}`"))
    } else if !is_same_kind || before.lock != after.lock {
        Some(format!("its state `{name}` has another kind of step, or another lock"))
    } else if is_in_progress
        && task.decision.is_none()
        && (before.step != after.step || before.choices().any(|candidate| !after.on.contains_key(candidate)))
    {
        Some(format!("the step of `{name}` has changed, and is in progress"))
    } else {
        None
    }
}
