//! The engine's own bare copy of a project.
//!
//! Worktrees borrow its objects, and the log names its commits, so it never prunes an object.

mod diff;
mod dropped;
mod history;
mod integrate;
mod lfs;
mod pack;
mod pr_template;
mod push;
mod rebase;
mod remote;
mod sign;
mod target;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use qd_core::names::{Branch, Commit, Remote, Seq, TaskId};
use qd_system::files::{self, PathContext};
use qd_system::git::Git;
use tokio::sync::Mutex;

pub use self::push::PushSpec;
use self::remote::SnapshotCache;
pub use self::target::StartCommit;
use crate::checkout::Checkout;
use crate::error::Result;
use crate::fetch::fetch_refspecs;

const MIRROR_SETTINGS: [&str; 11] = [
    "commit.gpgSign=false",
    "core.fsmonitor=false",
    "core.fsync=objects,reference",
    "core.hooksPath=/dev/null",
    "core.logAllRefUpdates=always",
    "gc.auto=0",
    "gc.pruneExpire=never",
    "gc.reflogExpire=never",
    "gc.reflogExpireUnreachable=never",
    "maintenance.auto=false",
    "uploadpack.allowAnySHA1InWant=true",
];

#[derive(Debug)]
pub struct Mirror {
    path: PathBuf,
    git: Git,
    /// Held while the mirror is created, its branches or tags change, or its scratch worktree exists.
    /// It is never held during a network call, since a local landing waits for it.
    sync_lock: Mutex<()>,
    snapshots: SnapshotCache,
}

/// The branch that a change will be merged into.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub branch: &'a Branch,
    /// The remote of `branch` for a pull request, or `None` for the captain's local branch.
    pub remote: Option<&'a Remote>,
}

impl Mirror {
    /// Creates a handle. The repository is created on first use. There must be only one `Mirror` per `path`.
    pub fn new(path: PathBuf) -> Self {
        Self {
            git: Git::for_exclusive_repository(&path),
            path,
            sync_lock: Mutex::default(),
            snapshots: SnapshotCache::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns a `Git` for the mirror with the remote access and signing settings of `checkout`.
    fn git_with_checkout_config(&self, checkout: &Checkout) -> Git {
        // Relative paths in these settings are resolved from the checkout's root.
        let git = self.git.with_directory(checkout.root());
        checkout.mirror_settings().into_iter().fold(git, |git, (key, value)| git.with_config(&key, value))
    }

    /// Creates the mirror if it does not exist.
    async fn ensure_initialized(&self, checkout: &Checkout) -> Result<()> {
        let _sync_guard = self.sync_lock.lock().await;
        if self.path.exists() {
            return Ok(());
        }
        let parent = self.path.parent().unwrap_or(&self.path);
        files::create_directory(parent)?;
        let temp_directory = tempfile::Builder::new().prefix(".new-").tempdir_in(parent).with_path(parent)?;
        let mut args: Vec<&OsStr> =
            ["clone", "--quiet", "--bare", "--dissociate", "--template="].map(OsStr::new).into();
        args.extend(MIRROR_SETTINGS.iter().flat_map(|setting| ["--config", setting]).map(OsStr::new));
        args.extend(["--".as_ref(), checkout.root().as_os_str(), temp_directory.path().as_os_str()]);
        let git = Git::in_directory(parent);
        git.run(&args).await?;
        // The captain's other branches would become stale, and could conflict with a later target's name.
        let git = git.with_directory(temp_directory.path()).with_variable("GIT_DIR", temp_directory.path());
        let deletions = git.run(&["for-each-ref", "--format=delete %(refname)", "refs/heads"]).await?;
        git.run_with_stdin(&["update-ref", "--stdin"], &deletions.bytes).await?;
        std::fs::rename(temp_directory.keep(), &self.path).with_path(&self.path)?;
        Ok(files::sync_directory(parent)?)
    }

    /// Packs loose refs and objects, because many of them slow git down. Unreachable objects are kept.
    pub async fn compact(&self) -> Result<()> {
        // The daemon may be using the mirror, so this process must not remove any git lock.
        let git = Git::in_directory(&self.path)
            .with_variable("GIT_DIR", &self.path)
            .with_config("core.fsync", "all");
        git.run(&["pack-refs", "--all"]).await?;
        Ok(git.run(&["repack", "-d", "-q", "--geometric=2", "--no-write-bitmap-index"]).await.map(drop)?)
    }

    /// Imports the `HEAD` of `bundle` as the ref of `task`.
    pub async fn import_bundle(&self, task: &TaskId, bundle: &Path) -> Result<()> {
        Ok(fetch_refspecs(&self.git, bundle.as_os_str(), &format!("+HEAD:{}", format_task_ref(task))).await?)
    }

    /// Imports the `HEAD` of `bundle`, from an abandoned host assignment, under a separate ref.
    pub async fn import_recovered_bundle(
        &self,
        task: &TaskId,
        assignment_id: Seq,
        bundle: &Path,
    ) -> Result<()> {
        let refspec = format!("+HEAD:refs/qd/late/{task}/{assignment_id}");
        Ok(fetch_refspecs(&self.git, bundle.as_os_str(), &refspec).await?)
    }

    /// Points the ref of `task`, which outlives its worktree, at `commit`.
    pub async fn update_task_ref(&self, task: &TaskId, commit: &Commit) -> Result<()> {
        Ok(self.git.run(&["update-ref", &format_task_ref(task), commit.as_str()]).await.map(drop)?)
    }
}

fn format_task_ref(task: &TaskId) -> String {
    format!("refs/qd/tasks/{task}")
}
