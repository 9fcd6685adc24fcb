//! Retries a run while its host or second mate is unreachable, and reports the outage to the task.

use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use qd_core::command::InternalCommand;
use qd_core::names::HostName;
use qd_core::policy::outage::{FailedAttempt, OutageAction, OutageMonitor, OutageReport};
use qd_core::run::result::{Abort, RunResult};
use qd_core::task::{HostAssignment, Outage};
use qd_core::text::truncate_chars;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::context::JobContext;
use super::submit_command;
use crate::config::{Config, ConfigFile, DEFAULT_UNREACHABLE_TIMEOUT};
use crate::machine::{LocalMachine, Machine, Machines, RECONNECT_BACKOFF, RemoteMachine};
use crate::store::Writer;
use crate::{ErrorKind, Result};

const MAX_REASON_CHARS: usize = 2000;

/// The connection of one run to its peer, which is a host or a second mate.
pub(super) struct Reconnector<'a> {
    job: JobContext<'a>,
    machines: &'a Machines,
    config: &'a ConfigFile,
    writer: &'a Writer,
    monitor: Mutex<OutageMonitor>,
}

impl<'a> Reconnector<'a> {
    pub fn new(
        job: JobContext<'a>,
        machines: &'a Machines,
        config: &'a ConfigFile,
        writer: &'a Writer,
    ) -> Self {
        let monitor = Mutex::new(OutageMonitor::new(job.task.placement.outage().is_some()));
        Self { job, machines, config, writer, monitor }
    }

    /// Repeats `attempt` while the peer is unreachable. This is safe because every run checks the external
    /// state before it acts.
    pub async fn retry_while_unreachable<F: Future<Output = Result<RunResult>>>(
        &self,
        cancellation: &CancellationToken,
        attempt: impl Fn() -> F,
    ) -> Result<RunResult> {
        let run_started_at = Instant::now();
        loop {
            let attempt_started_at = Instant::now();
            let mut error = match attempt().await {
                Err(error) if error.kind == ErrorKind::Unreachable => error,
                result => return result,
            };
            let config = self.config.load_or_default();
            let is_queued = error.is_queued;
            let action = self.monitor.lock().record_failure(&FailedAttempt {
                job: &self.job.run.job,
                failed_at: run_started_at.elapsed(),
                duration: attempt_started_at.elapsed(),
                is_queued,
                is_cancelled: cancellation.is_cancelled(),
                unreachable_timeout: self.get_unreachable_timeout(&config),
            });
            match action {
                OutageAction::Fail => {
                    error.kind = ErrorKind::Internal;
                    return Err(error);
                }
                OutageAction::Stop => return Ok(Abort::Stopped {}.into()),
                OutageAction::Retry { outage_duration, report } => {
                    if let Some(report) = report {
                        let outage = Outage {
                            reason: truncate_chars(error.message.trim(), MAX_REASON_CHARS),
                            is_overdue: report == OutageReport::Overdue,
                            is_queued,
                            alternatives: self.list_alternative_hosts(&config),
                        };
                        self.report_reachability(Some(outage)).await;
                    }
                    RECONNECT_BACKOFF.sleep_after(outage_duration).await;
                }
            }
        }
    }

    /// Connects to the machine that has the run's worktree.
    pub async fn connect_machine(&self) -> Result<Box<dyn Machine>> {
        match &self.job.target.assignment {
            Some(assignment) => Ok(Box::new(self.connect_host(assignment).await?)),
            None => Ok(Box::new(LocalMachine)),
        }
    }

    pub async fn connect_host(&self, assignment: &HostAssignment) -> Result<RemoteMachine> {
        let host = self.machines.connect(&self.job.task.id, assignment).await?;
        self.record_connection().await;
        Ok(host)
    }

    /// Ends the outage, if there is one.
    pub async fn record_connection(&self) {
        let was_reported = self.monitor.lock().record_connection();
        if was_reported {
            self.report_reachability(None).await;
        }
    }

    async fn report_reachability(&self, outage: Option<Outage>) {
        let command = InternalCommand::ReachabilityChanged { run: self.job.run.id, outage };
        submit_command(self.writer, &self.job.task.id, command).await;
    }

    fn get_unreachable_timeout(&self, config: &Config) -> Duration {
        if let Some(assignment) = &self.job.target.assignment
            && let Ok(host) = config.get_host(&assignment.host)
        {
            return host.unreachable_timeout;
        }
        if let Some(delegation) = &self.job.task.spec.delegation
            && let Ok(second_mate) = config.get_second_mate(&delegation.mate)
            && let Some(timeout) = second_mate.unreachable_timeout
        {
            return timeout;
        }
        DEFAULT_UNREACHABLE_TIMEOUT
    }

    /// Lists the other hosts, with those that match the task's selector first. The current host is included
    /// if it is a cluster, which has other nodes.
    fn list_alternative_hosts(&self, config: &Config) -> Vec<HostName> {
        let Some(assignment) = &self.job.target.assignment else { return Vec::new() };
        let is_cluster = assignment.paths.as_ref().is_some_and(|paths| paths.node.is_some());
        let matching_hosts =
            self.job.task.host_selector().map_or_default(|selector| config.find_matching_hosts(selector));
        let alternatives: IndexSet<_> = matching_hosts
            .into_iter()
            .map(|(name, _)| name)
            .chain(config.hosts.keys().cloned())
            .filter(|name| is_cluster || *name != assignment.host)
            .collect();
        alternatives.into_iter().chain([HostName::local()]).collect()
    }
}
