//! The events that record accepted commands.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{IntoStaticStr, VariantNames};

use super::{Outage, RecoveryResult};
use crate::forge::{CheckWaitPhase, Comment, PrSnapshot};
use crate::names::{Commit, EventName, HostName, Key, Seq, StateName, TaskId, WorkflowHash};
use crate::routing::WorkerProfile;
use crate::schema::DurationSchema;
use crate::settings::Settings;
use crate::status::TerminalStatus;
use crate::task_spec::{ChildResult, TaskSpec};
use crate::workflow::Inputs;

/// An accepted command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Input {
    Briefed(Arc<TaskSpec>),
    Reconfigured(Arc<Settings>),
    Signalled(Signal),
    Approved {
        commit: Commit,
    },
    Revised {
        text: String,
    },
    Answered {
        text: String,
    },
    Held {},
    Released {
        /// Whether the captain has worked in the worktree, so that it must be captured.
        #[serde(rename = "hands_back")]
        capture_worktree: bool,
    },
    Steered {
        text: String,
    },
    Interrupted {},
    #[serde(rename = "continued")]
    #[strum(serialize = "continued")]
    ResumeRequested {},
    Relaunched {},
    FailedOver {
        to: WorkerProfile,
    },
    #[serde(rename = "went-ahead")]
    #[strum(serialize = "went-ahead")]
    LimitOverridden {},
    Cancelled {},
    Archived {},
    CleanRequested {
        discard: bool,
    },
    DependencyEnded {
        task: TaskId,
        #[serde(rename = "ending")]
        status: TerminalStatus,
    },
    /// The tasks in `after` were added as dependencies.
    #[serde(rename = "depended")]
    #[strum(serialize = "depended")]
    DependenciesAdded {
        after: Vec<TaskId>,
    },
    ChildEnded {
        #[serde(rename = "place")]
        index: usize,
        #[serde(rename = "fate")]
        result: Box<ChildResult>,
    },
    /// The task continues in `state` of a new definition of its workflow.
    Upgraded {
        hash: WorkflowHash,
        state: StateName,
        inputs: Inputs,
        #[serde(default, with = "humantime_serde")]
        #[schemars(with = "Option<DurationSchema>")]
        timeout: Option<Duration>,
    },
    /// A sleep or a retry delay has elapsed.
    #[serde(rename = "woke")]
    #[strum(serialize = "woke")]
    TimerFired {},
    Admitted {},
    /// The task was admitted to `host` and is now assigned to it.
    #[serde(rename = "placed")]
    #[strum(serialize = "placed")]
    HostAssigned {
        host: HostName,
    },
    #[serde(rename = "reach-lost")]
    #[strum(serialize = "reach-lost")]
    ConnectionLost(Outage),
    #[serde(rename = "reach-regained")]
    #[strum(serialize = "reach-regained")]
    ConnectionRestored {},
    /// The log was restored from a backup. The task's files on its host belong to the original home.
    Restored {},
    #[serde(rename = "salvaged")]
    #[strum(serialize = "salvaged")]
    HostRecovered {
        #[serde(rename = "stay")]
        assignment_id: Seq,
        #[serde(rename = "salvage")]
        recovery: RecoveryResult,
    },
    TimedOut {},
    #[serde(rename = "resumed")]
    #[strum(serialize = "resumed")]
    PauseExpired {},
    #[serde(rename = "pr-seen")]
    #[strum(serialize = "pr-seen")]
    PrObserved {
        #[serde(rename = "reading")]
        snapshot: PrSnapshot,
        #[serde(rename = "age")]
        check_wait_phase: CheckWaitPhase,
        #[serde(rename = "remarks")]
        comments: Vec<Comment>,
    },
    PrUnreadable {
        reason: String,
    },
    #[serde(rename = "pr-vanished")]
    #[strum(serialize = "pr-vanished")]
    PrDeleted {},
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub name: EventName,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
}
