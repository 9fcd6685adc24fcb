//! The operations on quota and routing.

use jiff::Timestamp;
use qd_core::names::{HostName, TaskId};
use qd_core::quota::{Account, QuotaSample};
use qd_core::routing::{SelectionStrategy, WorkerProfile};
use qd_core::schema::TimestampSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::declare_operations;
use crate::tasks::NewTask;

declare_operations! {
    GetQuota: Get "/v1/quota", Query -> QuotaView, Server checks Read;
    OpenPool: Post "/v1/quota/go-ahead", Empty -> Vec<TaskId>, Engine checks OpenPool;
    ExplainRoute: Post "/v1/route", Json -> RouteExplanation, Server checks Read;
}

/// Returns the quota of `host`, or of the daemon's machine.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetQuota {
    pub host: Option<HostName>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct QuotaView {
    /// The samples, evaluated at `now`. A stale sample has an unknown status.
    #[serde(rename = "gauges")]
    pub samples: Vec<QuotaSample>,
    pub accounts: Vec<Account>,
    /// The mean remaining percentage of the Claude pool.
    pub pool_percent: Option<f64>,
    pub reserve: f64,
    #[serde(rename = "problems")]
    pub errors: Vec<String>,
    #[schemars(with = "TimestampSchema")]
    pub now: Timestamp,
}

/// Lets all tasks use the reserve until the pool recovers, and returns those that were waiting.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenPool;

/// Explains which worker a task would be routed to, without adding the task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExplainRoute(pub NewTask);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RouteExplanation {
    pub rule: Option<String>,
    pub reason: String,
    #[serde(rename = "select")]
    pub strategy: SelectionStrategy,
    pub candidates: Vec<Candidate>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    pub worker: WorkerProfile,
    #[serde(rename = "standing")]
    pub availability: String,
    /// Whether the task would be dispatched to this worker, or would wait for it.
    #[serde(rename = "is_chosen")]
    pub is_selected: bool,
}
