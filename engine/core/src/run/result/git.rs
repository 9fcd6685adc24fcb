//! The results of git operations that the engine performs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::names::{Branch, Commit};

/// The result of a `GitJob`, or of another job that reads or updates the mirror.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GitResult {
    /// The worktree's changes are in the mirror, as a new commit.
    Committed {
        #[serde(rename = "change")]
        range: CommitRange,
        #[serde(rename = "caveats")]
        warnings: Vec<String>,
    },
    Signed {
        from: Commit,
        to: Commit,
    },
    /// The task's commit is already based on the target's `tip`.
    TargetConfirmed {
        tip: Commit,
    },
    Rebased {
        from: Commit,
        #[serde(rename = "change")]
        range: CommitRange,
    },
    /// The change conflicts with the target.
    Conflicted {
        onto: Commit,
        output: String,
    },
    /// Someone else pushed `remote_commit` to the branch, and the change conflicts with it or drops it.
    Diverged {
        #[serde(rename = "theirs")]
        remote_commit: Commit,
        output: String,
    },
    /// Someone else pushed `remote_commit` to the branch, and the change now includes it.
    #[serde(rename = "adopted")]
    #[strum(serialize = "adopted")]
    RemoteCommitsMerged {
        #[serde(rename = "theirs")]
        remote_commit: Commit,
        #[serde(rename = "change")]
        range: CommitRange,
    },
    Pushed {
        commit: Commit,
        branch: Branch,
    },
    /// The target moved again before it could be fast-forwarded.
    TargetMoved {},
    Merged {
        commit: Commit,
        target: Branch,
    },
    #[serde(rename = "branch-left")]
    #[strum(serialize = "branch-left")]
    BranchExported {
        commit: Commit,
        branch: Branch,
    },
}

/// A range of commits in the mirror.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommitRange {
    pub commit: Commit,
    /// The commit at which the range diverges from the target.
    pub base: Commit,
    /// Whether `commit` and `base` have the same content.
    #[serde(rename = "empty")]
    pub is_empty: bool,
    /// Whether the repository requires signatures that these commits lack.
    #[serde(rename = "unsigned")]
    pub needs_signing: bool,
}
