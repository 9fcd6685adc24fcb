//! The link between a parent task and its children.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::names::{Commit, Seq, TaskId};
use crate::run::result::Usage;
use crate::status::TerminalStatus;
use crate::text::Origin;
use crate::workflow::Child;

/// The link from a child task to its parent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ParentLink {
    pub parent: TaskId,
    /// The sequence number of the event in which the parent planned the child.
    #[serde(rename = "brood")]
    pub group_id: Seq,
    #[serde(rename = "place")]
    pub index: usize,
    /// The number of ancestors of the child.
    pub depth: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildEntry {
    pub plan: Child,
    /// The origin of the child's brief and inputs.
    pub author: Origin,
    pub task: Option<TaskId>,
    #[serde(rename = "fate")]
    pub result: Option<ChildResult>,
}

/// The result of a child task, which the parent's next step receives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildResult {
    pub id: TaskId,
    pub status: TerminalStatus,
    pub commit: Option<Commit>,
    pub base: Option<Commit>,
    /// The worker's last message, or else the output of the last step.
    pub output: String,
    pub data: Value,
    pub usage: Usage,
}

impl ChildEntry {
    pub fn is_live(&self) -> bool {
        self.task.is_some() && self.result.is_none()
    }

    pub fn is_done(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.status == TerminalStatus::Done)
    }
}
