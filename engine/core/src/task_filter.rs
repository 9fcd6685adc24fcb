//! The subsets of tasks that can be listed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which tasks to list.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TaskFilter {
    /// Tasks that the engine still has work for.
    Live,
    /// Tasks that have not been archived.
    #[default]
    #[serde(rename = "current")]
    Unarchived,
    /// Live tasks, and the most recently ended tasks that have not been archived.
    Recent,
    All,
}

impl std::fmt::Display for TaskFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
