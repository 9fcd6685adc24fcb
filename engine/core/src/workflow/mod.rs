//! Workflows: state machines declared in TOML.

mod budget;
mod children;
mod file;
mod graph;
mod inputs;
mod load;
pub mod outcome;
mod retry;
mod sleep;
mod validate;
mod variables;

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::budget::Budget;
pub use self::children::{Child, Children, Join};
pub use self::file::build_schema;
pub use self::inputs::{Input, InputKind, Inputs};
pub use self::load::load;
pub use self::retry::Retry;
pub use self::sleep::{InvalidWakeTime, WakeTime};
pub use self::variables::VARIABLES;
use crate::names::{Class, EventName, InputName, LockName, StateName, VariableName, WorkflowHash};
use crate::schema::DurationSchema;
use crate::settings::CommandLine;
pub use crate::status::TerminalStatus;

/// A validated workflow, merged with the workflows that it extends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workflow {
    pub description: String,
    pub start: StateName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    pub inputs: BTreeMap<InputName, Input>,
    /// Transitions for every state that does not handle the event itself.
    #[schemars(with = "BTreeMap<EventName, Vec<Route>>")]
    pub on: Transitions,
    #[schemars(with = "BTreeMap<StateName, State>")]
    pub states: IndexMap<StateName, State>,
}

pub type Transitions = IndexMap<EventName, Vec<Route>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    pub to: StateName,
    #[serde(rename = "if", default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct State {
    pub step: Step,
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<DurationSchema>")]
    pub timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<VariableName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<LockName>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<EventName, Vec<Route>>")]
    pub on: Transitions,
}

/// What a state does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Wait,
    Agent { prompt: String, class: Option<Class> },
    Command { command: CommandLine, output: Output, repeatable: bool },
    Action(Action),
    Ask { question: String },
    Sleep { until: String },
    Children(Children),
    End(TerminalStatus),
}

/// A built-in action that the engine performs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Runs the project's check.
    Check,
    /// Fast-forwards the target in the captain's repository, once the commit has passed its check and is
    /// approved.
    Land,
    /// Writes the task's branch to the captain's repository.
    #[serde(rename = "leave-branch")]
    ExportBranch,
    /// Pushes the branch, and opens or updates its pull request.
    OpenPr,
    /// Merges the pull request, once its commit has passed its checks and is approved.
    Merge,
    /// Saves the output of the last step as the task's report.
    Report,
}

/// How a command's stdout is read.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Output {
    #[default]
    Text,
    Json,
}

impl Workflow {
    pub fn hash(&self) -> WorkflowHash {
        WorkflowHash::from_definition(&serde_json::to_vec(self).expect("a workflow is plain data"))
    }

    pub fn needs_worker(&self) -> bool {
        self.states.values().any(|state| matches!(state.step, Step::Agent { .. }))
    }

    pub fn needs_project(&self) -> bool {
        self.states.values().any(|state| match &state.step {
            Step::Agent { .. } | Step::Action(_) => true,
            // Such a child uses the project's default workflow.
            Step::Children(children) => {
                children.each.iter().any(|child| child.project.is_none() && child.workflow.is_none())
            }
            _ => false,
        })
    }

    pub fn has_children(&self) -> bool {
        self.states.values().any(|state| matches!(state.step, Step::Children(_)))
    }

    pub fn has_action(&self, action: Action) -> bool {
        self.states.values().any(|state| state.step == Step::Action(action))
    }

    /// Returns whether only the engine, a worker or an answer raises `name`, so that it cannot be a signal.
    pub fn is_reserved_event(&self, name: &EventName) -> bool {
        let handlers = || self.states.values().filter(|state| state.on.contains_key(name));
        let is_signal = self.on.contains_key(name) || handlers().any(|state| !state.has_choices());
        outcome::is_reserved(name) || (!is_signal && handlers().next().is_some())
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl State {
    /// Returns whether this state's `on` keys are choices for a worker or the captain.
    pub fn has_choices(&self) -> bool {
        matches!(self.step, Step::Agent { .. } | Step::Ask { .. })
    }

    /// Returns the names that a worker may report, or the captain may answer, in this state.
    pub fn choices(&self) -> impl Iterator<Item = &EventName> {
        self.on.keys().filter(|name| match self.step {
            Step::Agent { .. } => outcome::is_reportable_by_worker(name),
            Step::Ask { .. } => name.as_str() != outcome::TIMEOUT,
            Step::Wait
            | Step::Command { .. }
            | Step::Action(_)
            | Step::Sleep { .. }
            | Step::Children(_)
            | Step::End(_) => false,
        })
    }
}
