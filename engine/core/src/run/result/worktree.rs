//! The results of jobs in a task's worktree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{IntoStaticStr, VariantNames};

use super::{CommitRange, TurnResult};
use crate::names::Commit;
use crate::settings::CommandLine;

/// The result of a `WorktreeJob`, as reported by a runner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WorktreeResult {
    /// The worktree exists, with `commit` checked out.
    Prepared {
        commit: Commit,
        /// The existing commits, if the task continues from an existing branch.
        inherited: Option<CommitRange>,
        warnings: Vec<String>,
    },
    #[serde(rename = "set-up")]
    #[strum(serialize = "set-up")]
    SetupFinished {},
    ServicesStarted {
        #[serde(rename = "boot")]
        boot_id: String,
    },
    /// The machine has rebooted since the services were started.
    ServicesLost {},
    ServicesStopped {
        /// The error of the last `stop` command, if services may still be running.
        #[serde(rename = "complaint")]
        error: Option<String>,
    },
    TurnEnded(TurnResult),
    CommandEnded {
        #[serde(rename = "verdict")]
        status: CommandStatus,
        output: String,
        data: Value,
    },
    Checked {
        commit: Commit,
        command: CommandLine,
        #[serde(rename = "verdict")]
        status: CommandStatus,
        output: String,
        /// Tracked files that the check modified. If there are any, `status` may not apply to `commit`.
        #[serde(rename = "rewrote")]
        modified_files: Vec<String>,
    },
    /// The worktree has no new changes.
    Unchanged {
        #[serde(rename = "caveats")]
        warnings: Vec<String>,
    },
    /// The changes could not be committed and remain in the worktree.
    #[serde(rename = "commit-refused")]
    #[strum(serialize = "commit-refused")]
    CommitRejected {
        reason: String,
    },
    CheckedOut {
        commit: Commit,
    },
    /// The worktree was modified externally and differs from the recorded commit.
    #[serde(rename = "drifted")]
    #[strum(serialize = "drifted")]
    WorktreeModified {},
    /// The worktree was removed externally.
    #[serde(rename = "vanished")]
    #[strum(serialize = "vanished")]
    WorktreeMissing {},
    /// The repository's pre-push hook has run, if there is one.
    #[serde(rename = "vetted")]
    #[strum(serialize = "vetted")]
    PrePushHookFinished {
        commit: Commit,
        #[serde(rename = "verdict")]
        status: CommandStatus,
        output: String,
    },
    Cleaned {},
    /// The worktree was not removed.
    #[serde(rename = "kept")]
    #[strum(serialize = "kept")]
    CleanupSkipped {
        reasons: Vec<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CommandStatus {
    Ok,
    Failed,
    TimedOut,
}

impl WorktreeResult {
    /// Returns whether the run has a stdout file that the next command can read.
    pub fn has_stdout(&self) -> bool {
        matches!(self, Self::TurnEnded(_) | Self::CommandEnded { .. } | Self::Checked { .. })
    }
}
