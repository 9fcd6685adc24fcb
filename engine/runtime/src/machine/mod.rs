//! The machines that run a task's processes: the daemon's own, or a remote host.

mod connection_pool;
#[cfg(test)]
pub(crate) mod fake;
pub(crate) mod leases;
mod local;
mod remote;
pub(crate) mod run_follower;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use qd_core::names::{Branch, Commit, RunId, Seq, TaskId};
use qd_core::task::HostAssignment;
use qd_delivery::Mirror;
use qd_workers::host::{HostEndpoint, Program, ProgramOutput, Relay};
use qd_workers::{RunDirectory, RunnerClient};

pub(crate) use self::connection_pool::{ConnectionPool, RECONNECT_BACKOFF};
pub(crate) use self::local::LocalMachine;
pub(crate) use self::remote::RemoteMachine;
use crate::config::ConfigFile;
use crate::store::Queries;
use crate::{ErrorKind, Result};

/// A connected machine. The local machine shares the daemon's files, so its transfers do nothing.
#[async_trait]
pub(crate) trait Machine: Send + Sync {
    /// Returns whether this is the daemon's machine, which has the captain's checkout and credentials.
    fn is_local(&self) -> bool;

    /// Returns whether the connection has been lost, so that every further request fails.
    fn is_disconnected(&self) -> bool;

    /// Attaches to `run` after `offset` progress entries. Starts the runner if none is running.
    async fn connect_runner(
        &self,
        address: &RunnerAddress,
        run: RunId,
        offset: u32,
    ) -> io::Result<RunnerClient>;

    /// Records that `run` is about to be sent to a runner that has no journal of it. Returns `false` if it
    /// was sent before, so that the machine may have run it and then lost the journal.
    fn mark_run_sent(&self, address: &RunnerAddress, run: RunId) -> io::Result<bool>;

    /// Copies the daemon's file `source` to `destination`. Returns the path at which processes can read it.
    async fn upload_file(&self, source: &Path, destination: &Path) -> Result<PathBuf>;

    /// Copies `source`, if it exists, to the daemon's file `destination`.
    async fn download_file(&self, source: &Path, destination: &Path) -> Result<()>;

    async fn upload_commits(&self, mirrors: &MirrorPair, upload: &CommitUpload<'_>) -> Result<()>;

    /// Downloads the Git LFS objects of `base..commit`. The daemon's mirror must have both commits.
    async fn download_lfs_objects(&self, mirrors: &MirrorPair, base: &Commit, commit: &Commit) -> Result<()>;

    /// Deletes a run directory of which the daemon has its own copy.
    async fn release_run_directory(&self, run_directory: &RunDirectory) -> Result<()>;

    /// Runs `program`. Returns `None` if it is not installed.
    async fn run_program(&self, program: Program) -> Result<Option<ProgramOutput>>;

    /// Returns the means of checking which of `programs` are installed.
    async fn look_up_programs(&self, programs: Vec<String>) -> Result<ProgramLookup>;
}

/// Identifies a runner.
pub(crate) struct RunnerAddress {
    /// The runner's directory on its machine.
    pub run_directory: RunDirectory,
    /// The daemon's directory for the same runs. It equals `run_directory` for a local runner.
    pub local_directory: RunDirectory,
    /// The id of the host assignment, if its transcript must be appended to the local transcript.
    pub transcript_assignment: Option<Seq>,
}

/// The daemon's mirror of a project, and the mirror on the machine that has the worktree.
pub(crate) struct MirrorPair {
    pub local: Arc<Mirror>,
    pub remote_path: PathBuf,
    /// A directory of the daemon for packs and objects in transit.
    pub temp_directory: PathBuf,
}

impl MirrorPair {
    /// Returns the Git LFS store on the machine that has the worktree.
    pub fn remote_lfs_directory(&self) -> PathBuf {
        Mirror::new(self.remote_path.clone()).lfs_directory()
    }
}

/// The git objects that a run needs on its machine.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct CommitUpload<'a> {
    pub commits: Vec<&'a Commit>,
    /// A text in which every hash of an existing commit is also uploaded.
    pub mentioned_in: Option<&'a str>,
    /// The commit whose Git LFS objects are uploaded.
    pub lfs_commit: Option<&'a Commit>,
    /// A branch that is created, with the tags that it contains.
    pub branch: Option<BranchTip<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BranchTip<'a> {
    pub name: &'a Branch,
    pub tip: &'a Commit,
}

/// How to check whether a program is installed on a machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ProgramLookup {
    /// Search the local file system, with the caller's `PATH`.
    Local,
    /// The host has reported that its login shell cannot find `missing_programs`.
    Remote { missing_programs: Vec<String> },
}

/// Connects to the machine of a host assignment.
#[derive(Clone)]
pub(crate) struct Machines {
    pool: Arc<ConnectionPool>,
    config: Arc<ConfigFile>,
    queries: Queries,
}

impl Machines {
    pub fn new(pool: Arc<ConnectionPool>, config: Arc<ConfigFile>, queries: Queries) -> Self {
        Self { pool, config, queries }
    }

    /// Connects to the host of `assignment`. During a backoff, returns the last error.
    pub async fn connect(&self, task: &TaskId, assignment: &HostAssignment) -> Result<RemoteMachine> {
        let endpoint = self.resolve_endpoint(task, assignment)?;
        Ok(RemoteMachine::new(self.pool.connect_with_backoff(&endpoint).await?))
    }

    /// Connects to the host of `assignment` even during a backoff, for a request that a user is waiting for.
    pub async fn connect_now(&self, task: &TaskId, assignment: &HostAssignment) -> Result<Arc<Relay>> {
        self.pool.connect_now(&self.resolve_endpoint(task, assignment)?).await
    }

    fn resolve_endpoint(&self, task: &TaskId, assignment: &HostAssignment) -> Result<HostEndpoint> {
        let job_name = format!("qd-{task}-{}-{}", assignment.id, self.queries.get_remote_home_id()?);
        let node = assignment.paths.as_ref().and_then(|paths| paths.node.clone());
        match self.config.load_or_default().get_host(&assignment.host) {
            Ok(host) => Ok(host.to_endpoint(job_name, node)),
            // The host may be commented out only temporarily, and its workers are still running.
            Err(mut error) => {
                error.kind = ErrorKind::Unreachable;
                Err(error)
            }
        }
    }
}
