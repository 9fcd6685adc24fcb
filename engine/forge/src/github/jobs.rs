//! Reruns GitHub Actions jobs, and fetches their logs and attempt numbers.

use std::collections::BTreeSet;

use qd_core::forge::{Check, CiJobId, Repo};
use qd_core::text::truncate_chars;

use super::client::Client;
use crate::error::Result;

/// Maximum size of the tail of each job's log.
const MAX_LOG_BYTES: usize = 8 << 10;
const MAX_LOG_LINE_CHARS: usize = 1000;
/// Maximum number of failed checks whose logs are fetched.
const MAX_LOG_COUNT: usize = 5;

/// Returns the attempt of its workflow run that `job` belongs to, or `None` if access to the job is denied.
pub(super) async fn fetch_run_attempt(client: &Client, repo: &Repo, job: CiJobId) -> Result<Option<u64>> {
    if let Some(attempt) = client.attempts.get_attempt(job.id) {
        return Ok(Some(attempt));
    }
    let attempt = match client.fetch_json(repo, &format!("actions/jobs/{}", job.id)).await {
        Ok(body) => body["run_attempt"].as_u64(),
        Err(error) if error.is_denied() => None,
        Err(error) => return Err(error),
    };
    if let Some(attempt) = attempt {
        client.attempts.set_attempt(job.id, attempt);
    }
    Ok(attempt)
}

pub(super) async fn rerun_failed_jobs(client: &Client, repo: &Repo, jobs: &[CiJobId]) -> Result<Vec<u64>> {
    let run_ids: BTreeSet<_> = jobs.iter().map(|job| job.run).collect();
    let mut rerun_job_ids = Vec::new();
    for run_id in run_ids {
        match client.post_json(repo, &format!("actions/runs/{run_id}/rerun-failed-jobs"), None).await {
            Ok(()) => rerun_job_ids.extend(jobs.iter().filter(|job| job.run == run_id).map(|job| job.id)),
            // A contributor from a fork has no permission to rerun jobs.
            Err(error) if error.is_denied() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(rerun_job_ids)
}

pub(super) async fn describe_failed_checks(client: &Client, repo: &Repo, checks: &[Check]) -> Result<String> {
    let mut descriptions = Vec::new();
    for check in checks {
        let Some(failure) = check.failure() else { continue };
        let log = match failure.job {
            Some(job) if descriptions.len() < MAX_LOG_COUNT => fetch_log_tail(client, repo, job).await?,
            Some(_) | None => String::new(),
        };
        let description = format!("The check `{}` failed: {}\n{log}", check.name, failure.summary);
        descriptions.push(description.trim_end().to_owned());
    }
    Ok(descriptions.join("\n\n"))
}

/// Returns the tail of the log of `job`, or a placeholder if a retry would not fetch it either.
async fn fetch_log_tail(client: &Client, repo: &Repo, job: CiJobId) -> Result<String> {
    match client.fetch_text(repo, &format!("actions/jobs/{}/logs", job.id)).await {
        Ok(log) => Ok(extract_log_tail(&log)),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => Ok(format!("[its log cannot be read: {error}]")),
    }
}

/// Returns the lines up to the last error, without timestamps or colors. Only cleanup steps follow that error.
fn extract_log_tail(log: &str) -> String {
    let log = anstream::adapter::strip_str(log).to_string();
    let mut lines: Vec<_> = log.trim_start_matches('\u{feff}').lines().collect();
    if let Some(error_index) = lines.iter().rposition(|line| line.contains("##[error]")) {
        lines.truncate(error_index + 1);
    }
    let mut tail = Vec::new();
    let mut byte_count = 0;
    for line in lines.into_iter().rev() {
        let line = truncate_chars(strip_timestamp(line), MAX_LOG_LINE_CHARS);
        byte_count += line.len() + 1;
        if byte_count > MAX_LOG_BYTES {
            break;
        }
        tail.push(line);
    }
    tail.reverse();
    tail.join("\n")
}

fn strip_timestamp(line: &str) -> &str {
    match line.split_once(' ') {
        Some((timestamp, rest)) if timestamp.parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_tail_ends_at_last_error() {
        let log = "2027-01-02T03:04:05.0000000Z ##[error]first\n\
                   2027-01-02T03:04:06.1234567Z ##[error]2 tests failed\n\
                   2027-01-02T03:04:07.0000000Z cleanup\n";
        assert_eq!(extract_log_tail(log), "##[error]first\n##[error]2 tests failed");
    }

    #[test]
    fn log_tail_keeps_whole_lines_within_size_limit() {
        let log = "2027-01-02T03:04:05.0000000Z noise\n".repeat(9000);
        let expected_lines = vec!["noise"; MAX_LOG_BYTES / "noise\n".len()];
        assert_eq!(extract_log_tail(&log), expected_lines.join("\n"));
    }
}
