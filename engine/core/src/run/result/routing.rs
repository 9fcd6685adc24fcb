//! The results of selecting a routing rule or a worker.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::names::{Class, Slot};
use crate::routing::{RoutingPlan, WorkerProfile};
use crate::schema::TimestampSchema;
use crate::settings::Harness;

/// The result of a `RoutingJob`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RoutingResult {
    /// A routing rule was selected for `class`.
    Routed {
        class: Option<Class>,
        plan: RoutingPlan,
        reason: String,
    },
    /// No routing rule could be selected.
    #[serde(rename = "unrouted")]
    #[strum(serialize = "unrouted")]
    RoutingFailed {
        reason: String,
        rules: Vec<String>,
    },
    /// `worker` runs the next turn. `explanation` is set if quota affected the selection.
    Dispatched {
        worker: WorkerProfile,
        harness: Harness,
        slot: Option<Slot>,
        #[serde(rename = "news")]
        explanation: Option<String>,
    },
    QuotaPaused {
        pause: QuotaPause,
        #[schemars(with = "TimestampSchema")]
        #[serde(rename = "look_again")]
        recheck_at: Timestamp,
    },
    ReserveReached {
        percent: u8,
    },
    HarnessUnavailable {
        worker: WorkerProfile,
        reason: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaPause {
    pub reason: String,
    #[schemars(with = "Option<TimestampSchema>")]
    pub resets_at: Option<Timestamp>,
    /// The rule's other candidates.
    #[serde(rename = "offers")]
    pub alternatives: Vec<WorkerProfile>,
}
