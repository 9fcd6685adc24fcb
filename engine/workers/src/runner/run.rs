//! One run, from its specification to its outcome.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use qd_core::names::RunId;
use qd_core::run::result::{Abort, Fault, Progress, Report, RunnerResult, WorktreeResult};
use qd_core::task::Steer;
use qd_core::text::truncate_chars;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::journal::{self, JournalLine};
use super::reports::{ReportError, TurnReports};
use super::{Runner, operations};
use crate::error::{Result, RunError};
use crate::protocol::run_spec::{ForgeAccess, Operation, RunSpec};
use crate::protocol::{JournalEntry, RunOutcome};
use crate::transcript::{self, EntryKind};
use crate::worktree::{Workload, Worktree, artifacts};

/// The maximum length of a report's text in the log.
const MAX_LOGGED_REPORT_CHARS: usize = 2000;

pub(crate) struct Run {
    pub id: RunId,
    pub runner: Arc<Runner>,
    pub worktree: Worktree,
    pub timeout: Option<Duration>,
    pub services_boot_id: Option<String>,
    pub stop_token: CancellationToken,
    pub steers: watch::Sender<Vec<Steer>>,
    pub transcript: transcript::Writer,
    pub forge_access: Option<ForgeAccess>,
    /// `None` unless this run is a worker's turn.
    reports: Mutex<Option<TurnReports>>,
    is_abandoned: AtomicBool,
}

impl Run {
    /// Starts run `id`, unless it has already been started.
    pub fn start(runner: &Arc<Runner>, id: RunId, spec: RunSpec, archive: Option<File>) -> io::Result<()> {
        let turn = if let Operation::Turn(turn) = &spec.operation { Some(turn) } else { None };
        let workload = Workload::for_operation(&spec.operation);
        let worktree = match Worktree::new(spec.environment, runner.run_directory.clone(), workload) {
            Ok(worktree) => worktree,
            Err(error) => return runner.reject_run(id, to_failed_result(&error.into())),
        };
        let run = Arc::new(Self {
            id,
            runner: Arc::clone(runner),
            worktree,
            services_boot_id: spec.services_boot_id,
            timeout: spec.timeout,
            forge_access: turn.and_then(|turn| turn.forge.clone()),
            stop_token: CancellationToken::new(),
            steers: watch::Sender::default(),
            transcript: transcript::Writer::open(
                &runner.run_directory.transcript_path(),
                id,
                runner.transcript_changed.clone(),
            )?,
            reports: Mutex::new(turn.map(|turn| TurnReports::new(turn.outcomes.clone()))),
            is_abandoned: AtomicBool::new(false),
        });
        if runner.run_directory.create_journal(id)? {
            runner.current_run.send_replace(Some(Arc::clone(&run)));
            tokio::spawn(run.execute(spec.operation, archive));
        }
        Ok(())
    }

    async fn execute(self: Arc<Self>, operation: Operation, archive: Option<File>) {
        let outcome = operations::execute_operation(&self, operation, archive).await;
        // Even git can leave child processes running, through a hook or a filter.
        let kill_result = if outcome.as_ref().is_ok_and(has_started_services) {
            Ok(())
        } else {
            self.runner.process_tree.kill().await
        };
        let outcome = match (outcome, kill_result) {
            (Ok(outcome), Ok(())) => outcome,
            (Err(error), _) => self.diagnose(error).await.into(),
            (_, Err(error)) => to_failed_result(&error.into()).into(),
        };
        let line = JournalLine::Entry(JournalEntry::Outcome(outcome));
        // If the disk is full, retry until the outcome can be written.
        while !self.is_abandoned.load(Ordering::Relaxed)
            && self.append_to_journal(&line).is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.runner.current_run.send_replace(None);
    }

    /// Converts `error` to a result. A broken sandbox makes every program fail, so it is reported instead.
    async fn diagnose(&self, error: RunError) -> RunnerResult {
        if self.worktree.is_sandboxed()
            && let Err(cause) = qd_sandbox::probe().await
        {
            return to_failed_result(&cause.into());
        }
        let hints = self.worktree.explain_denials(&error.to_string());
        to_failed_result(&io::Error::other(format!("{error}{hints}")).into())
    }

    /// Stashes the worktree's changes under this run's id, and returns the tracked files among them.
    pub async fn stash_artifacts(&self) -> Result<Vec<String>> {
        artifacts::stash_artifacts(&self.worktree, self.id, &self.transcript).await
    }

    /// Prevents the run from recording an outcome, because its processes are being killed externally.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    pub(super) fn append_to_journal(&self, line: &JournalLine) -> io::Result<()> {
        journal::append_line(&self.runner.run_directory.journal_path(self.id), line)?;
        self.runner.current_run.send_modify(|_| {});
        Ok(())
    }

    pub fn record_progress(&self, progress: Progress) -> io::Result<()> {
        self.append_to_journal(&JournalLine::Entry(JournalEntry::Progress(progress)))
    }

    pub(super) fn handle_report(&self, report: Report) -> std::result::Result<(), ReportError> {
        let mut reports = self.reports.lock();
        let reports = reports.as_mut().ok_or(ReportError::NotInTurn)?;
        reports.validate(&report)?;
        if reports.is_below_log_limit() {
            let text = truncate_chars(&report.text, MAX_LOGGED_REPORT_CHARS);
            self.record_progress(Progress::Reported { status: report.status, text })?;
        }
        self.transcript.write(EntryKind::Note, &format!("Reported {}: {}", report.status, report.text));
        reports.push(report);
        Ok(())
    }

    /// Stops accepting reports, and returns the worker's last one.
    pub fn take_last_report(&self) -> Option<Report> {
        self.reports.lock().take()?.into_last()
    }
}

/// Returns whether the run's processes are servers, which must outlive it.
fn has_started_services(outcome: &RunOutcome) -> bool {
    let RunOutcome::Finished(result) = outcome else { return false };
    matches!(**result, RunnerResult::Completed(WorktreeResult::ServicesStarted { .. }))
}

fn to_failed_result(error: &RunError) -> RunnerResult {
    Abort::Failed(match error {
        RunError::Io(error) if error.kind() == io::ErrorKind::Unsupported => {
            Fault::new(error.to_string(), "")
        }
        _ => Fault::new("An operation in the worktree failed.", error),
    })
    .into()
}
