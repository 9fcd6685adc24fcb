//! The wake time of a `sleep` step.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{DurationSchema, TimestampSchema};
use crate::text::truncate_chars;

/// When a sleep ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WakeTime {
    After(
        #[serde(with = "humantime_serde")]
        #[schemars(with = "DurationSchema")]
        Duration,
    ),
    At(#[schemars(with = "TimestampSchema")] Timestamp),
}

impl WakeTime {
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::After(delay) => now.checked_add(delay).unwrap_or(Timestamp::MAX),
            Self::At(time) => time,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{given}` is neither a duration, such as 90s, nor a time, such as 2030-01-31T09:00Z")]
pub struct InvalidWakeTime {
    given: String,
}

impl FromStr for WakeTime {
    type Err = InvalidWakeTime;

    fn from_str(text: &str) -> Result<Self, InvalidWakeTime> {
        let text = text.trim();
        if let Ok(delay) = humantime::parse_duration(text) {
            return Ok(Self::After(delay));
        }
        text.parse().map(Self::At).map_err(|_| InvalidWakeTime { given: truncate_chars(text, 80) })
    }
}
