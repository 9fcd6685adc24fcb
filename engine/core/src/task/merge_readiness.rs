//! Whether a task's pull request can be merged.

use super::Task;
use crate::forge::{
    BlockReason, CiStatus, ExpectedMerge, MergeReadiness, MergeStatus, PrState, PrSubscription,
};
use crate::names::Commit;

impl Task {
    pub fn ci_status(&self) -> Option<CiStatus> {
        Some(self.pr.as_ref()?.ci_status(self.settings.ignored_checks()))
    }

    /// Returns what to poll for the task's pull request, or `None` if it has none or that was deleted.
    pub fn get_pr_subscription(&self) -> Option<PrSubscription> {
        let pr = self.pr.as_ref().filter(|pr| !pr.is_deleted())?;
        let project = self.settings.project.as_ref()?;
        Some(PrSubscription {
            pr: pr.address.clone(),
            seen_comment_ids: pr.seen_comment_ids().clone(),
            trusted_reviewers: Some(project.pr.trusted_reviewers.clone()),
        })
    }

    /// Returns what the merge of `commit` expects to find on the forge, or `None` without a pull request.
    pub fn get_expected_merge<'a>(&'a self, commit: &'a Commit) -> Option<ExpectedMerge<'a>> {
        let pr = self.pr.as_ref()?;
        Some(ExpectedMerge {
            commit,
            snapshot: pr.snapshot(),
            is_ready: self.merge_readiness() == Some(MergeReadiness::Ready),
            is_queued: pr.is_queued(),
        })
    }

    /// Returns whether the project has a check, or the pull request has checks on the forge.
    pub(crate) fn has_checks(&self) -> bool {
        self.settings.check().is_some() || self.ci_status().is_some_and(|status| status != CiStatus::Absent)
    }

    pub fn merge_readiness(&self) -> Option<MergeReadiness> {
        let pr = self.pr.as_ref()?;
        let snapshot = match pr.snapshot() {
            _ if pr.is_deleted() => return Some(MergeReadiness::Closed),
            None => return Some(MergeReadiness::Waiting(BlockReason::Forge)),
            Some(snapshot) => snapshot,
        };
        let reason = match (snapshot.state, snapshot.merge_status, self.ci_status()?) {
            (PrState::Merged, ..) => return Some(MergeReadiness::Merged),
            (PrState::Closed, ..) => return Some(MergeReadiness::Closed),
            _ if self.git_state.pushed() != Some(&snapshot.head) => return Some(MergeReadiness::HeadMoved),
            _ if snapshot.target != self.spec.destination.as_ref()?.target.as_str() => {
                BlockReason::Retargeted
            }
            (_, MergeStatus::Conflicting, _) => return Some(MergeReadiness::Conflicting),
            (_, _, CiStatus::Failed) => return Some(MergeReadiness::ChecksFailed),
            (_, _, CiStatus::Pending) => BlockReason::Checks,
            (_, _, CiStatus::FailedOnTarget) => {
                let failed = snapshot
                    .counted_checks(self.settings.ignored_checks())
                    .filter(|check| check.failure().is_some());
                BlockReason::Target(failed.map(|check| check.name.clone()).collect())
            }
            _ if snapshot.is_in_queue => BlockReason::Queue,
            _ if snapshot.is_draft => BlockReason::Draft,
            (_, MergeStatus::Unknown, _) => BlockReason::Forge,
            // The captain's approval overrides a review that the forge does not require.
            (_, merge_status, _)
                if snapshot.review.is_some()
                    && (merge_status != MergeStatus::Mergeable || !self.git_state.is_approved()) =>
            {
                BlockReason::Review
            }
            (_, MergeStatus::Blocked, _) if snapshot.has_unresolved_threads => BlockReason::Threads,
            (_, MergeStatus::Blocked, _) => BlockReason::Protection,
            (_, MergeStatus::Behind, _) => return Some(MergeReadiness::Behind),
            (_, MergeStatus::Mergeable, _) => return Some(MergeReadiness::Ready),
        };
        Some(MergeReadiness::Waiting(reason))
    }
}
