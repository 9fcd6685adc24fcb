//! The results and progress that runs report to a task, grouped by subsystem.

mod abort;
mod delegation;
mod forge;
mod git;
mod host;
mod progress;
mod routing;
mod task;
mod turn;
mod usage;
mod worktree;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::abort::{Abort, Fault, Pause};
pub use self::delegation::{DecisionKind, DelegationResult, RemoteDecision, RemoteTaskStatus};
pub use self::forge::ForgeResult;
pub use self::git::{CommitRange, GitResult};
pub use self::host::{HostPaths, HostResult, Lease};
pub use self::progress::Progress;
pub use self::routing::{QuotaPause, RoutingResult};
pub use self::task::TaskResult;
pub use self::turn::{RateLimit, RateLimitScope, Report, ReportStatus, TurnResult, TurnStatus};
pub use self::usage::Usage;
pub use self::worktree::{CommandStatus, WorktreeResult};
use super::group::{Group, deserialize_by_tag, impl_from_groups};

/// The result of a run. Each run has exactly one. The group is not stored, so `type` is unique across all
/// groups.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
pub enum RunResult {
    /// The run cannot complete now and should be retried later.
    Deferred(Pause),
    #[serde(untagged)]
    Worktree(WorktreeResult),
    #[serde(untagged)]
    Git(GitResult),
    #[serde(untagged)]
    Forge(ForgeResult),
    #[serde(untagged)]
    Routing(RoutingResult),
    #[serde(untagged)]
    Host(HostResult),
    #[serde(untagged)]
    Delegation(DelegationResult),
    #[serde(untagged)]
    Task(TaskResult),
    #[serde(untagged)]
    Aborted(Abort),
}

impl_from_groups!(RunResult {
    Worktree(WorktreeResult),
    Git(GitResult),
    Forge(ForgeResult),
    Routing(RoutingResult),
    Host(HostResult),
    Delegation(DelegationResult),
    Task(TaskResult),
    Aborted(Abort),
});

impl RunResult {
    const DEFERRED_TYPE_NAME: &str = "deferred";

    const GROUPS: &[Group<Self>] = &[
        Group {
            tags: &[Self::DEFERRED_TYPE_NAME],
            decode: |value| Pause::deserialize(&value["data"]).map(Self::Deferred),
        },
        Group::of::<WorktreeResult>(),
        Group::of::<GitResult>(),
        Group::of::<ForgeResult>(),
        Group::of::<RoutingResult>(),
        Group::of::<HostResult>(),
        Group::of::<DelegationResult>(),
        Group::of::<TaskResult>(),
        Group::of::<Abort>(),
    ];

    /// Returns the stored `type` of the result.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Deferred(_) => Self::DEFERRED_TYPE_NAME,
            Self::Worktree(result) => result.into(),
            Self::Git(result) => result.into(),
            Self::Forge(result) => result.into(),
            Self::Routing(result) => result.into(),
            Self::Host(result) => result.into(),
            Self::Delegation(result) => result.into(),
            Self::Task(result) => result.into(),
            Self::Aborted(result) => result.into(),
        }
    }

    pub(crate) fn type_names() -> impl Iterator<Item = &'static str> {
        Self::GROUPS.iter().flat_map(|group| group.tags).copied()
    }
}

impl<'de> Deserialize<'de> for RunResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_by_tag(deserializer, "type", Self::GROUPS)
    }
}

/// The results that a runner can report. Only the engine produces the others, so a host cannot forge them.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum RunnerResult {
    Completed(WorktreeResult),
    Aborted(Abort),
}

impl_from_groups!(RunnerResult {
    Completed(WorktreeResult),
    Aborted(Abort),
});

impl<'de> Deserialize<'de> for RunnerResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_by_tag(
            deserializer,
            "type",
            &[Group::<Self>::of::<WorktreeResult>(), Group::of::<Abort>()],
        )
    }
}

impl From<RunnerResult> for RunResult {
    fn from(result: RunnerResult) -> Self {
        match result {
            RunnerResult::Completed(result) => Self::Worktree(result),
            RunnerResult::Aborted(abort) => Self::Aborted(abort),
        }
    }
}
