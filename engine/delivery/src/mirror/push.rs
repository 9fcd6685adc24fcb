//! Pushes a task's branch from the mirror, and merges the commits that others have pushed to it.

use std::collections::HashMap;

use qd_core::event::ForgeRemotes;
use qd_core::names::{Branch, Commit};
use qd_core::run::result::GitResult;
use qd_core::task::BranchState;

use super::integrate::{Integration, IntegrationStrategy};
use super::remote::RemoteBranch;
use super::{Mirror, Target};
use crate::checkout::Checkout;
use crate::error::{DeliveryError, Result};
use crate::fetch::{FETCH_TIMEOUT, REMOTE_TIMEOUT};

#[derive(Debug)]
pub struct PushSpec<'a> {
    pub forge: &'a ForgeRemotes,
    pub target: &'a Branch,
    pub branch: &'a Branch,
    /// Whether the task owns the remote branch. If not, and the name is in use, a numeric suffix is added.
    pub owns_branch: bool,
    /// The commit that the engine last pushed. It is the only tip that a push may overwrite.
    pub pushed: Option<&'a Commit>,
    pub branch_state: &'a BranchState,
}

struct PushDestination {
    branch: Branch,
    /// `None` if the remote does not have `branch`.
    tip: Option<Commit>,
}

impl Mirror {
    /// Pushes the task's commit, unless that would overwrite someone else's commits. This is idempotent.
    pub async fn push_branch(&self, checkout: &Checkout, spec: &PushSpec<'_>) -> Result<GitResult> {
        let PushSpec { forge, pushed, branch_state, .. } = *spec;
        let url = checkout.get_push_url(&forge.push_remote)?;
        let commit = &branch_state.head.commit;
        if let Some(remote_commit) = &branch_state.external_commit
            && !self.git.is_ancestor(remote_commit.as_str(), commit.as_str()).await?
        {
            let output = format!(
                "The branch no longer has {remote_commit}, which someone else pushed to it. Their commits must stay as they are."
            );
            return Ok(GitResult::Diverged { remote_commit: remote_commit.clone(), output });
        }
        let PushDestination { branch, tip: remote_tip } =
            self.resolve_push_destination(checkout, url, spec).await?;
        if remote_tip.as_ref() == Some(commit) {
            return Ok(GitResult::Pushed { commit: commit.clone(), branch });
        }
        if let Some(remote_commit) = remote_tip.as_ref().filter(|remote_tip| Some(*remote_tip) != pushed) {
            if self.fetch_branch(checkout, url, &branch).await?.as_ref() != Some(remote_commit) {
                return Ok(GitResult::TargetMoved {});
            }
            let is_included = self.git.is_ancestor(remote_commit.as_str(), commit.as_str()).await?;
            let dropped = match pushed {
                Some(pushed) if !self.git.is_ancestor(pushed.as_str(), remote_commit.as_str()).await? => {
                    Some(pushed)
                }
                _ => None,
            };
            // A commit that someone removed from the branch must not be restored as an ancestor of newer
            // commits.
            if let Some(dropped) = dropped.filter(|dropped| *dropped != commit)
                && (!is_included || self.git.is_ancestor(dropped.as_str(), commit.as_str()).await?)
            {
                return Err(DeliveryError::BranchRewritten {
                    remote_tip: remote_commit.clone(),
                    dropped: dropped.clone(),
                });
            }
            if !is_included || dropped == Some(commit) {
                return self.merge_remote_commits(checkout, spec, remote_commit.clone()).await;
            }
        }
        let target = Target { branch: spec.target, remote: Some(&forge.remote) };
        if let Some(result) = self.remove_dropped_commits(checkout, target, branch_state).await? {
            return Ok(result);
        }
        self.push_lfs_objects(checkout, url, &branch_state.head).await?;
        // The lease makes the remote reject the push if the branch has changed since `remote_tip` was read.
        let lease = format!(
            "--force-with-lease=refs/heads/{branch}:{}",
            remote_tip.as_ref().map_or("", Commit::as_str)
        );
        let args = [
            "push",
            "--quiet",
            "--no-follow-tags",
            "--recurse-submodules=no",
            &lease,
            "--",
            url,
            &format!("{commit}:refs/heads/{branch}"),
        ];
        match self.git_with_checkout_config(checkout).run(&args).await {
            Ok(_) => Ok(GitResult::Pushed { commit: commit.clone(), branch }),
            Err(_) if self.resolve_push_destination(checkout, url, spec).await?.tip != remote_tip => {
                Ok(GitResult::TargetMoved {})
            }
            Err(error) => Err(DeliveryError::PushRejected(error)),
        }
    }

    /// Returns the remote branch to push to, and its current tip.
    async fn resolve_push_destination(
        &self,
        checkout: &Checkout,
        url: &str,
        spec: &PushSpec<'_>,
    ) -> Result<PushDestination> {
        let pattern = format!("refs/heads/{}*", spec.branch);
        let lines = self
            .git_with_checkout_config(checkout)
            .with_timeout(REMOTE_TIMEOUT)
            .run(&["ls-remote", "--", url, &pattern])
            .await;
        let lines = lines.map_err(DeliveryError::Unreachable)?.lines();
        let tips: HashMap<_, Commit> = lines
            .iter()
            .filter_map(|line| line.split_once("\trefs/heads/"))
            .filter_map(|(commit, name)| Some((name, commit.parse().ok()?)))
            .collect();
        let mut branch = spec.branch.clone();
        for number in 2.. {
            if spec.owns_branch
                || tips
                    .get(branch.as_str())
                    .is_none_or(|remote_tip| *remote_tip == spec.branch_state.head.commit)
            {
                break;
            }
            branch = format!("{}-{number}", spec.branch).parse().map_err(std::io::Error::other)?;
        }
        Ok(PushDestination { tip: tips.get(branch.as_str()).cloned(), branch })
    }

    /// Fetches a branch from a URL or a path, and returns its tip, or `None` if there is no such branch.
    async fn fetch_branch(&self, checkout: &Checkout, url: &str, branch: &Branch) -> Result<Option<Commit>> {
        let branch = RemoteBranch { url: url.into(), reference: format!("refs/heads/{branch}") };
        let snapshot = self.read_remote(checkout, &branch, FETCH_TIMEOUT).await;
        Ok(snapshot.map_err(DeliveryError::Unreachable)?.tip)
    }

    /// Returns the tip of an existing `branch` that a task continues. With `forge`, this is the newer of the
    /// remote and local branches. Otherwise it is the local branch.
    pub async fn fetch_existing_branch(
        &self,
        checkout: &Checkout,
        forge: Option<&ForgeRemotes>,
        branch: &Branch,
    ) -> Result<Commit> {
        let local = self.fetch_branch(checkout, &checkout.root().display().to_string(), branch).await?;
        let remote = match forge {
            Some(forge) => {
                self.fetch_branch(checkout, checkout.get_push_url(&forge.push_remote)?, branch).await?
            }
            None => None,
        };
        match (remote, local) {
            (Some(remote), Some(local)) if self.git.is_ancestor(remote.as_str(), local.as_str()).await? => {
                Ok(local)
            }
            (Some(remote), Some(local)) if !self.git.is_ancestor(local.as_str(), remote.as_str()).await? => {
                Err(DeliveryError::BranchDiverged { branch: branch.clone(), local, remote })
            }
            (Some(tip), _) | (None, Some(tip)) => Ok(tip),
            (None, None) => Err(DeliveryError::NoBranchToContinue(branch.clone())),
        }
    }

    /// Merges `remote_commit` into the task's commits, or fast-forwards to it if the task has no unpushed commit.
    /// The history of `remote_commit` is never rewritten.
    async fn merge_remote_commits(
        &self,
        checkout: &Checkout,
        spec: &PushSpec<'_>,
        remote_commit: Commit,
    ) -> Result<GitResult> {
        let change = &spec.branch_state.head;
        let tip = self
            .fetch_target(checkout, Target { branch: spec.target, remote: Some(&spec.forge.remote) })
            .await?;
        let is_fast_forward = spec.pushed == Some(&change.commit)
            || self.git.is_ancestor(change.commit.as_str(), remote_commit.as_str()).await?;
        let commit = if is_fast_forward {
            remote_commit.clone()
        } else {
            match self.integrate(checkout, change, IntegrationStrategy::Merge, &remote_commit).await? {
                Integration::Completed(merged) => merged,
                Integration::Conflicted { files } => {
                    let output = format!(
                        "Someone else has pushed {remote_commit} to the branch, and these files conflict with it:\n{files}"
                    );
                    return Ok(GitResult::Diverged { remote_commit, output });
                }
            }
        };
        let base_candidates: Vec<_> = spec.branch_state.base_candidates().into_iter().chain([&tip]).collect();
        let mut range = self
            .find_commit_range(checkout, &commit, &base_candidates)
            .await?
            .ok_or(DeliveryError::UnrelatedHistories)?;
        range.needs_signing &= !is_fast_forward;
        Ok(GitResult::RemoteCommitsMerged { remote_commit, range })
    }
}
