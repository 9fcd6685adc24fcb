//! Runs a worker's turn through its harness.

mod driver;
mod plain;

use std::io;
use std::time::Duration;

use qd_core::run::result::{
    Abort, Fault, RateLimit, RateLimitScope, Report, ReportStatus, RunnerResult, TurnResult, TurnStatus,
    Usage, WorktreeResult,
};
use qd_core::settings::Protocol;
use qd_system::clock;
use tokio::process::Command;
use tokio::time::Instant;

use super::process_monitor::{Exit, ProcessError, SupervisedProcess};
use super::run::Run;
use crate::error::RunError;
use crate::harness::adapter::{AdapterResult, UsageReport};
use crate::harness::credentials::CredentialLease;
use crate::harness::profile;
use crate::protocol::run_spec::TurnSpec;

pub(super) async fn run_turn(run: &Run, turn: &TurnSpec) -> Result<RunnerResult, RunError> {
    if let Some(branch_context) = &turn.branch_context {
        run.worktree.update_target_refs(branch_context).await?;
    }
    let mut lease = run.worktree.forward_credentials(&turn.harness, turn.pool_command.as_ref()).await?;
    let initial_credentials = lease.as_ref().and_then(CredentialLease::forwarded);
    let start_time = Instant::now();
    let mut result = match CredentialLease::refresh_during(lease.as_mut(), run_harness(run, turn)).await {
        Ok(result) => result,
        Err(ProcessError::Infrastructure(error)) => return Err(error.into()),
        Err(ProcessError::Unavailable(error)) => {
            let summary = format!(
                "The harness `{}` cannot be started. Install it, or correct its `command`.",
                turn.harness.command
            );
            return Ok(Abort::Failed(Fault::new(summary, error)).into());
        }
    };
    if matches!(result.status, TurnStatus::LoggedOut | TurnStatus::Failed) {
        result.last_message += &run.worktree.explain_denials(&result.last_message);
        if turn.harness.protocol != Protocol::Plain
            && let Some(lease) = &mut lease
        {
            // If the credentials were refreshed during the turn, the turn can be resumed with the new ones.
            lease.update().await?;
            if lease.forwarded() != initial_credentials {
                result.status = TurnStatus::Crashed;
            }
        }
    }
    Ok(WorktreeResult::TurnEnded(build_turn_result(
        result,
        turn,
        run.take_last_report(),
        start_time.elapsed(),
    ))
    .into())
}

async fn run_harness(run: &Run, turn: &TurnSpec) -> Result<AdapterResult, ProcessError> {
    match profile::find_adapter(turn.harness.protocol) {
        Some(create_adapter) => driver::run_turn(run, turn, create_adapter).await,
        None => plain::run_turn(run, turn).await,
    }
}

fn build_turn_result(
    result: AdapterResult,
    turn: &TurnSpec,
    report: Option<Report>,
    duration: Duration,
) -> TurnResult {
    let UsageReport { usage, conversation_cost, windows, rate_limit } = result.usage_report;
    let report = report.or(result.implied_report);
    let is_paused = report.as_ref().is_some_and(|report| report.status == ReportStatus::Paused);
    let status = match result.status {
        TurnStatus::Completed | TurnStatus::Failed if is_paused => TurnStatus::RateLimited,
        status => status,
    };
    let now = clock::now();
    let rate_limit = match rate_limit {
        _ if status != TurnStatus::RateLimited => None,
        Some(rate_limit) if rate_limit.until > now => Some(rate_limit),
        _ => Some(RateLimit { until: now + turn.default_rate_limit_backoff, scope: RateLimitScope::Account }),
    };
    // A harness that was killed loses its cost total and restarts from a lower value.
    let cost = conversation_cost.map(|total| total.checked_sub(turn.conversation_cost).unwrap_or(total));
    TurnResult {
        status,
        report,
        last_message: result.last_message,
        duration: Duration::from_millis(duration.as_millis() as u64),
        usage: Usage { cost, ..usage },
        conversation_cost,
        rate_limit,
        windows,
    }
}

async fn spawn_harness<'a>(
    run: &'a Run,
    turn: &TurnSpec,
    build_command: impl Fn() -> io::Result<Command>,
) -> Result<SupervisedProcess<'a>, ProcessError> {
    Ok(SupervisedProcess::spawn(run, build_command).await?.with_stall_timeout(turn.harness.stall_timeout))
}

/// Returns the status of a turn based only on how its process exited.
fn classify_exit(exit: Exit) -> TurnStatus {
    match exit {
        Exit::Stopped => TurnStatus::Stopped,
        Exit::TimedOut => TurnStatus::TimedOut,
        Exit::Stalled => TurnStatus::Stalled,
        Exit::Status(status) => match status.code() {
            Some(0) => TurnStatus::Completed,
            // A shell reports a child that was killed by a signal as 128 plus the signal number.
            None | Some(129..=159) => TurnStatus::Crashed,
            Some(_) => TurnStatus::Failed,
        },
    }
}
