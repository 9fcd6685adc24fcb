//! Decides what a run does when its host or second mate is unreachable, and when the outage is reported.

use std::time::Duration;

use crate::run::job::{DelegationJob, HostJob, Job, RoutingJob, WorktreeJob};

/// A shorter outage is not logged as an event.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// Maximum number of consecutive failures immediately after a successful connection.
const MAX_IMMEDIATE_FAILURES: u32 = 50;
/// How long a job may wait in a cluster's queue before a decision is raised.
const QUEUE_TIMEOUT: Duration = Duration::from_hours(6);

/// The connection history of one run.
#[derive(Debug, Clone)]
pub struct OutageMonitor {
    /// `None` before the first failure, and after a successful connection.
    outage: Option<OutageTimes>,
    /// Whether the task's log has an outage that has not been cleared.
    is_reported: bool,
    immediate_failure_count: u32,
}

/// Readings of the clock of [`FailedAttempt::failed_at`].
#[derive(Debug, Clone, Copy)]
struct OutageTimes {
    started_at: Duration,
    /// When the outage was last reported as overdue, or else `started_at`.
    escalated_at: Duration,
}

/// An attempt to execute `job` that could not reach the peer.
#[derive(Debug, Clone, Copy)]
pub struct FailedAttempt<'a> {
    pub job: &'a Job,
    /// A reading of a monotonic clock with any origin.
    pub failed_at: Duration,
    /// How long the attempt took.
    pub duration: Duration,
    /// Whether the only cause is that a cluster has no free capacity yet.
    pub is_queued: bool,
    pub is_cancelled: bool,
    /// How long the peer may be unreachable before a decision is raised.
    pub unreachable_timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutageAction {
    /// Fail the run. Every attempt connects and then fails, so the cause is not an outage.
    Fail,
    /// End the cancelled run without reaching the peer.
    Stop,
    /// Log `report`, if there is one, and try again after a backoff.
    Retry { outage_duration: Duration, report: Option<OutageReport> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutageReport {
    /// The outage has outlasted the grace period.
    Started,
    /// The timeout has passed since the outage started or was last reported as overdue.
    Overdue,
}

impl OutageMonitor {
    /// Creates a monitor for a run. `is_reported` is whether the task already has an outage.
    pub fn new(is_reported: bool) -> Self {
        Self { outage: None, is_reported, immediate_failure_count: 0 }
    }

    pub fn record_failure(&mut self, attempt: &FailedAttempt<'_>) -> OutageAction {
        let was_connected = self.outage.is_none();
        if was_connected && (restarts_transfer(attempt.job) || attempt.duration < GRACE_PERIOD) {
            self.immediate_failure_count += 1;
        } else {
            self.immediate_failure_count = 0;
        }
        if self.immediate_failure_count > MAX_IMMEDIATE_FAILURES {
            return OutageAction::Fail;
        }
        if attempt.is_cancelled && leaves_no_remote_process(attempt.job) {
            return OutageAction::Stop;
        }

        let now = attempt.failed_at;
        let timeout = if attempt.is_queued { QUEUE_TIMEOUT } else { attempt.unreachable_timeout };
        let outage = self.outage.get_or_insert(OutageTimes { started_at: now, escalated_at: now });
        let outage_duration = now.saturating_sub(outage.started_at);
        let report = if now.saturating_sub(outage.escalated_at) >= timeout.max(GRACE_PERIOD) {
            outage.escalated_at = now;
            Some(OutageReport::Overdue)
        } else if outage_duration >= GRACE_PERIOD && !self.is_reported {
            Some(OutageReport::Started)
        } else {
            None
        };
        self.is_reported |= report.is_some();
        OutageAction::Retry { outage_duration, report }
    }

    /// Ends the outage. Returns whether it had been reported, in which case the task must be told.
    #[must_use]
    pub fn record_connection(&mut self) -> bool {
        self.outage = None;
        std::mem::take(&mut self.is_reported)
    }
}

/// Returns whether every attempt at `job` starts its transfer from the beginning, and so makes no progress.
fn restarts_transfer(job: &Job) -> bool {
    matches!(job, Job::Worktree(WorktreeJob::Prepare | WorktreeJob::Checkout { .. } | WorktreeJob::Capture))
}

fn leaves_no_remote_process(job: &Job) -> bool {
    matches!(
        job,
        Job::Host(HostJob::ConnectHost)
            | Job::Routing(RoutingJob::Dispatch { .. })
            | Job::Delegation(DelegationJob::PollDelegate)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    static COMMAND: Job = Job::Worktree(WorktreeJob::Command);

    fn attempt_at(seconds: u64) -> FailedAttempt<'static> {
        FailedAttempt {
            job: &COMMAND,
            failed_at: Duration::from_secs(seconds),
            duration: Duration::ZERO,
            is_queued: false,
            is_cancelled: false,
            unreachable_timeout: Duration::from_secs(60),
        }
    }

    fn retry(seconds: u64, report: Option<OutageReport>) -> OutageAction {
        OutageAction::Retry { outage_duration: Duration::from_secs(seconds), report }
    }

    fn start_outage() -> OutageMonitor {
        let mut monitor = OutageMonitor::new(false);
        monitor.record_failure(&attempt_at(0));
        monitor
    }

    /// Returns the action after the connection has succeeded and then broken 51 times.
    fn fail_after_every_connection(attempt: &FailedAttempt<'_>) -> OutageAction {
        let mut monitor = OutageMonitor::new(false);
        for _ in 0..50 {
            assert_eq!(monitor.record_failure(attempt), retry(0, None));
            assert!(!monitor.record_connection());
        }
        monitor.record_failure(attempt)
    }

    #[test]
    fn outage_is_reported_once_after_the_grace_period() {
        let mut monitor = start_outage();
        assert_eq!(monitor.record_failure(&attempt_at(2)), retry(2, None));
        assert_eq!(monitor.record_failure(&attempt_at(3)), retry(3, Some(OutageReport::Started)));
        assert_eq!(monitor.record_failure(&attempt_at(4)), retry(4, None));
    }

    #[test]
    fn outage_is_overdue_after_each_timeout() {
        let mut monitor = start_outage();
        assert_eq!(monitor.record_failure(&attempt_at(60)), retry(60, Some(OutageReport::Overdue)));
        assert_eq!(monitor.record_failure(&attempt_at(119)), retry(119, None));
        assert_eq!(monitor.record_failure(&attempt_at(120)), retry(120, Some(OutageReport::Overdue)));
    }

    #[test]
    fn queued_job_has_a_longer_timeout() {
        let queued = FailedAttempt { is_queued: true, ..attempt_at(3600) };
        assert_eq!(start_outage().record_failure(&queued), retry(3600, Some(OutageReport::Started)));
    }

    #[test]
    fn connection_clears_a_reported_outage_once() {
        let mut monitor = OutageMonitor::new(true);
        assert!(monitor.record_connection());
        assert!(!monitor.record_connection());
    }

    #[test]
    fn cancelled_run_stops_only_if_it_has_no_remote_process() {
        let command = FailedAttempt { is_cancelled: true, ..attempt_at(1) };
        assert_eq!(start_outage().record_failure(&command), retry(1, None));
        let connect = FailedAttempt { job: &HostJob::ConnectHost.into(), ..command };
        assert_eq!(start_outage().record_failure(&connect), OutageAction::Stop);
    }

    #[test]
    fn repeated_failures_without_progress_fail_the_run() {
        assert_eq!(fail_after_every_connection(&attempt_at(0)), OutageAction::Fail);
        let long_command = FailedAttempt { duration: Duration::from_secs(10), ..attempt_at(0) };
        assert_eq!(fail_after_every_connection(&long_command), retry(0, None));
        let long_transfer = FailedAttempt { job: &WorktreeJob::Capture.into(), ..long_command };
        assert_eq!(fail_after_every_connection(&long_transfer), OutageAction::Fail);
    }
}
