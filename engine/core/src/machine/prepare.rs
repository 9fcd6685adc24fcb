//! The jobs that make a task's worktree ready for its step.

use crate::run::job::{GitJob, HostJob, Job, WorktreeJob};
use crate::task::Task;
use crate::text::Origin;
use crate::workflow::{Action, Step, Workflow};

/// Returns the next job that must finish before anything can run in the worktree.
pub(super) fn next_preparation_job(task: &Task) -> Option<Job> {
    if task.needs_host_connection() {
        return Some(HostJob::ConnectHost.into());
    }
    if task.services.lease().is_none() {
        return Some(HostJob::AcquireLease.into());
    }
    // A task without a project runs in a scratch directory, which needs no preparation.
    task.spec.destination.as_ref()?;
    let git_state = &task.git_state;
    let branch_state = match git_state.branch_state() {
        Some(branch_state) if git_state.is_present() => branch_state,
        Some(_) | None => return Some(WorktreeJob::Prepare.into()),
    };
    let head = &branch_state.head;
    if let Some(job) = task.services.next_job(&task.settings) {
        Some(job.into())
    } else if !git_state.is_set_up() && task.settings.setup().is_some() {
        Some(WorktreeJob::Setup.into())
    } else if git_state.has_uncaptured_changes() {
        // Defer signing and checkout, so that HEAD does not move under uncaptured changes.
        None
    } else if head.needs_signing {
        Some(GitJob::Sign { commit: head.commit.clone() }.into())
    } else if branch_state.checked_out != head.commit {
        Some(WorktreeJob::Checkout { commit: head.commit.clone() }.into())
    } else {
        None
    }
}

/// Returns whether the previous step was a command whose changes are uncaptured and would be delivered.
pub(super) fn has_uncaptured_command_changes(task: &Task, workflow: &Workflow) -> bool {
    let delivers_commit = |step: &Step| matches!(step, Step::Action(action) if *action != Action::Report);
    task.git_state.has_uncaptured_changes()
        && task.step_state.run_count() == 0
        && task.last.to_workflow_event().is_some_and(|last| last.output.origin == Origin::Command)
        && workflow.states.values().any(|state| delivers_commit(&state.step))
}
