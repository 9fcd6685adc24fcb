//! Decides the parameters of the jobs that a runner executes in a worktree.

use std::time::Duration;

use crate::run::job::WorktreeJob;
use crate::run::result::ReportStatus;
use crate::task::{BranchState, Task};
use crate::text::{first_line, truncate_chars};
use crate::workflow::{Action, Step};

/// Upper bound of the timeout for starting or stopping services.
const MAX_SERVICES_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_SUBJECT_CHARS: usize = 72;

/// Returns the timeout of `job`, which `task` runs in `step`.
pub fn select_timeout(task: &Task, step: &Step, job: &WorktreeJob) -> Option<Duration> {
    let step_timeout = task.step_state.remaining_time();
    let project_timeout = task.settings.project.as_ref().map(|project| project.timeout);
    match job {
        WorktreeJob::Turn { .. } | WorktreeJob::Command => step_timeout,
        WorktreeJob::Check { .. } if matches!(step, Step::Action(Action::Check)) => {
            step_timeout.or(project_timeout)
        }
        WorktreeJob::StartServices | WorktreeJob::StopServices => {
            project_timeout.map(|timeout| timeout.min(MAX_SERVICES_TIMEOUT))
        }
        WorktreeJob::Prepare
        | WorktreeJob::Setup
        | WorktreeJob::Check { .. }
        | WorktreeJob::Capture
        | WorktreeJob::Checkout { .. }
        | WorktreeJob::PrePush { .. }
        | WorktreeJob::Clean { .. } => project_timeout,
    }
}

/// Returns the candidate messages for a commit of the worktree's uncommitted changes, in order of preference.
pub fn list_commit_messages(task: &Task, branch_state: &BranchState) -> Vec<String> {
    let report = task.step_state.turn().and_then(|turn| turn.report.as_ref());
    let summary = match report {
        Some(report) if report.status == ReportStatus::Done => first_line(&report.text),
        _ => "",
    };
    let mut subjects = Vec::new();
    if branch_state.head.is_empty {
        subjects.push(task.title().to_owned());
    }
    if !summary.is_empty() {
        subjects.push(summary.to_owned());
    }
    if subjects.is_empty() {
        subjects.push(format!("{} ({})", task.title(), task.state));
    }
    subjects.iter().map(|subject| truncate_chars(subject, MAX_SUBJECT_CHARS)).collect()
}
