//! The phases of a task's lifetime.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::names::TaskId;
use crate::status::TerminalStatus;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// The task has not entered its first state. Holds each remaining dependency, with its status if it did
    /// not succeed.
    Pending(BTreeMap<TaskId, Option<TerminalStatus>>),
    Active,
    Ended(TerminalStatus),
}

impl Phase {
    /// Adds or updates a dependency, unless the task has started.
    pub(super) fn set_dependency(&mut self, task: &TaskId, status: Option<TerminalStatus>) {
        if let Self::Pending(dependencies) = self {
            dependencies.insert(task.clone(), status);
        }
    }

    pub(super) fn remove_dependency(&mut self, task: &TaskId) {
        if let Self::Pending(dependencies) = self {
            dependencies.remove(task);
        }
    }
}
