//! The operations on watches.

use jiff::Timestamp;
use qd_core::names::WatchName;
use qd_core::schema::TimestampSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::declare_operations;

declare_operations! {
    ListWatches: Get "/v1/watches", Empty -> Vec<WatchView>, Server checks Read;
    RunWatch: Post "/v1/watches/{name}/run" of WatchName, Empty -> WatchView, Engine checks ManageWatches;
    EnableWatch: Post "/v1/watches/{name}/on" of WatchName, Empty -> WatchView, Engine checks ManageWatches;
    DisableWatch: Post "/v1/watches/{name}/off" of WatchName, Empty -> WatchView, Engine checks ManageWatches;
}

/// Lists the watches.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListWatches;

/// Runs a watch, and responds once the result is recorded.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunWatch;

/// Lets a watch run on its schedule.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EnableWatch;

/// Stops a watch from running on its schedule.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DisableWatch;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WatchView {
    pub name: String,
    pub builtin: bool,
    pub schedule: Option<String>,
    pub enabled: bool,
    /// The reason why the watch cannot run, if any.
    #[serde(rename = "invalid")]
    pub validation_error: Option<String>,
    pub running: bool,
    #[serde(rename = "next")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub next_run: Option<Timestamp>,
    #[schemars(with = "Option<TimestampSchema>")]
    pub last_run: Option<Timestamp>,
    /// The error of the last run, if it failed.
    pub failure: Option<String>,
}
