//! Executes one turn of the mate, and logs its result.

use std::sync::Arc;

use qd_core::home;
use qd_core::mate::{Command, Mate, MateTurn};
use qd_core::names::RunId;
use qd_core::principal::Principal;
use qd_core::run::result::{Abort, RunnerResult, TurnResult, TurnStatus, WorktreeResult};
use qd_workers::RunOutcome;
use qd_workers::protocol::run_spec::RunSpec;
use tokio_util::sync::CancellationToken;

use crate::catalog::builtins::Builtins;
use crate::config::ConfigFile;
use crate::error::retry_forever;
use crate::machine::run_follower::RunFollower;
use crate::quota::Quotas;
use crate::store::{Queries, Writer};
use crate::{Home, Result, Tokens};

#[derive(Clone)]
pub(crate) struct MateTurnExecutor {
    pub home: Home,
    pub builtins: &'static Builtins,
    pub config: Arc<ConfigFile>,
    pub tokens: Arc<Tokens>,
    pub writer: Writer,
    pub queries: Queries,
    pub quotas: Quotas,
}

impl MateTurnExecutor {
    /// Runs the logged turn of `mate` to completion, resuming it if an earlier daemon started it.
    pub async fn execute_turn(&self, mate: &Mate, cancellation: CancellationToken) {
        let Some(mate_turn) = &mate.turn else { return };
        let run = mate_turn.run;
        let run_directory = self.home.mate_run_directory();
        let follower = RunFollower::new(&run_directory, run, mate.offset, &cancellation);
        let build_request =
            || async { Ok(self.load_run_spec(mate.clone(), mate_turn.clone()).await?.into()) };
        let follow_future = follower.follow_run(build_request, |offset, progress| {
            submit_command(&self.writer, Command::Progress { run, offset, progress })
        });
        let command = match follow_future.await {
            Ok(finished) => build_end_command(run, finished.outcome),
            Err(error) => Command::Fail(error.message),
        };
        if let Command::EndTurn { turn, .. } = &command {
            self.record_quota_usage(mate_turn, turn);
        }
        submit_command(&self.writer, command).await;
        // The run's files only duplicate what the log now contains.
        drop(run_directory.delete_run_files(run));
    }

    fn record_quota_usage(&self, mate_turn: &MateTurn, turn: &TurnResult) {
        let MateTurn { worker, slot, .. } = mate_turn;
        let harness = self.config.load_or_default().resolve_harness(&worker.harness);
        if let Some(provider) = harness.ok().and_then(|harness| harness.provider) {
            self.quotas.local_cache().record_turn(&provider, *slot, worker.model.as_ref(), turn);
        }
    }

    async fn load_run_spec(&self, mate: Mate, mate_turn: MateTurn) -> Result<RunSpec> {
        let executor = self.clone();
        self.queries.run(move |log| executor.build_run_spec(log, &mate, &mate_turn)).await
    }
}

/// Returns the command that logs `outcome`. A run that has no turn result counts as a crash.
fn build_end_command(run: RunId, outcome: RunOutcome) -> Command {
    let end_with_status = |status| Command::EndTurn { run, turn: TurnResult::from_status(status) };
    let RunOutcome::Finished(result) = outcome else { return end_with_status(TurnStatus::Crashed) };
    match *result {
        RunnerResult::Completed(WorktreeResult::TurnEnded(turn)) => Command::EndTurn { run, turn },
        RunnerResult::Aborted(Abort::Failed(fault)) => {
            Command::Fail(format!("{}\n{}", fault.summary, fault.detail))
        }
        RunnerResult::Aborted(Abort::Stopped {}) => end_with_status(TurnStatus::Stopped),
        RunnerResult::Aborted(Abort::Lost {}) | RunnerResult::Completed(_) => {
            end_with_status(TurnStatus::Crashed)
        }
    }
}

/// Submits `command` to the writer, and retries until it is logged.
pub(super) async fn submit_command(writer: &Writer, command: Command) {
    retry_forever(|| {
        writer.send_home_command(Principal::Engine, home::Command::Mate(command.clone().into()))
    })
    .await;
}
