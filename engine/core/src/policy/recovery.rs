//! Decides what is saved from an abandoned host assignment once the host is reachable again.

use std::time::Duration;

use jiff::Timestamp;

use crate::names::Commit;
use crate::task::{AbandonedAssignment, Task};

/// How long recovery retries an unreachable host, from `AbandonedAssignment::abandoned_at`.
const RECOVERY_TIMEOUT: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecoveryPlan {
    /// Whether the worktree's changes are committed and exported to a side branch.
    pub should_capture: bool,
    /// The commit to export if the capture finds no changes. The task ended without delivering it, so a local
    /// task would have kept its worktree.
    pub undelivered_commit: Option<Commit>,
    /// Whether the worktree is removed even if it has unsaved work.
    pub should_discard: bool,
    /// When recovery stops retrying an unreachable host.
    pub deadline: Timestamp,
}

pub fn plan_recovery(task: &Task, abandoned: &AbandonedAssignment) -> RecoveryPlan {
    let git_state = &task.git_state;
    let is_undelivered = task.terminal_status().is_some()
        && git_state.has_changes()
        && git_state.exported().is_none()
        && !git_state.is_cleaned();
    let has_recorded_worktree = abandoned.branch_state.is_some();
    // No worker runs in a project's worktree before the task has recorded it.
    let is_unused = task.spec.destination.is_some() && !has_recorded_worktree;
    let should_capture = has_recorded_worktree && !abandoned.discard;
    RecoveryPlan {
        should_capture,
        // If the host was abandoned before it had a worktree, the task's commit was made on another machine.
        undelivered_commit: if should_capture && is_undelivered { git_state.head().cloned() } else { None },
        should_discard: abandoned.discard || is_unused,
        deadline: abandoned.abandoned_at + RECOVERY_TIMEOUT,
    }
}
