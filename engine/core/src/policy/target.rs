//! The worktree that a run operates on.

use crate::task::{AbandonedAssignment, BranchState, HostAssignment, RunningServices, Task};

/// The location and the recorded state of one of a task's worktrees.
#[derive(Debug, Clone, PartialEq)]
pub struct RunTarget {
    pub kind: TargetKind,
    /// `None` for the local machine.
    pub assignment: Option<HostAssignment>,
    pub branch_state: Option<BranchState>,
    pub services: Option<RunningServices>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TargetKind {
    /// The current worktree of a task that has not ended.
    ActiveTask,
    /// The current worktree of a task that has ended.
    EndedTask,
    /// A worktree on a host that the task has abandoned. Its runs are not part of the task's history.
    AbandonedHost,
}

impl RunTarget {
    /// Returns the current worktree of `task`.
    pub fn from_task(task: &Task) -> Self {
        let has_ended = task.terminal_status().is_some();
        Self {
            kind: if has_ended { TargetKind::EndedTask } else { TargetKind::ActiveTask },
            assignment: task.placement.assignment().cloned(),
            branch_state: task.git_state.branch_state().cloned(),
            services: task.services.running().cloned(),
        }
    }

    /// Returns the worktree of `abandoned`, in the state that its host last saw.
    pub fn from_abandoned(abandoned: &AbandonedAssignment) -> Self {
        let mut branch_state = abandoned.branch_state.clone();
        if let Some(branch_state) = &mut branch_state {
            // Commits made by the engine may never have reached the host.
            branch_state.head.commit = branch_state.checked_out.clone();
            // With a non-empty range, the host's work is captured from any branch.
            branch_state.head.is_empty = false;
        }
        Self {
            kind: TargetKind::AbandonedHost,
            assignment: Some(abandoned.assignment.clone()),
            branch_state,
            services: abandoned.services.clone(),
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.kind == TargetKind::AbandonedHost
    }

    /// Returns whether no further step will use the worktree or its services.
    pub fn is_final(&self) -> bool {
        self.kind != TargetKind::ActiveTask
    }
}
