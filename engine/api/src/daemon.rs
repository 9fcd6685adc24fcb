//! The operations on the daemon itself, and its streams of events and notifications.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use qd_core::names::{Seq, TaskId};
use qd_core::note::Topic;
use qd_core::task::Status;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::declare_operations;

declare_operations! {
    GetStatus: Get "/v1/status", Empty -> DaemonStatus, Server checks Read;
    ShutDown: Post "/v1/shutdown", Empty -> DaemonStatus, Server checks AdministerHome;
    GetOpenApi: Get "/v1/openapi.json", Empty -> serde_json::Value, Server checks Read;
    StreamEvents: Get "/v1/events", EventStream -> String, Server checks Read;
    ListNotifications: Get "/v1/notifications", Query -> Vec<Notification>, Server checks Read;
}

/// Returns the status of the daemon.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetStatus;

/// Stops the daemon. Workers keep running.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShutDown;

/// Returns the OpenAPI document of this API.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetOpenApi;

/// Streams the events later than `after`, or than the `Last-Event-ID` header, as server-sent events.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StreamEvents {
    pub after: Seq,
    pub task: Option<TaskId>,
}

/// Waits until there are notifications for events later than `after`, and returns them.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListNotifications {
    pub after: Seq,
}

/// The status of a running daemon.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DaemonStatus {
    pub pid: u32,
    pub url: String,
    pub version: String,
    pub home: PathBuf,
    /// The sequence number of the last event.
    pub seq: Seq,
    /// Number of live tasks with each status.
    #[serde(rename = "tasks")]
    #[schemars(with = "BTreeMap<String, usize>")]
    pub task_counts: IndexMap<Status, usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Notification {
    /// The last event that this notification covers.
    pub seq: Seq,
    pub topic: Topic,
    pub task: String,
    pub title: String,
    pub message: String,
}
