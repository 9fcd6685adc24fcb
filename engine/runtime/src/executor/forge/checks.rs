//! Reruns a pull request's failed checks, and fetches their logs.
//!
//! Both jobs act only on the snapshot that the task evaluated. They report any other, so that the state
//! machine decides again.

use qd_core::run::result::ForgeResult;

use super::context::ForgeContext;
use crate::error::Result;

pub(super) async fn rerun_failed_jobs(context: &ForgeContext<'_>) -> Result<ForgeResult> {
    let pr = context.require_pr()?;
    let live = context.forge.fetch_snapshot(pr.address).await?;
    if pr.snapshot != Some(&live) {
        return Ok(ForgeResult::PrRead(live));
    }
    if !context.forge.capabilities().can_rerun_jobs {
        return Ok(ForgeResult::ChecksRerun { jobs: Vec::new() });
    }
    let failed_jobs: Vec<_> = live
        .counted_checks(&context.settings.ignore_checks)
        .filter_map(|check| check.failure()?.job)
        .collect();
    let jobs = context.forge.rerun_failed_jobs(context.branches.repo, &failed_jobs).await?;
    Ok(ForgeResult::ChecksRerun { jobs })
}

/// Describes the failures that the task caused, which excludes checks that also fail on the target.
pub(super) async fn fetch_check_logs(context: &ForgeContext<'_>) -> Result<ForgeResult> {
    let pr = context.require_pr()?;
    let live = context.forge.fetch_snapshot(pr.address).await?;
    if pr.snapshot != Some(&live) {
        return Ok(ForgeResult::PrRead(live));
    }
    let failed_checks: Vec<_> = live
        .counted_checks(&context.settings.ignore_checks)
        .filter(|check| check.failure().is_some_and(|failure| !failure.fails_on_target))
        .cloned()
        .collect();
    let output = context.forge.describe_failed_checks(context.branches.repo, &failed_checks).await?;
    Ok(ForgeResult::CheckLogsFetched { output })
}
