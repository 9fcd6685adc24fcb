//! Follows a task's target branch, and the project's tags, in the checkout and on its remotes.

use std::time::Duration;

use qd_core::names::{Branch, Commit, Remote};
use qd_system::git::GitError;
use qd_system::git_refs::{RefMap, TAG_PREFIX, list_refs, names_conflict, update_refs};

use super::remote::{RemoteBranch, RemoteSnapshot};
use super::{Mirror, Target};
use crate::checkout::Checkout;
use crate::error::{DeliveryError, Result};
use crate::fetch::{FETCH_TIMEOUT, REMOTE_TIMEOUT, fetch_objects};

const HEADS: &str = "refs/heads";
const REMOTE_TIPS: &str = "refs/qd/remotes";
const UPSTREAM_TIPS: &str = "refs/qd/upstream";

/// The commit from which a new task starts.
#[derive(Debug)]
pub struct StartCommit {
    pub commit: Commit,
    /// Set if the remote was unreachable, so that `commit` may be behind it.
    pub warning: Option<String>,
}

impl Target<'_> {
    /// Returns the mirror's ref that `fetch_target` updates. Its reflog has every tip that was fetched.
    pub(super) fn format_mirror_ref(&self) -> String {
        match self.remote {
            Some(remote) => format!("{REMOTE_TIPS}/{remote}/{}", self.branch),
            None => format!("{HEADS}/{}", self.branch),
        }
    }
}

impl Mirror {
    /// Returns the start commit of a new task. For local delivery, this is the local
    /// target, or its upstream if that is strictly ahead, and an unreachable remote is only a warning.
    pub async fn resolve_start_commit(&self, checkout: &Checkout, target: Target<'_>) -> Result<StartCommit> {
        let branch = target.branch;
        if let Some(remote) = target.remote {
            // Start from the remote, so that the captain's unpushed commits are not included in a pull
            // request.
            let snapshot = self.read_remote_target(checkout, remote, branch).await?;
            let tip = require_tip(snapshot.tip, remote, branch)?;
            // Cloning a worktree requires a branch with the target's name.
            self.set_ref(HEADS, branch.as_str(), &tip).await?;
            self.sync_tags(checkout, snapshot.tags).await?;
            return Ok(StartCommit { commit: tip, warning: None });
        }
        self.ensure_initialized(checkout).await?;
        let (upstream, warning) = match self.read_upstream(checkout, branch, REMOTE_TIMEOUT).await {
            Ok(snapshot) => (snapshot, None),
            Err(error) => {
                let tip = self.fetch_tracking_tip(checkout, branch).await?;
                let warning = format!("the remote was not read, so the start may be behind it: {error}");
                (RemoteSnapshot { tip, tags: RefMap::new() }, Some(warning))
            }
        };
        // The local target is read second, since it can move while the remote is read.
        let local = self.fetch_local_target(checkout, branch).await?;
        self.sync_tags(checkout, upstream.tags).await?;
        let commit = match upstream.tip {
            Some(tip) if self.git.is_ancestor(local.as_str(), tip.as_str()).await? => tip,
            _ => local,
        };
        Ok(StartCommit { commit, warning })
    }

    /// Fetches the target, and returns its tip.
    pub(super) async fn fetch_target(&self, checkout: &Checkout, target: Target<'_>) -> Result<Commit> {
        let Some(remote) = target.remote else {
            return self.fetch_local_target(checkout, target.branch).await;
        };
        let snapshot = self.read_remote_target(checkout, remote, target.branch).await?;
        require_tip(snapshot.tip, remote, target.branch)
    }

    pub(super) async fn read_remote_target(
        &self,
        checkout: &Checkout,
        remote: &Remote,
        target: &Branch,
    ) -> Result<RemoteSnapshot> {
        self.ensure_initialized(checkout).await?;
        let branch = RemoteBranch {
            url: checkout.get_fetch_url(remote)?.into(),
            reference: format!("{HEADS}/{target}"),
        };
        let snapshot =
            self.read_remote(checkout, &branch, FETCH_TIMEOUT).await.map_err(DeliveryError::Unreachable)?;
        if let Some(tip) = &snapshot.tip {
            self.set_ref(REMOTE_TIPS, &format!("{remote}/{target}"), tip).await?;
        }
        Ok(snapshot)
    }

    /// Reads the remote branch that the local `target` follows. The snapshot is empty if it follows none.
    pub(super) async fn read_upstream(
        &self,
        checkout: &Checkout,
        target: &Branch,
        timeout: Duration,
    ) -> Result<RemoteSnapshot, GitError> {
        let Some(upstream) = checkout.find_upstream(target) else { return Ok(RemoteSnapshot::default()) };
        let branch = RemoteBranch { url: upstream.url.into(), reference: upstream.reference };
        let snapshot = self.read_remote(checkout, &branch, timeout).await?;
        if let Some(tip) = &snapshot.tip {
            self.set_ref(UPSTREAM_TIPS, target.as_str(), tip).await?;
        }
        Ok(snapshot)
    }

    /// Returns the commit at which the checkout last saw the upstream of `target`.
    pub(super) async fn fetch_tracking_tip(
        &self,
        checkout: &Checkout,
        target: &Branch,
    ) -> Result<Option<Commit>> {
        let Some(upstream) = checkout.find_upstream(target) else { return Ok(None) };
        let tip: Option<Commit> = checkout.git.resolve_commit(&upstream.tracking_ref).await?;
        fetch_objects(&self.git, checkout.root(), tip.iter().map(Commit::as_str)).await?;
        Ok(tip)
    }

    /// Updates the mirror's `target` to the tip in `checkout`.
    async fn fetch_local_target(&self, checkout: &Checkout, target: &Branch) -> Result<Commit> {
        self.ensure_initialized(checkout).await?;
        let reference = format!("{HEADS}/{target}");
        let (tip, mirror_tip) =
            tokio::join!(checkout.resolve_tip(target), self.git.resolve_commit::<Commit>(&reference));
        let tip = tip?;
        if mirror_tip?.as_ref() != Some(&tip) {
            fetch_objects(&self.git, checkout.root(), [tip.as_str()]).await?;
            self.set_ref(HEADS, target.as_str(), &tip).await?;
        }
        Ok(tip)
    }

    /// Sets `namespace/name`, and deletes the refs of renamed branches that conflict with it.
    async fn set_ref(&self, namespace: &str, name: &str, commit: &Commit) -> Result<(), GitError> {
        let _sync_guard = self.sync_lock.lock().await;
        let current = list_refs(&self.git, &[namespace]).await?;
        let expected = RefMap::from([(format!("{namespace}/{name}"), commit.to_string())]);
        update_refs(&self.git, &current, &expected, |_| false).await
    }

    /// Replaces the mirror's tags with the checkout's, and those of `remote_tags` that do not conflict with them.
    async fn sync_tags(&self, checkout: &Checkout, remote_tags: RefMap) -> Result<()> {
        let _sync_guard = self.sync_lock.lock().await;
        let (mut expected, current) =
            tokio::try_join!(list_refs(&checkout.git, &[TAG_PREFIX]), list_refs(&self.git, &[TAG_PREFIX]))?;
        let changed = expected.iter().filter(|(name, object)| current.get(*name) != Some(object));
        let changed: Vec<_> = changed.map(|(_, object)| object.as_str()).collect();
        fetch_objects(&self.git, checkout.root(), changed).await?;
        for (name, object) in remote_tags {
            if !expected.contains_key(&name) && !expected.keys().any(|other| names_conflict(other, &name)) {
                expected.insert(name, object);
            }
        }
        Ok(update_refs(&self.git, &current, &expected, |_| true).await?)
    }
}

fn require_tip(tip: Option<Commit>, remote: &Remote, branch: &Branch) -> Result<Commit> {
    tip.ok_or_else(|| DeliveryError::NoRemoteBranch { remote: remote.clone(), branch: branch.clone() })
}
