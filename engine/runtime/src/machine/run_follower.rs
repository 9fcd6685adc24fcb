//! Follows a run that a runner executes, across lost connections and restarts.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use qd_core::forge::{ForgeResource, Repo};
use qd_core::names::RunId;
use qd_core::run::result::{Abort, Progress};
use qd_core::task::Steer;
use qd_forge::ForgeRegistry;
use qd_system::files::PathContext;
use qd_workers::protocol::run_spec::RunSpec;
use qd_workers::protocol::worker_socket::WorkerResponse;
use qd_workers::{JournalEntry, RunDirectory, RunOutcome, RunnerClient, RunnerEvent};
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{LocalMachine, Machine, RunnerAddress};
use crate::{Error, ErrorKind, Result};

/// How many times a failed connection to the runner is retried before the run fails.
const MAX_RETRIES: u32 = 8;
/// A connection that lasts this long resets the retry count.
const RETRY_RESET_AFTER: Duration = Duration::from_secs(120);
/// How long a stopped run may go without an outcome before a new connection tests that its runner responds.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct RunFollower<'a> {
    pub machine: &'a dyn Machine,
    pub address: RunnerAddress,
    pub run: RunId,
    /// Number of progress entries that have already been handled.
    pub offset: u32,
    pub cancellation: &'a CancellationToken,
    /// Pending steers for the worker, if the run is a turn.
    pub steers: Option<watch::Receiver<Vec<Steer>>>,
    /// Whether the run must not start twice, even on a host that has lost its journals.
    pub is_at_most_once: bool,
    /// `None` if the run has no project on a forge.
    pub forge: Option<ForgeProxy<'a>>,
}

/// What the daemon needs to read the forge for a worker on a host, which has no credentials.
pub(crate) struct ForgeProxy<'a> {
    pub repo: &'a Repo,
    /// The directory that stores the forge's rate limit.
    pub cache_directory: PathBuf,
}

/// What a runner needs to start a run.
pub(crate) struct RunRequest {
    pub spec: RunSpec,
    /// The untracked files to copy into a new worktree.
    pub archive: Option<File>,
}

#[derive(Debug)]
pub(crate) struct FinishedRun {
    pub outcome: RunOutcome,
    /// The bundle of a captured commit that the mirror does not have yet.
    pub bundle: Option<TempPath>,
}

/// Why a working connection to the runner was closed.
enum ConnectionEnd {
    Finished(FinishedRun),
    /// The request that starts the run could not be built.
    RequestFailed(Error),
    /// The runner reported no outcome within [`STOP_TIMEOUT`] of a stop.
    StopTimedOut,
}

impl From<RunSpec> for RunRequest {
    fn from(spec: RunSpec) -> Self {
        Self { spec, archive: None }
    }
}

impl ConnectionEnd {
    fn aborted(abort: Abort) -> Self {
        Self::Finished(FinishedRun { outcome: abort.into(), bundle: None })
    }
}

impl<'a> RunFollower<'a> {
    /// Creates a follower for a run on the local machine.
    pub fn new(
        run_directory: &RunDirectory,
        run: RunId,
        offset: u32,
        cancellation: &'a CancellationToken,
    ) -> Self {
        Self {
            machine: &LocalMachine,
            address: RunnerAddress {
                run_directory: run_directory.clone(),
                local_directory: run_directory.clone(),
                transcript_assignment: None,
            },
            run,
            offset,
            cancellation,
            steers: None,
            is_at_most_once: false,
            forge: None,
        }
    }

    /// Follows the run until it finishes. `build_request` is called only if no runner has started the run.
    pub async fn follow_run<R, P>(
        mut self,
        build_request: impl Fn() -> R,
        on_progress: impl Fn(u32, Progress) -> P,
    ) -> Result<FinishedRun>
    where
        R: Future<Output = Result<RunRequest>>,
        P: Future<Output = ()>,
    {
        let mut retry_count = 0;
        loop {
            let started_at = Instant::now();
            let error = match self.follow_connection(&build_request, &on_progress).await {
                Ok(ConnectionEnd::Finished(finished)) => return Ok(finished),
                Ok(ConnectionEnd::RequestFailed(error)) => return Err(error),
                Ok(ConnectionEnd::StopTimedOut) => continue,
                Err(error) => error,
            };
            if started_at.elapsed() > RETRY_RESET_AFTER {
                retry_count = 0;
            }
            sleep(Duration::from_millis(10 << retry_count)).await;
            if self.machine.is_disconnected() {
                return Err(Error::new(ErrorKind::Unreachable, "the connection is lost"));
            }
            if retry_count == MAX_RETRIES {
                return Err(Error::internal(format!("the runner cannot be reached\n{error}")));
            }
            let run_directory = self.address.local_directory.path().display();
            tracing::warn!(%run_directory, %error, "the connection to the runner failed");
            retry_count += 1;
        }
    }

    /// Follows the run on one connection. An error is a failure of that connection, and can be retried.
    async fn follow_connection<R, P>(
        &mut self,
        build_request: &impl Fn() -> R,
        on_progress: &impl Fn(u32, Progress) -> P,
    ) -> io::Result<ConnectionEnd>
    where
        R: Future<Output = Result<RunRequest>>,
        P: Future<Output = ()>,
    {
        let mut client = self.machine.connect_runner(&self.address, self.run, self.offset).await?;
        if !client.has_started() {
            let request = build_request().await;
            if self.cancellation.is_cancelled() {
                return Ok(ConnectionEnd::aborted(Abort::Stopped {}));
            }
            let request = match request {
                Ok(request) => request,
                Err(error) => return Ok(ConnectionEnd::RequestFailed(error)),
            };
            if self.is_at_most_once && !self.machine.mark_run_sent(&self.address, self.run)? {
                return Ok(ConnectionEnd::aborted(Abort::Lost {}));
            }
            client.start_run(request.spec, request.archive.as_ref()).await?;
        }

        if let Some(steers) = &mut self.steers {
            steers.mark_changed();
        }
        let mut stop_deadline = None;
        loop {
            tokio::select! {
                event = client.next_event() => match event? {
                    RunnerEvent::Entry(JournalEntry::Progress(progress)) => {
                        self.wait_for_logging(&mut client, on_progress(self.offset, progress)).await;
                        self.offset += 1;
                    }
                    RunnerEvent::Entry(JournalEntry::Outcome(outcome)) => {
                        let bundle = self.download_bundle(&mut client, &outcome).await?;
                        return Ok(ConnectionEnd::Finished(FinishedRun { outcome, bundle }));
                    }
                    RunnerEvent::ReadForge { resource, number } => {
                        let response = self.read_forge_for_worker(resource, number).await;
                        client.send_forge_result(response).await?;
                    }
                },
                Some(steers) = wait_for_steers(self.steers.as_mut()) => client.send_steers(steers).await?,
                () = self.cancellation.cancelled(), if stop_deadline.is_none() => {
                    client.stop().await?;
                    stop_deadline = Some(Instant::now() + STOP_TIMEOUT);
                }
                () = sleep_until(stop_deadline.unwrap_or_else(Instant::now)), if stop_deadline.is_some() => {
                    return Ok(ConnectionEnd::StopTimedOut);
                }
            }
        }
    }

    /// Waits for `logging`, which blocks while the disk is full. A cancellation still stops the run at once.
    async fn wait_for_logging(&self, client: &mut RunnerClient, logging: impl Future<Output = ()>) {
        let mut logging = std::pin::pin!(logging);
        if self.cancellation.run_until_cancelled(&mut logging).await.is_none() {
            // A broken connection is reported by the next read.
            drop(client.stop().await);
            logging.await;
        }
    }

    async fn download_bundle(
        &self,
        client: &mut RunnerClient,
        outcome: &RunOutcome,
    ) -> io::Result<Option<TempPath>> {
        if !matches!(outcome, RunOutcome::Captured { is_bundled: true, .. }) {
            return Ok(None);
        }
        let directory = self.address.local_directory.path();
        let bundle = NamedTempFile::new_in(directory).with_path(directory)?;
        client.download_bundle(bundle.as_file()).await?;
        Ok(Some(bundle.into_temp_path()))
    }

    async fn read_forge_for_worker(&self, resource: ForgeResource, number: u32) -> WorkerResponse {
        let ForgeProxy { repo, cache_directory } = self.forge.as_ref().ok_or_else(|| {
            format!("the project is not on {}", ForgeRegistry::DEFAULT_PROFILE.display_name)
        })?;
        read_forge(repo, cache_directory, resource, number).await
    }
}

async fn wait_for_steers(steers: Option<&mut watch::Receiver<Vec<Steer>>>) -> Option<Vec<Steer>> {
    let steers = steers?;
    steers.changed().await.ok()?;
    Some(steers.borrow_and_update().clone())
}

/// Handles a worker's `qd read` request.
pub async fn read_forge(
    repo: &Repo,
    cache_directory: &Path,
    resource: ForgeResource,
    number: u32,
) -> WorkerResponse {
    ForgeRegistry::new(cache_directory)
        .get_forge(&repo.host)
        .read_resource(repo, resource, number)
        .await
        .map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::fake::FakeMachine;

    async fn follow_on(machine: &FakeMachine) -> Error {
        let cancellation = CancellationToken::new();
        let run_directory = RunDirectory::new("/run".into());
        let follower =
            RunFollower { machine, ..RunFollower::new(&run_directory, RunId(1), 0, &cancellation) };
        let build_request = || async { Err(Error::invalid("the request is not built without a runner")) };
        follower.follow_run(build_request, |_, _| async {}).await.unwrap_err()
    }

    #[tokio::test]
    async fn lost_connection_is_an_outage_and_is_not_retried() {
        let machine = FakeMachine::disconnected();
        assert_eq!(follow_on(&machine).await.kind, ErrorKind::Unreachable);
        assert_eq!(machine.take_requests().len(), 1);
    }

    #[tokio::test]
    async fn unresponsive_runner_fails_the_run_after_the_retries() {
        let machine = FakeMachine::default();
        assert_eq!(follow_on(&machine).await.kind, ErrorKind::Internal);
        assert_eq!(machine.take_requests().len(), 9);
    }
}
