//! Decides whether a run that ended with an error is retried later or fails.

use std::time::Duration;

use jiff::Timestamp;

use crate::run::job::{ForgeJob, Job};
use crate::run::result::{Abort, Fault, Pause, RunResult};

/// How many times a transient failure is retried. With the exponential backoff, the delays total about 30
/// minutes.
const MAX_DEFERRALS: u32 = 12;
/// The delay starts at two seconds, and doubles at most this many times.
const MAX_DELAY_DOUBLINGS: u32 = 7;

/// The error that ended a run.
#[derive(Debug, Clone, Copy)]
pub struct RunFailure<'a> {
    /// A summary line, followed by any lines of detail.
    pub message: &'a str,
    pub hint: Option<&'a str>,
    /// Whether the same job may succeed later, such as after a network error.
    pub is_transient: bool,
    /// The earliest time at which a retry can succeed, if known.
    pub retry_at: Option<Timestamp>,
}

impl RunFailure<'_> {
    /// Returns the result of the failed run of `job`, which has been deferred `deferral_count` times.
    pub fn to_result(&self, job: &Job, deferral_count: u32, now: Timestamp) -> RunResult {
        let has_retries_left = deferral_count < MAX_DEFERRALS || self.retry_at.is_some();
        // `Dequeue` is retried without limit, so that a revoked merge never stays in the merge queue.
        let should_retry = (self.is_transient && has_retries_left) || *job == Job::Forge(ForgeJob::Dequeue);
        if !should_retry {
            return Abort::Failed(self.to_fault()).into();
        }
        let delay = Duration::from_secs(2 << deferral_count.min(MAX_DELAY_DOUBLINGS));
        RunResult::Deferred(Pause {
            until: self.retry_at.unwrap_or(now + delay),
            reason: self.message.replace('\n', ": "),
        })
    }

    /// Returns a fault whose summary is the first line of `message` and the hint.
    fn to_fault(self) -> Fault {
        let (first_line, detail) = self.message.split_once('\n').unwrap_or((self.message, ""));
        let summary = match self.hint {
            Some(hint) => format!("{} {}", format_sentence(first_line), format_sentence(hint)),
            None => format_sentence(first_line),
        };
        Fault::new(summary, detail)
    }
}

/// Capitalizes `text`, and ends it with one period.
fn format_sentence(text: &str) -> String {
    let mut chars = text.trim_end_matches('.').chars();
    match chars.next() {
        Some(initial) => format!("{}{}.", initial.to_uppercase(), chars.as_str()),
        None => ".".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const JOB: Job = Job::Forge(ForgeJob::OpenPr);
    const TRANSIENT: RunFailure<'static> = RunFailure {
        message: "the forge is unreachable\nconnection refused",
        hint: Some("check the network"),
        is_transient: true,
        retry_at: None,
    };
    const PERMANENT: RunFailure<'static> = RunFailure { is_transient: false, ..TRANSIENT };

    fn deferred_for(seconds: u64) -> RunResult {
        RunResult::Deferred(Pause {
            until: NOW + Duration::from_secs(seconds),
            reason: "the forge is unreachable: connection refused".into(),
        })
    }

    #[test]
    fn delay_doubles_up_to_a_maximum() {
        assert_eq!(TRANSIENT.to_result(&JOB, 0, NOW), deferred_for(2));
        assert_eq!(TRANSIENT.to_result(&JOB, 3, NOW), deferred_for(16));
        assert_eq!(TRANSIENT.to_result(&JOB, 11, NOW), deferred_for(256));
    }

    #[test]
    fn transient_failure_is_final_after_the_retry_limit() {
        assert_matches!(TRANSIENT.to_result(&JOB, 12, NOW), RunResult::Aborted(Abort::Failed(_)));
    }

    #[test]
    fn known_retry_time_overrides_the_retry_limit() {
        let rate_limited = RunFailure { retry_at: Some(NOW + Duration::from_secs(900)), ..TRANSIENT };
        assert_eq!(rate_limited.to_result(&JOB, 50, NOW), deferred_for(900));
    }

    #[test]
    fn dequeue_is_always_retried() {
        assert_eq!(PERMANENT.to_result(&ForgeJob::Dequeue.into(), 50, NOW), deferred_for(256));
    }

    #[test]
    fn fault_separates_summary_from_detail() {
        let expected = Fault::new("The forge is unreachable. Check the network.", "connection refused");
        assert_eq!(PERMANENT.to_result(&JOB, 0, NOW), RunResult::Aborted(Abort::Failed(expected)));
    }
}
