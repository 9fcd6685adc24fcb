//! Selects the worker for a turn from a routing plan's candidates, based on quota.

use std::time::Duration;

use jiff::Timestamp;

use crate::names::{Provider, Slot};
use crate::quota::{QuotaScope, QuotaSnapshot, Runway, model_name};
use crate::routing::{RoutingPlan, SelectionStrategy, WorkerProfile};

/// The inputs to worker selection, other than the candidates.
#[derive(Debug, Clone)]
pub struct SelectionContext<'a> {
    pub quota: &'a QuotaSnapshot,
    pub now: Timestamp,
    /// The estimated duration of new work. `None` for work in progress, which continues while quota remains.
    pub estimated_duration: Option<Duration>,
    /// The percentage of the Claude pool that this work may not use.
    pub reserve_percent: f64,
    /// The slot that the captain specified.
    pub forced_slot: Option<Slot>,
    /// The slot that holds the conversation's cache.
    pub last_slot: Option<Slot>,
    /// Whether the captain has overridden the quota check.
    pub is_forced: bool,
}

/// The quota that a worker's harness consumes.
#[derive(Debug, Clone)]
pub struct QuotaSource {
    pub provider: Option<Provider>,
    /// Whether the harness can run under a slot of the Claude pool.
    pub is_pooled: bool,
}

/// Whether a worker can run now.
#[derive(Debug, Clone, PartialEq)]
pub enum Availability {
    Ready {
        slot: Option<Slot>,
        priority: Option<f64>,
    },
    /// `until` is the time at which the quota resets, if known.
    QuotaExhausted {
        reason: String,
        until: Option<Timestamp>,
    },
    BelowReserve {
        percent: f64,
    },
    Unavailable {
        reason: String,
    },
}

impl<'a> SelectionContext<'a> {
    /// Creates a context for work in progress, with no slot preference and no reserve.
    pub fn new(quota: &'a QuotaSnapshot, now: Timestamp) -> Self {
        Self {
            quota,
            now,
            estimated_duration: None,
            reserve_percent: 0.0,
            forced_slot: None,
            last_slot: None,
            is_forced: false,
        }
    }

    pub fn check_availability(&self, worker: &WorkerProfile, quota_source: &QuotaSource) -> Availability {
        let Some(provider) = worker.provider.as_ref().or(quota_source.provider.as_ref()) else {
            return Availability::Ready { slot: None, priority: None };
        };
        let scope = QuotaScope { provider, model: Some(model_name(worker.model.as_ref())) };
        let pool = if quota_source.is_pooled { self.quota.get_pool(scope, self.now) } else { None };
        let (slot, status) = match pool {
            None if self.forced_slot.is_some() && quota_source.is_pooled => {
                return unavailable("claude-swap shows no slots to choose from".into());
            }
            None => (None, self.quota.get_status(scope, None, self.now)),
            Some(pool) => match (self.forced_slot, pool.select_slot(self.last_slot)) {
                (Some(forced), _) => match pool.slots.iter().find(|(slot, _)| *slot == forced) {
                    Some((_, status)) => (Some(forced), *status),
                    None => {
                        return unavailable(format!("slot {forced} is disabled, logged out or missing"));
                    }
                },
                (None, Some(slot)) => (Some(slot), pool.combined_status()),
                (None, None) => return unavailable("every Claude slot is disabled or logged out".into()),
            },
        };
        let exhausted = |reason| Availability::QuotaExhausted { reason, until: status.resets_at };
        let pool_percent = if provider.is_claude() { self.quota.pool_percent(self.now) } else { None };
        match (status.runway, self.estimated_duration) {
            _ if self.is_forced => Availability::Ready { slot, priority: status.spend_priority },
            (Runway::Exhausted, _) => exhausted(format!("{provider}'s quota is used up")),
            // A changed pause reason causes a notification, so the reason omits the remaining quota.
            (Runway::Seconds(remaining_seconds), Some(estimated_duration))
                if remaining_seconds < estimated_duration.as_secs() =>
            {
                exhausted(format!(
                    "{provider}'s quota will not last the {} min that the task is estimated to take",
                    estimated_duration.as_secs().div_ceil(60)
                ))
            }
            _ => match pool_percent.filter(|percent| *percent < self.reserve_percent) {
                Some(percent) => Availability::BelowReserve { percent },
                None => Availability::Ready { slot, priority: status.spend_priority },
            },
        }
    }
}

fn unavailable(reason: String) -> Availability {
    Availability::Unavailable { reason }
}

/// Returns the candidate of `plan` to run or to wait for, and its availability.
pub fn select_worker(
    plan: &RoutingPlan,
    check_availability: impl Fn(&WorkerProfile) -> Availability,
) -> (&WorkerProfile, Availability) {
    let candidate_count = if plan.strategy == SelectionStrategy::First { 1 } else { plan.candidates.len() };
    let checked =
        plan.candidates.iter().take(candidate_count).map(|worker| (worker, check_availability(worker)));
    // The lowest rank is selected. Ties go to the earlier candidate.
    let rank = |availability: &Availability| match availability {
        Availability::Ready { priority: Some(priority), .. }
            if plan.strategy == SelectionStrategy::QuotaBalanced =>
        {
            (0, -priority)
        }
        // A candidate with unknown quota is eligible, but ranks below those with known quota.
        Availability::Ready { .. } => (1, 0.0),
        // Ranks below exhausted quota: a pause expires automatically, but the reserve needs the captain.
        Availability::BelowReserve { .. } => (3, 0.0),
        Availability::QuotaExhausted { until, .. } => {
            (2, until.map_or(f64::MAX, |until| until.as_duration().as_secs_f64()))
        }
        Availability::Unavailable { .. } => (4, 0.0),
    };
    let best =
        checked.min_by(|(_, a), (_, b)| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
    best.expect("a plan has a candidate")
}

impl std::fmt::Display for Availability {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Ready { slot, priority } => {
                f.write_str("ready")?;
                if let Some(slot) = slot {
                    write!(f, ", on slot {slot}")?;
                }
                if let Some(priority) = priority {
                    write!(f, ", with priority {priority:+.2}")?;
                }
                Ok(())
            }
            Self::QuotaExhausted { reason, until: Some(until) } => write!(f, "{reason}, until {until:.0}"),
            Self::QuotaExhausted { reason, until: None } | Self::Unavailable { reason } => {
                f.write_str(reason)
            }
            Self::BelowReserve { percent } => {
                write!(f, "the pool is down to {percent:.0}%, which is below its reserve")
            }
        }
    }
}
