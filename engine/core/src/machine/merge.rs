//! The engine's actions on a recorded commit: check, publish, merge and export to a branch.
//!
//! Every merge precondition is checked here, immediately before the merge starts, regardless of the path that
//! the workflow took.

use super::raise_fault;
use super::runs::{start_run, with_reservation};
use super::transitions::complete_step;
use crate::decision::Decision;
use crate::event::{Resource, Transition};
use crate::forge::{BlockReason, MergeReadiness};
use crate::names::Commit;
use crate::run::job::{ForgeJob, GitJob, Job, TaskJob, WorktreeJob};
use crate::run::result::{Fault, GitResult, RunResult};
use crate::task::{PendingInput, Task};
use crate::text::Origin;
use crate::workflow::{Action, Workflow, outcome};

pub(super) fn next_transition(task: &Task, workflow: &Workflow, action: Action) -> Option<Transition> {
    let commit = || task.git_state.head().cloned();
    let complete = |name| Some(complete_step(task, workflow, name, Origin::Engine, ""));
    let job = match action {
        Action::ExportBranch | Action::Land | Action::Merge | Action::Report
            if !task.crew.steers().is_empty() =>
        {
            return Some(reject_to_worker(task, workflow));
        }
        Action::Report => Job::Task(TaskJob::WriteReport),
        Action::Check if task.settings.check().is_none() => return complete(outcome::OK),
        Action::Check => Job::Worktree(WorktreeJob::Check { commit: commit()? }),

        _ if !task.git_state.has_changes() => return complete(outcome::NO_CHANGES),
        Action::ExportBranch if is_rebased_since_check(task) => {
            Job::Worktree(WorktreeJob::Check { commit: commit()? })
        }
        Action::ExportBranch => Job::Git(GitJob::ExportBranch { commit: commit()? }),
        // If the workflow had a transition for `pr-merged` or `pr-closed`, it would already have been taken.
        Action::OpenPr
            if task.git_state.merged().is_some()
                || (task.merge_readiness() == Some(MergeReadiness::Closed)
                    && !task.pr.as_ref()?.is_close_handled()) =>
        {
            return Some(raise_fault(Fault::new(
                "The pull request has been merged or closed meanwhile.",
                "",
            )));
        }
        Action::OpenPr if task.step_state.is_pushed() && task.git_state.pushed() == task.git_state.head() => {
            Job::Forge(ForgeJob::OpenPr)
        }
        Action::OpenPr => next_push_job(task, commit()?),
        Action::Land | Action::Merge
            if task.settings.check().is_some_and(|check| !task.git_state.has_passed(check)) =>
        {
            Job::Worktree(WorktreeJob::Check { commit: commit()? })
        }
        Action::Land => return next_land_transition(task, commit()?),
        Action::Merge => return next_merge_transition(task, commit()?),
    };
    Some(start_run(task, job))
}

/// Whether the change has moved to another base, and the check that passed earlier has not run there.
fn is_rebased_since_check(task: &Task) -> bool {
    let git_state = &task.git_state;
    let is_rebased = git_state.branch_state().is_some_and(|branch| branch.head.base != branch.start);
    is_rebased
        && git_state.passed_check().is_some()
        && task.settings.check().is_some_and(|check| !git_state.has_passed(check))
}

/// Raises `rejected`, so that the workflow returns to the worker and the pending steers are delivered.
pub(super) fn reject_to_worker(task: &Task, workflow: &Workflow) -> Transition {
    complete_step(task, workflow, outcome::REJECTED, Origin::Captain, "")
}

/// Returns whether approval or `auto-merge` authorizes merging the recorded commit once its checks pass.
pub(super) fn is_merge_authorized(task: &Task) -> bool {
    let allows_auto_merge = task.settings.auto_merge() && !task.spec.needs_approval;
    task.git_state.is_approved()
        || (allows_auto_merge && task.has_checks() && task.git_state.merge_warnings().is_empty())
}

fn next_land_transition(task: &Task, commit: Commit) -> Option<Transition> {
    // Forge checks do not count here, because landing does not wait for them.
    if !is_merge_authorized(task) || (task.settings.check().is_none() && !task.git_state.is_approved()) {
        return Some(Transition::DecisionRaised(Decision::Merge { commit }));
    }
    with_reservation(
        task,
        get_landing_resource(task)?,
        match get_last_run_result(task) {
            Some(RunResult::Git(GitResult::TargetConfirmed { tip })) => {
                Job::Git(GitJob::Merge { commit, onto: tip.clone() })
            }
            _ => Job::Git(GitJob::Rebase { commit }),
        },
    )
}

fn next_merge_transition(task: &Task, commit: Commit) -> Option<Transition> {
    let (Some(pr), Some(readiness)) = (&task.pr, task.merge_readiness()) else {
        return Some(raise_fault(Fault::new(
            "There is no pull request to merge. The workflow needs `open-pr` first.",
            "",
        )));
    };
    match readiness {
        MergeReadiness::Closed => Some(raise_fault(Fault::new("The pull request is closed.", &pr.address))),
        _ if task.git_state.pushed() != Some(&commit) || readiness == MergeReadiness::HeadMoved => {
            Some(start_run(task, next_push_job(task, commit)))
        }
        _ if !is_merge_authorized(task) => Some(Transition::DecisionRaised(Decision::Merge { commit })),
        // Either the pull request left the queue unmerged, or the snapshot predates queueing. `MergePr`
        // fetches a new one.
        MergeReadiness::Waiting(ref reason)
            if pr.is_queued()
                && *reason != BlockReason::Queue
                && pr.snapshot().is_some_and(|snapshot| !snapshot.is_in_queue) =>
        {
            Some(start_run(task, ForgeJob::MergePr { commit }))
        }
        // A branch that was just updated keeps its reservation while its checks run.
        MergeReadiness::Waiting(reason) => (task.reservation.is_some()
            && (!reason.is_transient() || pr.poll_error().is_some()))
        .then_some(Transition::ReservationReleased {}),
        MergeReadiness::Behind
            if !matches!(
                get_last_run_result(task),
                Some(RunResult::Git(GitResult::TargetConfirmed { .. }))
            ) =>
        {
            with_reservation(task, get_landing_resource(task)?, Job::Git(GitJob::Rebase { commit }))
        }
        MergeReadiness::Behind | MergeReadiness::Ready => {
            with_reservation(task, get_landing_resource(task)?, Job::Forge(ForgeJob::MergePr { commit }))
        }
        // Each of these has already raised its forge event.
        MergeReadiness::Merged
        | MergeReadiness::HeadMoved
        | MergeReadiness::Conflicting
        | MergeReadiness::ChecksFailed => None,
    }
}

/// Returns `Push` if `commit` is already pushed or has passed the pre-push hook, and otherwise `PrePush`.
fn next_push_job(task: &Task, commit: Commit) -> Job {
    if task.git_state.pushed() == Some(&commit) || task.git_state.pre_push_verified() == Some(&commit) {
        GitJob::Push { commit }.into()
    } else {
        WorktreeJob::PrePush { commit }.into()
    }
}

fn get_landing_resource(task: &Task) -> Option<Resource> {
    Some(Resource::Landing(task.spec.destination.as_ref()?.project.clone()))
}

fn get_last_run_result(task: &Task) -> Option<&RunResult> {
    if let Some(PendingInput::RunFinished(_, result)) = task.step_state.pending_input() {
        Some(result)
    } else {
        None
    }
}
