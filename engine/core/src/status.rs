//! The status of a task.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The status of a task, independent of its workflow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Paused,
    Blocked,
    Done,
    Failed,
    Cancelled,
}

impl Status {
    pub fn has_ended(self) -> bool {
        self.terminal_status().is_some()
    }

    pub fn terminal_status(self) -> Option<TerminalStatus> {
        match self {
            Self::Done => Some(TerminalStatus::Done),
            Self::Failed => Some(TerminalStatus::Failed),
            Self::Cancelled => Some(TerminalStatus::Cancelled),
            Self::Queued | Self::Running | Self::Waiting | Self::Paused | Self::Blocked => None,
        }
    }
}

impl From<TerminalStatus> for Status {
    fn from(status: TerminalStatus) -> Self {
        match status {
            TerminalStatus::Done => Self::Done,
            TerminalStatus::Failed => Self::Failed,
            TerminalStatus::Cancelled => Self::Cancelled,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TerminalStatus {
    Done,
    Failed,
    Cancelled,
}
