//! The requests that create a task, and the values that they can use.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use qd_core::names::{
    Branch, Effort, HarnessName, HostName, InputName, Key, MateName, Model, ProjectName, Seq, Slot, TaskId,
    WorkflowName,
};
use qd_core::workflow::{Input, Inputs};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Adds a task. If `key` has already been used, returns the existing task.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    pub brief: String,
    pub id: Option<TaskId>,
    pub workflow: Option<WorkflowName>,
    pub project: Option<ProjectName>,
    /// The client's working directory, which selects the project if `project` is `None`.
    #[serde(rename = "folder")]
    pub directory: Option<PathBuf>,
    #[serde(default)]
    pub inputs: Inputs,
    #[serde(default)]
    pub after: Vec<TaskId>,
    pub harness: Option<HarnessName>,
    pub model: Option<Model>,
    pub effort: Option<Effort>,
    /// A routing rule, by its class or number.
    pub class: Option<String>,
    /// The Claude account to use, regardless of the other accounts' remaining quota.
    pub slot: Option<Slot>,
    /// A host name or a host label.
    pub host: Option<HostName>,
    /// The second mate to delegate to. The project, the workflow and the other fields are resolved in its
    /// home.
    pub second_mate: Option<MateName>,
    pub branch: Option<Branch>,
    /// An existing branch, or a pull request's URL or number, that the task continues.
    pub from: Option<String>,
    /// The issue that the task's pull request closes.
    pub closes: Option<u32>,
    pub key: Option<Key>,
    /// Whether the task is held on creation.
    #[serde(default)]
    pub held: bool,
    /// Whether merging requires approval even in a project with `auto-merge`.
    #[serde(default)]
    pub needs_approval: bool,
}

/// A fork request. Unset fields are inherited from the original task.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFork {
    /// The last event that the fork inherits. `None` selects the latest event.
    pub at: Option<Seq>,
    pub id: Option<TaskId>,
    pub workflow: Option<WorkflowName>,
    #[serde(default)]
    pub inputs: Inputs,
    pub harness: Option<HarnessName>,
    pub model: Option<Model>,
    pub effort: Option<Effort>,
    pub note: Option<String>,
    pub key: Option<Key>,
}

/// Lists the values that a new task can use.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetTaskOptions;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskOptions {
    #[schemars(with = "BTreeMap<String, PathBuf>")]
    pub projects: IndexMap<ProjectName, PathBuf>,
    #[schemars(with = "BTreeMap<String, WorkflowSummary>")]
    pub workflows: IndexMap<WorkflowName, WorkflowSummary>,
    /// The `when` condition of each routing rule.
    #[schemars(with = "BTreeMap<String, String>")]
    pub classes: IndexMap<String, String>,
    /// The labels of each host.
    #[schemars(with = "BTreeMap<String, Vec<HostName>>")]
    pub hosts: IndexMap<HostName, Vec<HostName>>,
    /// The scope of each second mate.
    #[schemars(with = "BTreeMap<String, String>")]
    pub second_mates: IndexMap<MateName, String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowSummary {
    pub description: String,
    pub inputs: BTreeMap<InputName, Input>,
}
