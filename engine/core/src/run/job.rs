//! The jobs that a run can execute, grouped by the subsystem that executes them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use strum::VariantNames;

use super::group::{Group, deserialize_by_tag, impl_from_groups};
use crate::names::{Class, Commit};
use crate::routing::WorkerProfile;

/// The effect that a run executes. The group is not stored, so `kind` is unique across all groups.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Job {
    Worktree(WorktreeJob),
    Git(GitJob),
    Forge(ForgeJob),
    Routing(RoutingJob),
    Host(HostJob),
    Delegation(DelegationJob),
    Task(TaskJob),
}

impl_from_groups!(Job {
    Worktree(WorktreeJob),
    Git(GitJob),
    Forge(ForgeJob),
    Routing(RoutingJob),
    Host(HostJob),
    Delegation(DelegationJob),
    Task(TaskJob),
});

impl Job {
    pub fn is_turn(&self) -> bool {
        matches!(self, Self::Worktree(WorktreeJob::Turn { .. }))
    }
}

impl<'de> Deserialize<'de> for Job {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const GROUPS: &[Group<Job>] = &[
            Group::of::<WorktreeJob>(),
            Group::of::<GitJob>(),
            Group::of::<ForgeJob>(),
            Group::of::<RoutingJob>(),
            Group::of::<HostJob>(),
            Group::of::<DelegationJob>(),
            Group::of::<TaskJob>(),
        ];
        deserialize_by_tag(deserializer, "kind", GROUPS)
    }
}

/// A job that accesses the task's worktree, and is therefore executed by a runner.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WorktreeJob {
    Prepare,
    StartServices,
    StopServices,
    Setup,
    Turn {
        class: Option<Class>,
        worker: WorkerProfile,
    },
    Command,
    Check {
        commit: Commit,
    },
    /// Commits the worktree's changes and imports them into the mirror.
    Capture,
    /// Checks out a commit that the engine created.
    Checkout {
        commit: Commit,
    },
    PrePush {
        commit: Commit,
    },
    Clean {
        discard: bool,
    },
}

/// A job on the mirror, the captain's checkout or a git remote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GitJob {
    Sign {
        commit: Commit,
    },
    Rebase {
        commit: Commit,
    },
    Merge {
        commit: Commit,
        onto: Commit,
    },
    #[serde(rename = "leave-branch")]
    #[strum(serialize = "leave-branch")]
    ExportBranch {
        commit: Commit,
    },
    Push {
        commit: Commit,
    },
}

/// A job on the task's pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ForgeJob {
    OpenPr,
    /// Reruns the pull request's failed CI jobs.
    #[serde(rename = "rerun")]
    #[strum(serialize = "rerun")]
    RerunChecks,
    /// Fetches the details that a worker needs to fix the pull request.
    #[serde(rename = "diagnose")]
    #[strum(serialize = "diagnose")]
    FetchPrFailure {
        #[serde(rename = "trouble")]
        failure_kind: PrFailureKind,
    },
    MergePr {
        commit: Commit,
    },
    /// Removes the pull request from the merge queue.
    Dequeue,
}

/// A job that selects a routing rule or a worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RoutingJob {
    /// Selects the routing rule for `class`.
    Route { class: Option<Class> },
    /// Selects one of the rule's candidates based on quota.
    Dispatch { class: Option<Class> },
}

/// A job that gives the task access to a machine or its ports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HostJob {
    /// Allocates ports and a unique name for the task.
    #[serde(rename = "lease")]
    #[strum(serialize = "lease")]
    AcquireLease,
    /// Connects to the task's host and resolves the paths for its worktree.
    #[serde(rename = "moor")]
    #[strum(serialize = "moor")]
    ConnectHost,
}

/// A job on a task that is delegated to a second mate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DelegationJob {
    /// Creates the task in a second mate's home.
    #[serde(rename = "hand-over")]
    #[strum(serialize = "hand-over")]
    Delegate,
    /// Waits for a status change of the delegated task.
    #[serde(rename = "listen")]
    #[strum(serialize = "listen")]
    PollDelegate,
    /// Cancels the delegated task.
    #[serde(rename = "recall")]
    #[strum(serialize = "recall")]
    CancelDelegate,
}

/// A job that creates a child task or the task's report.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TaskJob {
    #[serde(rename = "file-report")]
    #[strum(serialize = "file-report")]
    WriteReport,
    /// Creates the child at `index` in `ChildGroup::entries`.
    #[serde(rename = "enlist")]
    #[strum(serialize = "enlist")]
    SpawnChild {
        #[serde(rename = "place")]
        index: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PrFailureKind {
    Checks,
    Conflict,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Worktree(WorktreeJob::Prepare) => "creating the worktree",
            Self::Worktree(WorktreeJob::StartServices) => "starting the services",
            Self::Worktree(WorktreeJob::StopServices) => "stopping the services",
            Self::Worktree(WorktreeJob::Setup) => "running setup",
            Self::Worktree(WorktreeJob::Turn { .. }) => "the worker is running",
            Self::Worktree(WorktreeJob::Command) => "running the command",
            Self::Worktree(WorktreeJob::Check { .. }) => "running the check",
            Self::Worktree(WorktreeJob::Capture) => "capturing the changes",
            Self::Worktree(WorktreeJob::Checkout { .. }) => "updating the worktree",
            Self::Worktree(WorktreeJob::PrePush { .. }) => "running the pre-push hook",
            Self::Worktree(WorktreeJob::Clean { .. }) => "cleaning up",
            Self::Git(GitJob::Sign { .. }) => "signing",
            Self::Git(GitJob::Rebase { .. }) => "rebasing onto the target",
            Self::Git(GitJob::Merge { .. }) => "merging",
            Self::Git(GitJob::ExportBranch { .. }) => "exporting the branch",
            Self::Git(GitJob::Push { .. }) => "pushing",
            Self::Forge(ForgeJob::OpenPr) => "opening or updating the pull request",
            Self::Forge(ForgeJob::RerunChecks) => "rerunning the failed jobs",
            Self::Forge(ForgeJob::FetchPrFailure { .. }) => "fetching the pull request's failure details",
            Self::Forge(ForgeJob::Dequeue) => "leaving the merge queue",
            Self::Forge(ForgeJob::MergePr { .. }) => "merging",
            Self::Routing(RoutingJob::Route { .. }) => "choosing a rule",
            Self::Routing(RoutingJob::Dispatch { .. }) => "choosing a worker",
            Self::Host(HostJob::ConnectHost) => "connecting to the host",
            Self::Host(HostJob::AcquireLease) => "finding free ports",
            Self::Delegation(DelegationJob::Delegate) => "delegating to the second mate",
            Self::Delegation(DelegationJob::PollDelegate) => "polling the second mate",
            Self::Delegation(DelegationJob::CancelDelegate) => "cancelling the second mate's task",
            Self::Task(TaskJob::SpawnChild { .. }) => "adding a child",
            Self::Task(TaskJob::WriteReport) => "writing the report",
        })
    }
}
