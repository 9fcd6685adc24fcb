//! Decides the result of a dispatch: which worker runs the next turn, or how long the task waits for quota.

use std::time::Duration;

use jiff::Timestamp;

use crate::routing::selection::{self, Availability};
use crate::routing::{RoutingPlan, SelectionStrategy, WorkerProfile};
use crate::run::result::{Pause, RoutingResult, RunResult};
use crate::settings::Harness;
use crate::task::{Crew, QuotaPause, Task, WorkerSession};

/// Maximum interval between quota checks for a paused task, in case the quota resets early.
const QUOTA_RECHECK_INTERVAL: Duration = Duration::from_mins(15);

/// The selection of a worker for the next turn of `session`.
#[derive(Debug, Clone, Copy)]
pub struct Dispatch<'a> {
    session: &'a WorkerSession,
    previous_pause: Option<&'a QuotaPause>,
    /// Whether the captain has overridden the quota check.
    is_forced: bool,
    now: Timestamp,
}

/// Returns the plan whose candidates may run the next turn of `session`.
pub fn get_effective_plan(session: &WorkerSession) -> RoutingPlan {
    // A pinned session keeps its worker, and therefore its conversation.
    if session.is_pinned {
        RoutingPlan::from_worker(session.current_worker().clone())
    } else {
        session.plan.clone()
    }
}

/// Returns the percentage of the Claude pool that `task` may not use. Only a first turn is held back.
pub fn select_reserve_percent(task: &Task, configured_percent: f64, is_pool_open: bool) -> f64 {
    let may_use_reserve = task.turn_count > 0 || task.crew.may_use_reserve() || is_pool_open;
    if may_use_reserve { 0.0 } else { configured_percent }
}

impl<'a> Dispatch<'a> {
    pub fn new(crew: &'a Crew, session: &'a WorkerSession, now: Timestamp) -> Self {
        Self { session, previous_pause: crew.quota_pause(), is_forced: crew.is_forced(), now }
    }

    /// Returns the run's result. Fails only if `resolve_harness` fails for the selected worker.
    pub fn decide<E>(
        &self,
        check_availability: impl Fn(&WorkerProfile) -> Availability,
        resolve_harness: impl FnOnce(&WorkerProfile) -> Result<Harness, E>,
    ) -> Result<RunResult, E> {
        let plan = get_effective_plan(self.session);
        let assess = |worker: &WorkerProfile| self.apply_rate_limit(worker, check_availability(worker));
        let (worker, availability) = selection::select_worker(&plan, assess);
        Ok(match availability {
            Availability::Ready { slot, .. } => RoutingResult::Dispatched {
                worker: worker.clone(),
                harness: resolve_harness(worker)?,
                slot,
                explanation: explain_selection(&plan, assess),
            }
            .into(),
            Availability::QuotaExhausted { reason, until } => self.pause_for_quota(worker, reason, until),
            Availability::BelowReserve { percent } => {
                RoutingResult::ReserveReached { percent: percent as u8 }.into()
            }
            Availability::Unavailable { reason } => {
                RoutingResult::HarnessUnavailable { worker: worker.clone(), reason }.into()
            }
        })
    }

    /// Overrides `availability` while a usage limit that ended the session's last turn is in effect.
    fn apply_rate_limit(&self, worker: &WorkerProfile, availability: Availability) -> Availability {
        match (availability, self.session.rate_limited_until) {
            (Availability::Ready { .. }, Some(until)) if until > self.now && !self.is_forced => {
                Availability::QuotaExhausted {
                    reason: format!("{} has met a usage limit", worker.harness),
                    until: Some(until),
                }
            }
            (availability, _) => availability,
        }
    }

    fn pause_for_quota(
        &self,
        worker: &WorkerProfile,
        reason: String,
        resets_at: Option<Timestamp>,
    ) -> RunResult {
        let latest_recheck = self.now + QUOTA_RECHECK_INTERVAL;
        let recheck_at = match resets_at {
            Some(resets_at) if resets_at > self.now => resets_at.min(latest_recheck),
            _ => latest_recheck,
        };
        let is_same_pause = self.previous_pause.is_some_and(|previous| {
            previous.reason == reason && previous.resets_at.is_none_or(|resets_at| resets_at > self.now)
        });
        if is_same_pause {
            // Another `QuotaPaused` event would notify the captain again.
            return RunResult::Deferred(Pause { until: recheck_at, reason });
        }
        let pause = QuotaPause { reason, resets_at, alternatives: self.session.alternatives_to(worker) };
        RoutingResult::QuotaPaused { pause, recheck_at }.into()
    }
}

/// Describes the availability of each candidate, if it could have affected the selection.
fn explain_selection(plan: &RoutingPlan, assess: impl Fn(&WorkerProfile) -> Availability) -> Option<String> {
    if plan.strategy == SelectionStrategy::First || plan.candidates.len() <= 1 {
        return None;
    }
    let descriptions: Vec<_> =
        plan.candidates.iter().map(|worker| format!("{worker}: {}", assess(worker))).collect();
    Some(descriptions.join("; "))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::convert::Infallible;

    use serde_json::json;

    use super::*;
    use crate::settings::{CommandLine, Protocol};

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const READY: Availability = Availability::Ready { slot: None, priority: None };

    fn after_minutes(minutes: u64) -> Timestamp {
        NOW + Duration::from_mins(minutes)
    }

    fn create_session(rate_limited_until: Option<Timestamp>) -> WorkerSession {
        let plan = RoutingPlan::from_worker(WorkerProfile::new("claude".parse().unwrap()));
        serde_json::from_value(json!({
            "plan": plan,
            "is_pinned": false,
            "cost": 0,
            "is_restarted": false,
            "rate_limited_until": rate_limited_until,
            "consecutive_rate_limits": 0,
        }))
        .unwrap()
    }

    fn create_dispatch(session: &WorkerSession) -> Dispatch<'_> {
        Dispatch { session, previous_pause: None, is_forced: false, now: NOW }
    }

    fn decide(dispatch: Dispatch<'_>, availability: &Availability) -> RunResult {
        let harness = Harness {
            protocol: Protocol::Claude,
            command: CommandLine::from_argv("claude", &[]),
            provider: None,
            attach: None,
            stall_timeout: Duration::from_secs(60),
        };
        dispatch.decide(|_| availability.clone(), |_| Ok::<_, Infallible>(harness)).unwrap()
    }

    fn exhausted_until(until: Option<Timestamp>) -> Availability {
        Availability::QuotaExhausted { reason: "exhausted".into(), until }
    }

    fn get_recheck_time(result: RunResult) -> Timestamp {
        match result {
            RunResult::Routing(RoutingResult::QuotaPaused { recheck_at, .. }) => recheck_at,
            actual => panic!("expected `QuotaPaused`, got {actual:?}"),
        }
    }

    #[test]
    fn quota_is_rechecked_at_its_reset_or_after_the_interval() {
        let session = create_session(None);
        let recheck_at = |until| get_recheck_time(decide(create_dispatch(&session), &exhausted_until(until)));
        assert_eq!(recheck_at(Some(after_minutes(5))), after_minutes(5));
        assert_eq!(recheck_at(Some(after_minutes(60))), after_minutes(15));
        assert_eq!(recheck_at(Some(NOW)), after_minutes(15));
        assert_eq!(recheck_at(None), after_minutes(15));
    }

    #[test]
    fn unchanged_pause_is_extended_without_a_new_event() {
        let session = create_session(None);
        let previous = QuotaPause { reason: "exhausted".into(), resets_at: None, alternatives: Vec::new() };
        let dispatch = Dispatch { previous_pause: Some(&previous), ..create_dispatch(&session) };
        let expected = Pause { until: after_minutes(15), reason: "exhausted".into() };
        assert_eq!(decide(dispatch, &exhausted_until(None)), RunResult::Deferred(expected));
    }

    #[test]
    fn pause_that_outlasts_its_reset_time_is_reported_again() {
        let session = create_session(None);
        let previous =
            QuotaPause { reason: "exhausted".into(), resets_at: Some(NOW), alternatives: Vec::new() };
        let dispatch = Dispatch { previous_pause: Some(&previous), ..create_dispatch(&session) };
        assert_eq!(get_recheck_time(decide(dispatch, &exhausted_until(None))), after_minutes(15));
    }

    #[test]
    fn rate_limit_pauses_a_worker_that_has_quota() {
        let session = create_session(Some(after_minutes(5)));
        assert_eq!(get_recheck_time(decide(create_dispatch(&session), &READY)), after_minutes(5));
    }

    #[test]
    fn forced_dispatch_ignores_the_rate_limit() {
        let session = create_session(Some(after_minutes(5)));
        let dispatch = Dispatch { is_forced: true, ..create_dispatch(&session) };
        assert_matches!(decide(dispatch, &READY), RunResult::Routing(RoutingResult::Dispatched { .. }));
    }
}
