//! Computes runway and spend priority from per-window usage, with quota-axi's formulas.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::TimestampSchema;

use super::{QuotaStatus, Runway};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub percent_used: f64,
    /// `None` if the window has not started.
    #[schemars(with = "Option<TimestampSchema>")]
    pub resets_at: Option<Timestamp>,
    pub seconds: u64,
}

impl Window {
    pub const FIVE_HOURS_SECONDS: u64 = 5 * 3600;
    pub const WEEK_SECONDS: u64 = 7 * 24 * 3600;

    fn percent_remaining(&self) -> f64 {
        (100.0 - self.percent_used).clamp(0.0, 100.0)
    }

    /// Returns the percentage of the window's duration that remains at `now`, if the window is active.
    fn percent_time_remaining(&self, now: Timestamp) -> Option<f64> {
        let percent_time = 100.0 * self.resets_at?.duration_since(now).as_secs_f64() / self.seconds as f64;
        (percent_time > 0.0 && percent_time < 100.0).then_some(percent_time)
    }

    fn runway(&self, now: Timestamp) -> Runway {
        match self.percent_time_remaining(now) {
            _ if self.percent_remaining() == 0.0 => Runway::Exhausted,
            None if self.percent_used == 0.0 => Runway::ThroughReset,
            None => Runway::Unknown,
            Some(percent_time) if self.percent_remaining() >= percent_time => Runway::ThroughReset,
            Some(percent_time) => Runway::Seconds(
                ((100.0 - percent_time) / 100.0 * self.seconds as f64 * self.percent_remaining()
                    / self.percent_used)
                    .round() as u64,
            ),
        }
    }

    fn surplus(&self, now: Timestamp) -> Option<f64> {
        let percent_time = self.percent_time_remaining(now).filter(|percent_time| *percent_time >= 0.01)?;
        Some(self.percent_remaining() / percent_time - self.percent_used / (100.0 - percent_time))
    }
}

impl QuotaStatus {
    /// Computes the combined status at `now` of `windows` that all limit the same work.
    pub fn from_windows(windows: &[Window], now: Timestamp) -> Self {
        // Ignore windows that have reset since they were sampled.
        let windows: Vec<_> =
            windows.iter().filter(|window| window.resets_at.is_none_or(|reset| reset > now)).collect();
        let worst = |window: &&&Window| (window.runway(now), window.percent_remaining() as u64);
        let Some(limiting) = windows.iter().min_by_key(worst) else { return Self::default() };
        let weighted: Option<f64> =
            windows.iter().map(|window| Some(window.surplus(now)? * window.seconds as f64)).sum();
        let weight: u64 = windows.iter().map(|window| window.seconds).sum();
        let exhausted = windows.iter().filter(|window| window.percent_remaining() == 0.0);
        Self {
            percent_remaining: windows.iter().map(|window| window.percent_remaining()).reduce(f64::min),
            runway: limiting.runway(now),
            spend_priority: weighted
                .map(|sum| ((sum / weight as f64).clamp(-100.0, 100.0) * 1e4).round() / 1e4),
            resets_at: exhausted.filter_map(|window| window.resets_at).max().or(limiting.resets_at),
        }
    }
}
