//! Merges a pull request, removes it from the forge's merge queue, and describes its conflict.

use qd_core::forge::{ExpectedMerge, MergeAction, PrObservation, PrRef, PrSnapshot, PrState, plan_merge};
use qd_core::names::Commit;
use qd_core::run::result::{ForgeResult, GitResult, RunResult};
use qd_forge::MergeOutcome;

use super::context::{ForgeContext, missing_field_error};
use crate::error::{Error, Result};

/// Merges `commit` if the pull request still equals the snapshot that the task evaluated.
pub(super) async fn merge_pr(context: &ForgeContext<'_>, commit: &Commit) -> Result<RunResult> {
    // Git is read first, so that the live snapshot is as recent as possible. The result, even if it is an
    // error, matters only if the merge proceeds.
    let rewrite_result = context.task_access.remove_dropped_commits().await;
    let forge = context.forge;
    let pr = context.require_pr()?;
    let subscription = pr.subscription.as_ref().ok_or_else(|| missing_field_error(context.task_id, "pr"))?;
    let live = match forge.poll_pull_requests(std::slice::from_ref(subscription)).await.remove(0)? {
        PrObservation::Found { snapshot, comments } if comments.is_empty() => snapshot,
        // Comments posted since the last poll must be handled before merging.
        observation => {
            context.task_access.record_observation(pr.address, observation).await?;
            return Ok(ForgeResult::PrRead(forge.fetch_snapshot(pr.address).await?).into());
        }
    };
    let expected =
        ExpectedMerge { commit, snapshot: pr.snapshot, is_ready: pr.is_ready, is_queued: pr.is_queued };
    match plan_merge(expected, &live) {
        MergeAction::Merge => match rewrite_result? {
            Some(rewrite) => Ok(rewrite.into()),
            None => Ok(send_merge_request(context, pr.address, &live).await?.into()),
        },
        MergeAction::ReportSnapshot => Ok(ForgeResult::PrRead(live).into()),
        MergeAction::ReportEnqueued => Ok(ForgeResult::Enqueued {}.into()),
        MergeAction::ReportDequeued => Ok(ForgeResult::Dequeued {}.into()),
        MergeAction::Defer => Err(Error::unavailable(format!(
            "{} reports that the branch is behind its target, although it is up to date",
            forge.display_name()
        ))),
    }
}

async fn send_merge_request(
    context: &ForgeContext<'_>,
    pr: &PrRef,
    snapshot: &PrSnapshot,
) -> Result<ForgeResult> {
    let forge = context.forge;
    let response = forge.merge_pull_request(pr, snapshot, context.settings.merge_method).await;
    if matches!(response, Ok(MergeOutcome::Enqueued)) {
        return Ok(ForgeResult::Enqueued {});
    }
    // A request that failed may have taken effect, so only a new snapshot determines the result.
    let updated = forge.fetch_snapshot(pr).await?;
    if updated.is_in_queue {
        return Ok(ForgeResult::Enqueued {});
    }
    if updated != *snapshot {
        return Ok(ForgeResult::PrRead(updated));
    }
    response?;
    Err(Error::unavailable(format!(
        "{} accepted the merge, but does not report it yet",
        forge.display_name()
    )))
}

pub(super) async fn dequeue_pr(context: &ForgeContext<'_>) -> Result<ForgeResult> {
    let pr = context.require_pr()?;
    let live = context.forge.fetch_snapshot(pr.address).await?;
    if live.state != PrState::Open {
        return Ok(ForgeResult::PrRead(live));
    }
    if live.is_in_queue {
        context.forge.dequeue_pull_request(pr.address, &live).await?;
    }
    Ok(ForgeResult::Dequeued {})
}

/// Reproduces the conflict that the forge reports, so that a worker can resolve it.
pub(super) async fn describe_conflict(context: &ForgeContext<'_>) -> Result<GitResult> {
    match context.task_access.rebase_onto_target().await? {
        // Git may rebase cleanly although the forge reports a conflict. The forge's status blocks the merge.
        GitResult::Rebased { range, .. } => Ok(GitResult::Conflicted {
            output: format!("The pull request conflicts with the target, which is at {}.", range.base),
            onto: range.base,
        }),
        GitResult::TargetConfirmed { .. } => Err(Error::unavailable(format!(
            "{} reports a conflict, although the branch is up to date with its target",
            context.forge.display_name()
        ))),
        result => Ok(result),
    }
}
