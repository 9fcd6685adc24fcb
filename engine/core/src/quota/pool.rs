//! The Claude accounts as one pool.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{QuotaScope, QuotaSnapshot, QuotaStatus, Runway};
use crate::names::{Provider, Slot};

/// The usable slots, each with its quota status for one scope. The active slot comes first.
#[derive(Debug, Clone)]
pub struct Pool {
    pub slots: Vec<(Slot, QuotaStatus)>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PoolLevel {
    #[default]
    Healthy,
    BelowReserve,
    Exhausted,
}

impl QuotaSnapshot {
    /// Returns the pool for `scope`, or `None` unless the provider is Claude and claude-swap has accounts.
    pub fn get_pool(&self, scope: QuotaScope<'_>, now: Timestamp) -> Option<Pool> {
        let mut usable: Vec<_> =
            self.accounts.iter().filter(|account| account.unusable_reason.is_none()).collect();
        usable.sort_by_key(|account| !account.is_active);
        let slots = usable
            .iter()
            .map(|account| (account.slot, self.get_status(scope, Some(account.slot), now)))
            .collect();
        (scope.provider.is_claude() && !self.accounts.is_empty()).then_some(Pool { slots })
    }

    /// Returns the mean remaining percentage of the slots, or `None` if any is unknown. Without claude-swap,
    /// the pool is the single account.
    pub fn pool_percent(&self, now: Timestamp) -> Option<f64> {
        let scope = QuotaScope { provider: &Provider::claude(), model: None };
        self.get_pool(scope, now)
            .map_or_else(|| self.get_status(scope, None, now), |pool| pool.combined_status())
            .percent_remaining
    }

    pub fn pool_level(&self, reserve_percent: f64, now: Timestamp) -> Option<PoolLevel> {
        self.pool_percent(now).map(|percent| match percent {
            0.0 => PoolLevel::Exhausted,
            _ if percent < reserve_percent => PoolLevel::BelowReserve,
            _ => PoolLevel::Healthy,
        })
    }
}

impl Pool {
    /// Returns `last_slot` if it has quota, or else the slot with the most. An exhausted slot is returned
    /// only if all are exhausted.
    pub fn select_slot(&self, last_slot: Option<Slot>) -> Option<Slot> {
        let rank = |(slot, status): &(Slot, QuotaStatus)| {
            let has_quota = status.runway != Runway::Exhausted;
            (
                has_quota,
                has_quota && Some(*slot) == last_slot,
                status.percent_remaining.map(|percent| (percent * 100.0) as u64),
            )
        };
        self.slots.iter().min_by_key(|slot| std::cmp::Reverse(rank(slot))).map(|(slot, _)| *slot)
    }

    /// Returns the status of the whole pool. Runways are summed, because work moves on when a slot is
    /// exhausted.
    pub fn combined_status(&self) -> QuotaStatus {
        let statuses = || self.slots.iter().map(|(_, status)| status);
        let mean = |value: fn(&QuotaStatus) -> Option<f64>| {
            if self.slots.is_empty() {
                return None;
            }
            let sum = statuses().map(value).sum::<Option<f64>>()?;
            Some(sum / self.slots.len() as f64)
        };
        let runway = statuses().map(|status| status.runway).reduce(|a, b| match (a, b) {
            (Runway::Seconds(a), Runway::Seconds(b)) => Runway::Seconds(a.saturating_add(b)),
            (a, b) => a.max(b),
        });
        QuotaStatus {
            percent_remaining: mean(|status| status.percent_remaining),
            runway: runway.unwrap_or_default(),
            spend_priority: statuses().filter_map(|status| status.spend_priority).reduce(f64::max),
            resets_at: statuses().filter_map(|status| status.resets_at).min(),
        }
    }
}

impl std::fmt::Display for PoolLevel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Healthy => "has recovered",
            Self::BelowReserve => "is below its reserve",
            Self::Exhausted => "is used up",
        })
    }
}
