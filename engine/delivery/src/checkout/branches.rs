//! Queries the checkout's branches and their history.

use qd_core::names::{Branch, Commit};
use qd_core::text::redact_url_credentials;

use super::Checkout;
use crate::error::{DeliveryError, Result};

/// The remote branch that a local branch tracks.
pub(crate) struct Upstream<'a> {
    pub url: &'a str,
    pub reference: String,
    /// The remote-tracking ref in the checkout.
    pub tracking_ref: String,
}

impl Checkout {
    /// Returns the `origin` URL for a worktree, so that relative submodule URLs resolve as in this
    /// repository.
    pub fn get_origin_url(&self, target: &Branch) -> String {
        match self.find_upstream(target) {
            Some(upstream) if upstream.url.contains(':') => redact_url_credentials(upstream.url),
            Some(upstream) => self.root().join(upstream.url).display().to_string(),
            None => self.root().display().to_string(),
        }
    }

    pub(crate) fn find_upstream(&self, target: &Branch) -> Option<Upstream<'_>> {
        let remote = self.get_setting(&format!("branch.{target}.remote")).unwrap_or("origin");
        let merge = self.get_setting(&format!("branch.{target}.merge"));
        let branch = merge.and_then(|merge| merge.strip_prefix("refs/heads/")).unwrap_or(target.as_str());
        Some(Upstream {
            url: self.get_setting_values(&format!("remote.{remote}.url")).first()?,
            reference: format!("refs/heads/{branch}"),
            tracking_ref: format!("refs/remotes/{remote}/{branch}"),
        })
    }

    /// Validates that a task can start in this repository, and returns `target` or the default target.
    pub async fn resolve_target(&self, target: Option<&Branch>) -> Result<Branch> {
        let target = match target {
            Some(target) => target.clone(),
            None => self.detect_default_target().await?,
        };
        self.resolve_tip(&target).await?;
        self.get_identity()?;
        Ok(target)
    }

    /// Returns the remote's default branch, or else the checked-out branch.
    async fn detect_default_target(&self) -> Result<Branch> {
        for (reference, prefix) in
            [("refs/remotes/origin/HEAD", "refs/remotes/origin/"), ("HEAD", "refs/heads/")]
        {
            let name = self.git.run_optional(&["symbolic-ref", "--quiet", reference]).await?;
            if let Some(branch) = name.and_then(|name| name.text().strip_prefix(prefix)?.parse().ok()) {
                return Ok(branch);
            }
        }
        Err(DeliveryError::DetachedHead(self.root().to_owned()))
    }

    /// Returns the tip of `target`, or of its remote-tracking ref if there is no local branch.
    pub async fn resolve_tip(&self, target: &Branch) -> Result<Commit> {
        let references = [
            Some(format!("refs/heads/{target}")),
            self.find_upstream(target).map(|upstream| upstream.tracking_ref),
        ];
        for reference in references.into_iter().flatten() {
            if let Some(commit) = self.git.resolve_commit(&reference).await? {
                return Ok(commit);
            }
        }
        let path = self.root().to_owned();
        Err(match self.git.resolve_commit::<Commit>("HEAD").await? {
            None => DeliveryError::NoCommits(path),
            Some(_) => DeliveryError::TargetNotFound { path, target: target.clone() },
        })
    }

    /// Returns whether the local `branch` exists and has commits that are not on `target`.
    pub async fn is_ahead(&self, branch: &Branch, target: &Branch) -> Result<bool> {
        let Some(tip) = self.git.resolve_commit::<Commit>(&format!("refs/heads/{branch}")).await? else {
            return Ok(false);
        };
        Ok(!self.git.is_ancestor(tip.as_str(), self.resolve_tip(target).await?.as_str()).await?)
    }

    /// Returns whether `commit` is reachable from any branch or tag.
    pub(crate) async fn contains_commit(&self, commit: &Commit) -> Result<bool> {
        if self.git.resolve_commit::<Commit>(commit.as_str()).await?.is_none() {
            return Ok(false);
        }
        let args = [
            "for-each-ref",
            "--count=1",
            "--contains",
            commit.as_str(),
            "refs/heads",
            "refs/remotes",
            "refs/tags",
        ];
        Ok(!self.git.run(&args).await?.is_empty())
    }

    /// Returns the oldest first-parent ancestor of `target`.
    pub async fn find_root_commit(&self, target: &Branch) -> Result<Commit> {
        let tip = self.resolve_tip(target).await?;
        Ok(self
            .git
            .run(&["rev-list", "--first-parent", "--max-parents=0", tip.as_str(), "--"])
            .await?
            .parse()?)
    }

    pub async fn has_any_commit(&self, commits: &[Commit]) -> Result<bool> {
        for commit in commits {
            if self.git.resolve_commit::<Commit>(commit.as_str()).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether `branch` exists neither locally nor as a remote-tracking branch.
    pub async fn is_branch_deleted(&self, branch: &Branch) -> Result<bool> {
        match self.resolve_tip(branch).await {
            Ok(_) => Ok(false),
            Err(DeliveryError::TargetNotFound { .. }) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Returns whether the local `branch` is missing, and another branch's reflog shows that it was renamed.
    pub async fn is_branch_renamed(&self, branch: &Branch) -> Result<bool> {
        if self.git.resolve_commit::<Commit>(&format!("refs/heads/{branch}")).await?.is_some() {
            return Ok(false);
        }
        let pattern = format!("--grep-reflog=Branch: renamed refs/heads/{branch} to ");
        let args = ["log", "--walk-reflogs", "--branches", "--fixed-strings", "--format=%H", &pattern, "--"];
        Ok(!self.git.run(&args).await?.is_empty())
    }
}
