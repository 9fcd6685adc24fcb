//! The request that delegates a task to a second mate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::diagnostic::Source;
use crate::names::{MateName, TaskId};
use crate::workflow::{self, Workflow};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delegation {
    pub mate: MateName,
    #[serde(rename = "commission")]
    pub request: DelegationRequest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DelegationRequest {
    /// The API request body that creates the task in the second mate's home.
    Add(Value),
    /// An existing remote task, which is the child of another delegated task.
    Follow(TaskId),
}

impl Delegation {
    pub const WORKFLOW_NAME: &str = "second-mate";

    /// Builds the placeholder workflow of a delegated task, which never leaves its first state.
    pub fn build_workflow() -> Workflow {
        let text = "start = 'handed'\nstates = { handed.on.over = 'over', over.end = 'done' }";
        workflow::load(Source::new(Self::WORKFLOW_NAME, text), |_| {
            Ok::<_, crate::diagnostic::Diagnostic>(Vec::new())
        })
        .expect("the placeholder workflow is valid")
    }
}
