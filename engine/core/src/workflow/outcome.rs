//! The event names that the engine raises.

use std::time::Duration;

use super::{Action, State, Step, WakeTime};
use crate::names::EventName;

pub const DONE: &str = "done";
pub const FAILED: &str = "failed";
pub const OK: &str = "ok";
pub const TIMEOUT: &str = "timeout";
pub const NO_CHANGES: &str = "no-changes";
pub const CONFLICT: &str = "conflict";
pub const CHECKS_FAILED: &str = "checks-failed";
pub const REJECTED: &str = "rejected";
pub const CHECKS_PASSED: &str = "checks-passed";
pub const CHANGES_REQUESTED: &str = "changes-requested";
pub const COMMENTED: &str = "commented";
pub const HEAD_MOVED: &str = "head-moved";
pub const PR_CLOSED: &str = "pr-closed";
pub const PR_MERGED: &str = "pr-merged";

const STEP_OUTCOMES: [&str; 8] = [DONE, FAILED, OK, TIMEOUT, NO_CHANGES, CONFLICT, CHECKS_FAILED, REJECTED];
pub(super) const FORGE_EVENTS: [&str; 8] =
    [CHECKS_PASSED, CHECKS_FAILED, CHANGES_REQUESTED, COMMENTED, CONFLICT, HEAD_MOVED, PR_CLOSED, PR_MERGED];

/// Returns whether `name` is a step outcome or a forge event.
pub(crate) fn is_reserved(name: &EventName) -> bool {
    STEP_OUTCOMES.contains(&name.as_str()) || FORGE_EVENTS.contains(&name.as_str())
}

/// Returns whether a worker may report the outcome `name`. It may not report `timeout` or a forge event.
pub(super) fn is_reportable_by_worker(name: &EventName) -> bool {
    name.as_str() != TIMEOUT && !FORGE_EVENTS.contains(&name.as_str())
}

/// Returns the outcomes that `step` raises, with the successful outcome first.
pub(super) fn get_step_outcomes(step: &Step) -> &'static [&'static str] {
    match step {
        Step::Wait | Step::Ask { .. } | Step::End(_) => &[],
        Step::Sleep { .. } => &[OK],
        Step::Agent { .. } => &[DONE, FAILED],
        Step::Command { .. } | Step::Children(_) | Step::Action(Action::Check) => &[OK, FAILED],
        Step::Action(Action::Report) => &[OK, REJECTED],
        Step::Action(Action::ExportBranch | Action::Land | Action::Merge | Action::OpenPr) => {
            &[OK, NO_CHANGES, CONFLICT, CHECKS_FAILED, REJECTED]
        }
    }
}

pub(crate) fn is_raised(state: &State, name: &EventName) -> bool {
    get_step_outcomes(&state.step).contains(&name.as_str())
        || (name.as_str() == TIMEOUT && state.timeout.is_some())
}

/// Returns whether the event `name` can occur in `state`: from its step, from the forge, or as a signal.
pub(crate) fn can_occur(state: &State, name: &EventName) -> bool {
    let handles_forge_events = matches!(state.step, Step::Wait | Step::Action(Action::Merge));
    match name.as_str() {
        _ if matches!(state.step, Step::End(_)) => false,
        PR_MERGED | PR_CLOSED => true,
        other => {
            is_raised(state, name)
                || !is_reserved(name)
                || (handles_forge_events && FORGE_EVENTS.contains(&other))
        }
    }
}

/// Returns whether the event `name` occurs without waiting for a person, an external event or an idle timer.
pub(super) fn is_immediate(state: &State, name: &EventName) -> bool {
    match state.step {
        // A sleep until a fixed time waits only on the first visit.
        Step::Sleep { ref until } => {
            name.as_str() == OK
                && matches!(until.parse(), Ok(WakeTime::At(_) | WakeTime::After(Duration::ZERO)))
        }
        Step::Wait | Step::Ask { .. } | Step::End(_) => false,
        Step::Agent { .. } => is_raised(state, name) || state.choices().any(|choice| choice == name),
        Step::Command { .. } | Step::Children(_) | Step::Action(_) => {
            is_raised(state, name) && name.as_str() != REJECTED
        }
    }
}

/// Returns whether `name` is `pr-merged` or `pr-closed`.
pub(crate) fn is_terminal_pr_event(name: &EventName) -> bool {
    [PR_MERGED, PR_CLOSED].contains(&name.as_str())
}
