//! The retry policy of a state.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::EventName;
use crate::schema::DurationSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Retry {
    pub times: u32,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationSchema")]
    pub delay: Duration,
    pub factor: f64,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationSchema")]
    pub max_delay: Duration,
    pub on: Vec<EventName>,
}

impl Retry {
    /// Returns the delay before retrying after `outcome`, or `None` if it is not retried after `retry_count`
    /// retries.
    pub fn delay_after(&self, outcome: &EventName, retry_count: u32) -> Option<Duration> {
        let millis = self.delay.as_millis() as f64 * self.factor.powf(retry_count.into());
        (retry_count < self.times && self.on.contains(outcome))
            .then(|| Duration::from_millis(millis as u64).min(self.max_delay))
    }
}
