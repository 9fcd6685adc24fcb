//! The runner: one small process per task, which performs every operation in the task's worktree.
//!
//! It outlives the daemon, records its progress in a journal that the daemon can read later, and exits after
//! a short idle timeout. It is single-threaded.

pub mod journal;
mod operations;
mod output;
mod process_monitor;
mod reports;
mod run;
mod services;
mod session;
mod turn;
mod watch_script;
mod worker_requests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use qd_core::names::RunId;
use qd_core::run::result::RunnerResult;
use qd_system::files::{self, FileLock, PathContext};
use qd_system::process::tree::ProcessTree;
use qd_system::{process, socket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::JoinSet;

use self::run::Run;
use self::worker_requests::{ForgeReadRequest, handle_worker_request};
use crate::RunDirectory;
use crate::protocol::worker_socket::ForgeReader;
use crate::protocol::{JournalEntry, JsonLinesStream, worker_socket};

/// How long an idle runner waits for the task's next run.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Runner {
    pub run_directory: RunDirectory,
    pub process_tree: ProcessTree,
    /// The run in progress. Receivers are also notified of each new line in that run's journal.
    current_run: watch::Sender<Option<Arc<Run>>>,
    /// Notifies receivers of each new transcript entry.
    transcript_changed: watch::Sender<()>,
    /// The queue of forge reads that workers have requested from the daemon.
    forge_request_sender: mpsc::Sender<ForgeReadRequest>,
    /// Locked by the session that forwards those reads.
    forge_request_receiver: Mutex<mpsc::Receiver<ForgeReadRequest>>,
}

/// Runs the runner for `run_directory` until it is idle. Returns immediately if one is already running.
pub async fn serve(run_directory: RunDirectory, forge_reader: ForgeReader) -> io::Result<()> {
    process::detach()?;
    let Some(_lock) = FileLock::try_acquire(&run_directory.lock_path())? else { return Ok(()) };
    let socket_directory = run_directory.socket_directory();
    files::create_directory(&socket_directory)?;
    let qd_link = socket_directory.join("qd");
    files::ignore_not_found(std::fs::remove_file(&qd_link))
        .and_then(|_| std::os::unix::fs::symlink(process::current_executable()?, &qd_link))
        .with_path(&qd_link)?;
    let worker_listener = socket::listen(&worker_socket::runner_socket_path(&socket_directory))?;
    let daemon_listener = socket::listen(&run_directory.socket_path())?;
    let process_tree = ProcessTree::for_current_process(worker_socket::DIRECTORY_VARIABLE, socket_directory)?;
    let (forge_request_sender, forge_request_receiver) = mpsc::channel(16);
    let runner = Arc::new(Runner {
        run_directory,
        process_tree,
        current_run: watch::Sender::new(None),
        transcript_changed: watch::Sender::default(),
        forge_request_sender,
        forge_request_receiver: Mutex::new(forge_request_receiver),
    });

    let mut terminated = signal(SignalKind::terminate())?;
    let mut changes = runner.current_run.subscribe();
    let mut session = JoinSet::new();
    let mut has_served = false;
    loop {
        let is_idle = changes.borrow_and_update().is_none() && session.is_empty();
        // After an upgrade has removed this executable, only a new runner can start a sandbox.
        if is_idle && has_served && !process::current_executable()?.exists() {
            return Ok(());
        }
        tokio::select! {
            biased;
            // No outcome is recorded, so the next runner reports the run as lost.
            _ = terminated.recv() => return runner.abandon_run().await,
            accepted = daemon_listener.accept() => {
                // The home has moved, so the run cannot be journaled. The next runner finds it lost.
                if !runner.run_directory.lock_path().exists() {
                    return runner.abandon_run().await;
                }
                has_served = true;
                // Discard any unprocessed requests from the previous daemon.
                session.shutdown().await;
                session.spawn(session::serve(Arc::clone(&runner), JsonLinesStream::new(accepted?.0)));
            }
            Ok((stream, _)) = worker_listener.accept() => {
                tokio::spawn(handle_worker_request(Arc::clone(&runner), forge_reader, JsonLinesStream::new(stream)));
            }
            Some(_) = session.join_next() => {}
            _ = changes.changed() => {}
            () = tokio::time::sleep(IDLE_TIMEOUT), if is_idle => return Ok(()),
        }
    }
}

impl Runner {
    fn current_run(&self) -> Option<Arc<Run>> {
        self.current_run.borrow().clone()
    }

    /// Records `result` as the outcome of a run that cannot start.
    fn reject_run(&self, run: RunId, result: RunnerResult) -> io::Result<()> {
        let journal = self.run_directory.journal_path(run);
        if self.run_directory.create_journal(run)? {
            journal::append_line(
                &journal,
                &journal::JournalLine::Entry(JournalEntry::Outcome(result.into())),
            )?;
            self.current_run.send_modify(|_| {});
        }
        Ok(())
    }

    async fn abandon_run(&self) -> io::Result<()> {
        if let Some(run) = self.current_run() {
            run.abandon();
        }
        self.process_tree.kill().await
    }
}
