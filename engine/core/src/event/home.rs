//! The events of watches, schedules, the pool and followed pull requests.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::forge::{PrRef, PrSnapshot};
use crate::names::{RunId, ScheduleName, TaskId, WatchName, WorkflowHash, WorkflowName};
use crate::quota::PoolLevel;
use crate::schema::TimestampSchema;
use crate::workflow::Workflow;

/// An event that belongs to no task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HomeEvent {
    WorkflowStored {
        name: WorkflowName,
        hash: WorkflowHash,
        definition: Arc<Workflow>,
    },
    #[serde(rename = "watch-enlisted")]
    #[strum(serialize = "watch-enlisted")]
    WatchRegistered {
        watch: WatchName,
        #[schemars(with = "TimestampSchema")]
        since: Timestamp,
    },
    #[serde(rename = "watch-switched")]
    #[strum(serialize = "watch-switched")]
    WatchToggled {
        watch: WatchName,
        #[serde(rename = "on")]
        is_enabled: bool,
    },
    WatchStarted {
        watch: WatchName,
        run: RunId,
    },
    WatchEnded {
        watch: WatchName,
        run: RunId,
        failure: Option<String>,
    },
    #[serde(rename = "schedule-enlisted")]
    #[strum(serialize = "schedule-enlisted")]
    ScheduleRegistered {
        schedule: ScheduleName,
        #[schemars(with = "TimestampSchema")]
        since: Timestamp,
    },
    #[serde(rename = "schedule-dropped")]
    #[strum(serialize = "schedule-dropped")]
    ScheduleRemoved {
        schedule: ScheduleName,
    },
    ScheduleFired {
        schedule: ScheduleName,
        task: Option<TaskId>,
    },
    PoolChanged {
        level: PoolLevel,
    },
    /// The captain allowed all tasks to use the reserve until the pool recovers.
    PoolOpened {},
    PrFollowed {
        pr: PrRef,
    },
    PrUnfollowed {
        pr: PrRef,
    },
    #[serde(rename = "followed-pr-seen")]
    #[strum(serialize = "followed-pr-seen")]
    FollowedPrObserved {
        pr: PrRef,
        #[serde(rename = "reading")]
        snapshot: PrSnapshot,
        #[serde(rename = "heard")]
        seen_comment_ids: Vec<String>,
    },
}
