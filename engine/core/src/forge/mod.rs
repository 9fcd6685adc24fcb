//! Pull requests: their addresses, snapshots and merge readiness.

mod address;
mod merge_plan;
mod snapshot;
mod subscription;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::address::{InvalidAddress, PrRef, Repo};
pub use self::merge_plan::{ExpectedMerge, MergeAction, plan_merge};
pub use self::snapshot::{
    Check, CheckFailure, CheckState, CiJobId, Comment, CommentKind, MergeStatus, PrObservation, PrSnapshot,
    PrState, ReviewRequirement, describe_changes, describe_deletion,
};
pub use self::subscription::PrSubscription;
use crate::names::Seq;
use crate::text::format_list;

/// The reply to comments that were passed to the workflow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Pending,
    /// The last message of the first agent step after the comments. `id` marks the reply so that it is posted
    /// once.
    Written {
        id: Seq,
        text: String,
    },
}

/// The phase of the wait since the checks were last triggered, as of the last poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CheckWaitPhase {
    /// Checks may still appear.
    #[serde(rename = "fresh")]
    Grace,
    #[serde(rename = "settled")]
    Normal,
    #[serde(rename = "overdue")]
    TimedOut,
}

/// The combined status of the checks on the forge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CiStatus {
    Pending,
    Absent,
    #[serde(rename = "green")]
    Passed,
    /// Only checks that fail on the target too are failing.
    #[serde(rename = "red-on-target")]
    FailedOnTarget,
    #[serde(rename = "red")]
    Failed,
}

/// Whether a pull request can be merged, regardless of the task's authorization.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MergeReadiness {
    Merged,
    Closed,
    HeadMoved,
    Conflicting,
    ChecksFailed,
    Waiting(BlockReason),
    Behind,
    Ready,
}

/// Why a pull request is waiting. None of these reasons needs a worker turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BlockReason {
    Forge,
    Checks,
    Target(Vec<String>),
    Queue,
    Draft,
    Retargeted,
    Review,
    Threads,
    Protection,
}

/// A kind of forge resource that a worker may read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ForgeResource {
    Issue,
    Pr,
    Checks,
}

impl BlockReason {
    /// Returns whether the wait should end soon without human action.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Forge | Self::Checks)
    }
}

impl fmt::Display for BlockReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Forge => "waiting for the pull request's status",
            Self::Checks => "waiting for the pull request's checks",
            Self::Target(checks) => {
                return write!(f, "waiting for the target, which fails {} too", format_list(checks));
            }
            Self::Queue => "waiting in the merge queue",
            Self::Draft => "waiting for the draft to be marked ready",
            Self::Retargeted => "waiting for the pull request's base branch to be set to the target again",
            Self::Review => "waiting for an approving review",
            Self::Threads => "waiting for review threads to be resolved",
            Self::Protection => "waiting for a branch protection rule to be met",
        })
    }
}
