//! The parameters that a task is created with.

mod children;
mod delegation;
mod fork;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::children::{ChildEntry, ChildResult, ParentLink};
pub use self::delegation::{Delegation, DelegationRequest};
pub use self::fork::Fork;
use crate::forge::Repo;
use crate::names::{
    Branch, Commit, HostName, Key, ProjectName, Remote, Slot, StateName, TaskId, WorkflowHash, WorkflowName,
};
use crate::routing::RoutingPlan;
use crate::text::Origin;
use crate::workflow::{Inputs, Workflow};

/// The parameters of a task that are fixed at creation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskSpec {
    pub brief: String,
    pub workflow: WorkflowName,
    pub workflow_hash: WorkflowHash,
    pub start: StateName,
    #[serde(default, skip_serializing_if = "Inputs::is_empty")]
    pub inputs: Inputs,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<TaskId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<DeliveryTarget>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    /// `None` if the routing rules select the worker, or if the workflow has no agent step.
    pub plan: Option<RoutingPlan>,
    /// A restricted rule that someone other than the captain named. Routing applies its restrictions, so `plan` is `None`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_rule: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<Slot>,
    /// Whether the task starts held.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    /// Whether the task is excluded from the project's `auto-merge`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_approval: bool,
    /// The origin of `brief` and `inputs`, if it differs from the principal that created the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "lineage")]
    pub parent_link: Option<ParentLink>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<Box<Fork>>,
    /// The requested host name or label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "errand")]
    pub delegation: Option<Box<Delegation>>,
}

impl TaskSpec {
    /// Creates a spec with no project and no dependencies, which starts in the start state of `workflow`.
    pub fn new(brief: String, name: WorkflowName, workflow: &Workflow) -> Self {
        Self {
            brief,
            workflow: name,
            workflow_hash: workflow.hash(),
            start: workflow.start.clone(),
            inputs: Inputs::new(),
            after: Vec::new(),
            key: None,
            destination: None,
            plan: None,
            requested_rule: None,
            slot: None,
            held: false,
            needs_approval: false,
            author: None,
            parent_link: None,
            fork: None,
            host: None,
            delegation: None,
        }
    }
}

/// The project and branches that a task's change is delivered to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryTarget {
    pub project: ProjectName,
    pub target: Branch,
    pub branch: Branch,
    /// Whether the task continues from existing commits on `branch`.
    #[serde(default)]
    #[serde(rename = "continues")]
    pub uses_existing_branch: bool,
    /// `None` unless the project's remote is on GitHub, or the workflow opens a pull request.
    pub forge: Option<ForgeRemotes>,
    /// The issue that the pull request closes.
    #[serde(rename = "closes")]
    pub closes_issue: Option<u32>,
    /// The oldest first-parent ancestor of the target, which identifies the repository. Older logs lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_commit: Option<Commit>,
    /// The name of the mirror and caches, if an unrelated repository has used the project's name for its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror: Option<ProjectName>,
}

impl DeliveryTarget {
    /// The name under which the home stores the repository's mirror and caches.
    pub fn mirror_name(&self) -> &ProjectName {
        self.mirror.as_ref().unwrap_or(&self.project)
    }
}

/// The base and head repositories of a pull request, and their remotes. They differ for a fork.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ForgeRemotes {
    pub repo: Repo,
    pub remote: Remote,
    pub head_repo: Repo,
    pub push_remote: Remote,
}
