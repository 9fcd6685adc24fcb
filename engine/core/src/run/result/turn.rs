//! The result of a worker's turn.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Usage;
use crate::names::EventName;
use crate::quota::Window;
use crate::schema::{DurationSchema, TimestampSchema};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnResult {
    #[serde(rename = "ending")]
    pub status: TurnStatus,
    /// The last report that the worker sent with `qd report`.
    pub report: Option<Report>,
    pub last_message: String,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationSchema")]
    #[serde(rename = "ran_for")]
    pub duration: Duration,
    pub usage: Usage,
    /// The total cost of the conversation in millionths of a dollar, if the harness reports it.
    pub conversation_cost: Option<u64>,
    #[serde(rename = "limit")]
    pub rate_limit: Option<RateLimit>,
    /// The quota windows that the harness last reported.
    pub windows: Vec<Window>,
}

impl TurnResult {
    /// Creates a result with `status` and default values for all other fields.
    pub fn from_status(status: TurnStatus) -> Self {
        Self {
            status,
            report: None,
            last_message: String::new(),
            duration: Duration::ZERO,
            usage: Usage::default(),
            conversation_cost: None,
            rate_limit: None,
            windows: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TurnStatus {
    Completed,
    /// The harness exited normally with an error status.
    Failed,
    Crashed,
    /// The model API returned a server error or was unreachable.
    #[serde(rename = "unserved")]
    ApiUnavailable,
    Stalled,
    TimedOut,
    Stopped,
    /// The turn hit a usage limit, or the worker reported `paused`.
    #[serde(rename = "limited")]
    RateLimited,
    LoggedOut,
    /// The worker needs permission for the action described in `last_message`.
    NeedsPermission,
}

/// A usage limit that ended a turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RateLimit {
    /// The reset time, or the end of a bounded backoff if the harness reported none.
    #[schemars(with = "TimestampSchema")]
    pub until: Timestamp,
    pub scope: RateLimitScope,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RateLimitScope {
    Account,
    Model,
}

/// A worker's unverified report about its turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    #[serde(rename = "verb")]
    pub status: ReportStatus,
    pub text: String,
    pub outcome: Option<EventName>,
    #[serde(default)]
    pub data: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReportStatus {
    Working,
    Done,
    Blocked,
    NeedsDecision,
    Paused,
    Failed,
}

impl std::fmt::Display for ReportStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
