//! The state that a fork starts from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::branch_state::BranchState;
use crate::cause::{Cause, WorkflowEvent};
use crate::names::{Seq, StateName, TaskId, VariableName};
use crate::text::Text;

/// The state that a fork inherits. Approvals, check results, pull requests and conversations are excluded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fork {
    pub task: TaskId,
    pub seq: Seq,
    pub last: Cause,
    pub visits: BTreeMap<StateName, u32>,
    pub results: BTreeMap<VariableName, WorkflowEvent>,
    #[serde(rename = "line")]
    pub branch_state: Option<BranchState>,
    /// The stdin file of the fork's first command, relative to the home directory.
    pub stdin: Option<PathBuf>,
    pub note: Option<Text>,
}
