//! The event that leads a task from one workflow state to the next.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::names::{EventName, VariableName};
use crate::text::{Origin, Text};
use crate::workflow::{State, Step};

/// The event that led to a state. It is the variable `last` in prompts and guards.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "by", rename_all = "kebab-case")]
pub enum Cause {
    Start,
    Outcome(WorkflowEvent),
    /// An answer to an `ask`. It carries the output and data of the event that led to the question.
    Choice(WorkflowEvent),
    Forge(WorkflowEvent),
    /// A buffered signal. `index` is its position in `Task::signals`.
    Signal {
        index: usize,
        name: EventName,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        data: Value,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowEvent {
    pub name: EventName,
    pub output: Text,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl Cause {
    pub fn output(&self) -> &str {
        match self {
            Self::Outcome(event) | Self::Choice(event) | Self::Forge(event) => &event.output.body,
            Self::Start | Self::Signal { .. } => "",
        }
    }

    pub fn data(&self) -> &Value {
        match self {
            Self::Outcome(WorkflowEvent { data, .. })
            | Self::Choice(WorkflowEvent { data, .. })
            | Self::Forge(WorkflowEvent { data, .. })
            | Self::Signal { data, .. } => data,
            Self::Start => &Value::Null,
        }
    }

    pub fn to_workflow_event(&self) -> Option<WorkflowEvent> {
        Some(self.with_name(self.name()?.clone()))
    }

    /// Returns an event named `name` with the output and data of this cause.
    pub(crate) fn with_name(&self, name: EventName) -> WorkflowEvent {
        let output = match self {
            Self::Outcome(last) | Self::Choice(last) | Self::Forge(last) => last.output.clone(),
            Self::Signal { .. } => Text::new(Origin::Signal, ""),
            Self::Start => Text::new(Origin::Engine, ""),
        };
        WorkflowEvent { name, output, data: self.data().clone() }
    }

    pub fn name(&self) -> Option<&EventName> {
        match self {
            Self::Start => None,
            Self::Outcome(WorkflowEvent { name, .. })
            | Self::Choice(WorkflowEvent { name, .. })
            | Self::Forge(WorkflowEvent { name, .. })
            | Self::Signal { name, .. } => Some(name),
        }
    }

    /// Returns the result name under which `state` stores this cause. An event that interrupts the step is
    /// not stored.
    pub(crate) fn result_name<'a>(&self, state: &'a State) -> Option<&'a VariableName> {
        match self {
            Self::Outcome(_) | Self::Choice(_) => state.result.as_ref(),
            Self::Forge(_) | Self::Signal { .. } if state.step == Step::Wait => state.result.as_ref(),
            Self::Start | Self::Forge(_) | Self::Signal { .. } => None,
        }
    }
}
