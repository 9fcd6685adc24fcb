//! Rebases a task's commits onto the target, in the mirror. No ref is updated until the result is logged.

use qd_core::names::Commit;
use qd_core::run::result::{CommitRange, GitResult};
use qd_core::task::BranchState;

use super::integrate::{Integration, IntegrationStrategy};
use super::{Mirror, Target};
use crate::checkout::Checkout;
use crate::error::{DeliveryError, Result};

impl Mirror {
    /// Updates the task's commits to `target`. Returns `TargetConfirmed`, `Rebased` or `Conflicted`.
    pub async fn rebase_onto_target(
        &self,
        checkout: &Checkout,
        target: Target<'_>,
        branch_state: &BranchState,
    ) -> Result<GitResult> {
        let tip = self.fetch_target(checkout, target).await?;
        let follows_target = if tip == branch_state.head.base {
            self.find_dropped_commit(target, branch_state, &tip).await?.is_none()
        } else {
            target.remote.is_none()
                && self.adds_only_upstream_commits(checkout, target.branch, &tip, branch_state).await?
        };
        if follows_target {
            return Ok(GitResult::TargetConfirmed { tip });
        }
        self.move_onto(checkout, target, branch_state, tip).await
    }

    /// Moves the change's own commits to `onto`, or reports the conflict.
    pub(super) async fn move_onto(
        &self,
        checkout: &Checkout,
        target: Target<'_>,
        branch_state: &BranchState,
        onto: Commit,
    ) -> Result<GitResult> {
        let change = &branch_state.head;
        let dropped = self.find_dropped_commit(target, branch_state, &onto).await?;
        let is_dropped_in_range = dropped.as_ref().is_some_and(|dropped| *dropped != change.base);
        let strategy = if branch_state.external_commit.is_some() && target.remote.is_some() {
            // Other people's commits on a pushed branch are never rewritten.
            if let Some(dropped) = &dropped {
                return Err(DeliveryError::TargetRewritten { tip: onto, dropped: dropped.clone() });
            }
            IntegrationStrategy::Merge
        } else if is_dropped_in_range || self.has_merge_commits(change).await? {
            // A plain rebase would reapply the dropped commit, and would lose the changes in a merge commit.
            IntegrationStrategy::SquashAndRebase { dropped: dropped.as_ref() }
        } else {
            IntegrationStrategy::Rebase
        };
        Ok(match self.integrate(checkout, change, strategy, &onto).await? {
            Integration::Completed(commit) => GitResult::Rebased {
                from: change.commit.clone(),
                range: self.build_commit_range(checkout, onto, commit).await?,
            },
            Integration::Conflicted { files } => GitResult::Conflicted {
                output: format!("The target has moved to {onto}, and these files conflict with it:\n{files}"),
                onto,
            },
        })
    }

    /// Returns whether the captain's repository has the commit of `change`, or `target` has its content, as
    /// after a squash merge.
    pub async fn is_saved(
        &self,
        checkout: &Checkout,
        target: Target<'_>,
        change: &CommitRange,
    ) -> Result<bool> {
        if change.is_empty || checkout.contains_commit(&change.commit).await? {
            return Ok(true);
        }
        // If the remote is unreachable, assume that the change is not saved.
        let Ok(tip) = self.fetch_target(checkout, target).await else { return Ok(false) };
        let strategy = IntegrationStrategy::SquashAndRebase { dropped: None };
        match self.integrate(checkout, change, strategy, &tip).await? {
            Integration::Completed(commit) => {
                Ok(self.build_commit_range(checkout, tip, commit).await?.is_empty)
            }
            Integration::Conflicted { .. } => Ok(false),
        }
    }
}
