//! The inputs of a forge job.

use async_trait::async_trait;
use qd_core::forge::{MergeReadiness, PrObservation, PrRef, PrSnapshot, PrSubscription, Reply};
use qd_core::names::{Commit, TaskId};
use qd_core::run::result::GitResult;
use qd_core::settings::PrSettings;
use qd_core::task::Task;
use qd_forge::{BranchQuery, Forge};

use crate::error::{Error, Result};

/// The operations on the task's commits and log that forge jobs need.
#[async_trait]
pub(in crate::executor) trait TaskAccess: Sync {
    async fn rebase_onto_target(&self) -> Result<GitResult>;

    /// Returns `None` if the task's history has no commit that was removed from the target.
    async fn remove_dropped_commits(&self) -> Result<Option<GitResult>>;

    /// Returns the first of `paths` that exists on the target.
    async fn read_pr_template(&self, paths: &[&str]) -> Result<Option<String>>;

    /// Logs `observation` as if a poll had made it.
    async fn record_observation(&self, pr: &PrRef, observation: PrObservation) -> Result<()>;
}

pub(in crate::executor) struct ForgeContext<'a> {
    pub(super) forge: &'a dyn Forge,
    pub(super) task_access: &'a dyn TaskAccess,
    pub(super) task_id: &'a TaskId,
    pub(super) settings: &'a PrSettings,
    pub(super) branches: BranchQuery<'a>,
    pub(super) pushed_commit: Option<&'a Commit>,
    /// The worker's summary of the change, or else the task's title.
    pub(super) summary: &'a str,
    pub(super) closes_issue: Option<u32>,
    pub(super) pr: Option<KnownPr<'a>>,
}

/// What the task's log records about its pull request.
pub(super) struct KnownPr<'a> {
    pub address: &'a PrRef,
    /// `None` if the pull request was deleted.
    pub subscription: Option<PrSubscription>,
    pub snapshot: Option<&'a PrSnapshot>,
    pub reply: Option<&'a Reply>,
    pub is_deleted: bool,
    /// Whether the workflow has handled `pr-closed`, which authorizes reopening.
    pub is_close_handled: bool,
    pub is_queued: bool,
    /// Whether `snapshot` meets every merge condition.
    pub is_ready: bool,
}

impl<'a> ForgeContext<'a> {
    /// `forge` must be a client for the host of the task's repository.
    pub fn new(task: &'a Task, forge: &'a dyn Forge, task_access: &'a dyn TaskAccess) -> Result<Self> {
        let missing_field = |field| missing_field_error(&task.id, field);
        let project = task.settings.project.as_ref().ok_or_else(|| missing_field("settings.project"))?;
        let destination = task.spec.destination.as_ref().ok_or_else(|| missing_field("destination"))?;
        let remotes = destination.forge.as_ref().ok_or_else(|| missing_field("destination.forge"))?;
        let pr = task.pr.as_ref().map(|pr| KnownPr {
            address: &pr.address,
            subscription: task.get_pr_subscription(),
            snapshot: pr.snapshot(),
            reply: pr.reply(),
            is_deleted: pr.is_deleted(),
            is_close_handled: pr.is_close_handled(),
            is_queued: pr.is_queued(),
            is_ready: task.merge_readiness() == Some(MergeReadiness::Ready),
        });
        Ok(Self {
            forge,
            task_access,
            task_id: &task.id,
            settings: &project.pr,
            branches: BranchQuery {
                repo: &remotes.repo,
                target: &destination.target,
                head_repo: &remotes.head_repo,
                branch: task.git_state.remote_branch().unwrap_or(&destination.branch),
            },
            pushed_commit: task.git_state.pushed(),
            summary: task.git_state.summary().unwrap_or(task.title()),
            closes_issue: destination.closes_issue,
            pr,
        })
    }

    pub(super) fn require_pr(&self) -> Result<&KnownPr<'a>> {
        self.pr.as_ref().ok_or_else(|| missing_field_error(self.task_id, "pr"))
    }
}

pub(super) fn missing_field_error(task_id: &TaskId, field: &str) -> Error {
    Error::internal(format!("a forge job requires `{field}`, which is not set on task `{task_id}`"))
}
