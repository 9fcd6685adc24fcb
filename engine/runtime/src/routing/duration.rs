//! Estimates how long a new task will use its worker's quota.

use std::time::Duration;

use qd_core::quota::{QuotaSnapshot, Runway};
use qd_core::routing::RoutingPlan;
use qd_core::task::Status;
use qd_state::Reader;

use crate::error::Result;
use crate::store::Queries;

/// The estimated duration of a task when the log has no finished task with the same rule.
const DEFAULT_DURATION: Duration = Duration::from_mins(10);
/// Maximum number of tasks in the median, which are taken from the newest `MAX_SEARCHED_TASKS` tasks.
const MAX_SAMPLES: usize = 20;
const MAX_SEARCHED_TASKS: usize = 1000;

/// Returns the median working time of the recent tasks with the rule of `plan`. The log is searched only if
/// some quota in `snapshot` is running low.
pub(crate) async fn estimate_duration(
    queries: &Queries,
    plan: &RoutingPlan,
    snapshot: &QuotaSnapshot,
) -> Result<Duration> {
    let is_quota_low =
        snapshot.samples.iter().any(|sample| matches!(sample.status.runway, Runway::Seconds(_)));
    if !is_quota_low {
        return Ok(DEFAULT_DURATION);
    }
    let plan = plan.clone();
    let mut durations = queries.run(move |log| list_recent_durations(log, &plan)).await?;
    durations.sort();
    Ok(durations.get(durations.len() / 2).copied().unwrap_or(DEFAULT_DURATION))
}

fn list_recent_durations(log: &Reader, plan: &RoutingPlan) -> Result<Vec<Duration>> {
    let mut durations = Vec::new();
    log.for_each_latest_task(MAX_SEARCHED_TASKS, |task| {
        if task.status() == Status::Done
            && task.crew.get_session(None).is_some_and(|session| session.plan.rule == plan.rule)
        {
            durations.push(task.crew.total_duration());
        }
        durations.len() < MAX_SAMPLES
    })?;
    Ok(durations)
}
