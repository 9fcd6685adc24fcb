//! The results of jobs on a delegated task.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::forge::{CiStatus, PrRef};
use crate::names::{Branch, Commit, ProjectName, Seq, StateName, TaskId};
use crate::schema::TimestampSchema;
use crate::status::Status;

/// The result of a `DelegationJob`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DelegationResult {
    #[serde(rename = "heard")]
    #[strum(serialize = "heard")]
    RemoteStatusChanged(Box<RemoteTaskStatus>),
}

/// The status of a task in the second mate's home.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoteTaskStatus {
    /// The id of the remote task.
    pub task: TaskId,
    pub project: Option<ProjectName>,
    pub state: StateName,
    pub status: Status,
    pub activity: String,
    pub busy: bool,
    pub held: bool,
    pub decision: Option<RemoteDecision>,
    #[serde(rename = "last_word")]
    pub last_message: Option<String>,
    pub target: Option<Branch>,
    pub commit: Option<Commit>,
    pub approvable: Option<Commit>,
    pub merged: Option<Commit>,
    pub checks: Option<CiStatus>,
    pub pr: Option<PrRef>,
    #[serde(rename = "kept")]
    pub cleanup_blockers: Vec<String>,
    pub report: Option<PathBuf>,
    /// When it was added there. This distinguishes it from another home's task with the same id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub created_at: Option<jiff::Timestamp>,
}

/// A decision that is open in a second mate's home, as that home describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoteDecision {
    pub kind: DecisionKind,
    /// The sequence number of the event that raised the decision.
    pub seq: Seq,
    pub question: String,
    /// Untrusted text that is relevant to the question.
    pub detail: String,
    pub choices: Vec<String>,
    /// Whether an answer that is not in `choices` is sent to the worker.
    #[serde(default)]
    #[serde(rename = "takes_words")]
    pub accepts_free_text: bool,
    pub commit: Option<Commit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DecisionKind {
    Merge,
    Ask,
    Question,
    Unhandled,
    Fault,
    UnknownOutcome,
    Class,
    Harness,
    Reserve,
    Budget,
    Permission,
    Dependency,
    #[serde(rename = "away")]
    Unreachable,
}
