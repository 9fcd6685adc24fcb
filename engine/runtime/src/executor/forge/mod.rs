//! Executes the jobs that access a forge. Each reads the forge before it writes, so it can be repeated.

mod checks;
mod context;
mod description;
mod merge;
mod open_pr;
#[cfg(test)]
mod tests;

use qd_core::run::job::{ForgeJob, PrFailureKind};
use qd_core::run::result::RunResult;

pub(super) use self::context::{ForgeContext, TaskAccess};
use crate::error::Result;

/// Returns a `ForgeResult`, or a `GitResult` if the task's commits have to change first.
pub(super) async fn execute(context: &ForgeContext<'_>, job: &ForgeJob) -> Result<RunResult> {
    Ok(match job {
        ForgeJob::OpenPr => open_pr::open_or_update_pr(context).await?.into(),
        ForgeJob::RerunChecks => checks::rerun_failed_jobs(context).await?.into(),
        ForgeJob::FetchPrFailure { failure_kind: PrFailureKind::Conflict } => {
            merge::describe_conflict(context).await?.into()
        }
        ForgeJob::FetchPrFailure { failure_kind: PrFailureKind::Checks } => {
            checks::fetch_check_logs(context).await?.into()
        }
        ForgeJob::MergePr { commit } => merge::merge_pr(context, commit).await?,
        ForgeJob::Dequeue => merge::dequeue_pr(context).await?.into(),
    })
}
