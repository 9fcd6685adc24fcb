//! Reads a remote into the mirror. A fetch writes only objects, so it needs no lock that a local operation waits for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use qd_core::names::Commit;
use qd_system::git::GitError;
use qd_system::git_refs::{RefMap, TAG_PREFIX};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Mirror;
use crate::checkout::Checkout;
use crate::fetch::{REMOTE_TIMEOUT, fetch_objects};

/// A branch of a remote repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct RemoteBranch {
    pub url: String,
    /// The full ref name on the remote.
    pub reference: String,
}

/// The state of a remote at one time. The mirror has all the objects that the snapshot refers to.
#[derive(Debug, Clone, Default)]
pub(super) struct RemoteSnapshot {
    /// `None` if the remote has no such branch.
    pub tip: Option<Commit>,
    /// The remote's tags of commits that the mirror has.
    pub tags: RefMap,
}

#[derive(Debug)]
struct CachedSnapshot {
    started_at: Instant,
    snapshot: RemoteSnapshot,
}

/// The last snapshot of each remote branch. An entry is locked while its remote is read.
#[derive(Debug, Default)]
pub(super) struct SnapshotCache(
    parking_lot::Mutex<HashMap<RemoteBranch, Arc<Mutex<Option<CachedSnapshot>>>>>,
);

impl SnapshotCache {
    fn get_entry(&self, branch: &RemoteBranch) -> Arc<Mutex<Option<CachedSnapshot>>> {
        let mut entries = self.0.lock();
        Arc::clone(entries.entry(branch.clone()).or_default())
    }
}

impl Mirror {
    /// Returns a snapshot that was started after this call. Concurrent callers share one.
    /// `timeout` includes the wait for an earlier caller.
    pub(super) async fn read_remote(
        &self,
        checkout: &Checkout,
        branch: &RemoteBranch,
        timeout: Duration,
    ) -> Result<RemoteSnapshot, GitError> {
        let requested_at = Instant::now();
        let entry = self.snapshots.get_entry(branch);
        let read = async {
            let mut cached = entry.lock().await;
            if let Some(cached) = cached.as_ref().filter(|cached| cached.started_at >= requested_at) {
                return Ok(cached.snapshot.clone());
            }
            let started_at = Instant::now();
            let snapshot = self.fetch_snapshot(checkout, branch).await?;
            *cached = Some(CachedSnapshot { started_at, snapshot: snapshot.clone() });
            Ok(snapshot)
        };
        match tokio::time::timeout(timeout, read).await {
            Ok(result) => result,
            Err(_) => Err(GitError::TimedOut { subcommand: "fetch".into(), timeout }),
        }
    }

    async fn fetch_snapshot(
        &self,
        checkout: &Checkout,
        branch: &RemoteBranch,
    ) -> Result<RemoteSnapshot, GitError> {
        let git = self.git_with_checkout_config(checkout);
        let args = ["ls-remote", "--heads", "--tags", "--", &branch.url];
        let lines = git.clone().with_timeout(REMOTE_TIMEOUT).run(&args).await?.lines();
        let advertised: HashMap<&str, &str> = lines
            .iter()
            .filter_map(|line| line.split_once('\t'))
            .map(|(object, name)| (name, object))
            .collect();

        let tip: Option<Commit> = advertised.get(branch.reference.as_str()).and_then(|tip| tip.parse().ok());
        fetch_objects(&git, &branch.url, tip.iter().map(Commit::as_str)).await?;

        // Fetching every tag would also fetch the history that a shallow clone omits.
        let present = self.find_objects(advertised.values().copied()).await?;
        let mut tags = RefMap::new();
        for (&name, &object) in &advertised {
            let peeled = advertised.get(format!("{name}^{{}}").as_str()).unwrap_or(&object);
            if name.starts_with(TAG_PREFIX) && !name.ends_with("^{}") && present.contains(*peeled) {
                tags.insert(name.to_owned(), object.to_owned());
            }
        }
        let missing = tags.values().map(String::as_str).filter(|object| !present.contains(*object));
        fetch_objects(&git, &branch.url, missing).await?;
        Ok(RemoteSnapshot { tip, tags })
    }
}
