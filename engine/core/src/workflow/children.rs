//! The step that spawns child tasks and waits for them.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Inputs;
use crate::names::WorkflowName;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Children {
    pub each: Vec<Child>,
    pub for_each: Option<String>,
    pub join: Join,
    pub max_parallel: Option<NonZeroU32>,
}

/// A child task to spawn. Its strings are templates in a workflow, and rendered text in a task.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Child {
    pub brief: String,
    pub workflow: Option<WorkflowName>,
    pub project: Option<String>,
    pub class: Option<String>,
    pub harness: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub inputs: Inputs,
    /// The indexes of the siblings that this child depends on.
    pub after: Vec<usize>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Join {
    /// Waits for every child. The outcome is `ok` if all are done.
    #[default]
    All,
    /// The outcome is `ok` as soon as one child is done. The others are cancelled.
    Any,
}

impl Child {
    pub(crate) fn templates_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let options =
            [&mut self.project, &mut self.class, &mut self.harness, &mut self.model, &mut self.effort];
        let inputs = self.inputs.values_mut().filter_map(|value| match value {
            serde_json::Value::String(text) => Some(text),
            _ => None,
        });
        [&mut self.brief].into_iter().chain(options.into_iter().flatten()).chain(inputs)
    }
}
