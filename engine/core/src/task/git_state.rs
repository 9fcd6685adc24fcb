//! The git state of a task.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::branch_state::BranchState;
use crate::names::{Branch, Commit, HostName};
use crate::run::job::{Job, WorktreeJob};
use crate::run::result::{
    Abort, CommandStatus, CommitRange, GitResult, RunResult, TaskResult, WorktreeResult,
};
use crate::settings::CommandLine;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitState {
    /// Whether the worktree or scratch directory exists.
    is_present: bool,
    is_set_up: bool,
    /// Whether the worktree may have changes that are not in the mirror.
    has_uncaptured_changes: bool,
    /// Whether any uncaptured changes come from an earlier step, which would not be rerun.
    has_unreproducible_changes: bool,
    branch_state: Option<BranchState>,
    passed_check: Option<PassedCheck>,
    approved: Option<Commit>,
    merged: Option<Commit>,
    /// The last commit that passed the pre-push hook.
    pre_push_verified: Option<Commit>,
    remote: Option<RemoteBranch>,
    /// The worker's description of the change, for the pull request.
    summary: Option<String>,
    report: Option<PathBuf>,
    /// The commit at which the task's branch was exported to the captain's repository.
    exported: Option<Commit>,
    /// Warnings about work that no commit of the task contains, such as commits in a submodule.
    warnings: Vec<String>,
    /// The hosts on which a worktree was lost with changes that have not been reproduced.
    hosts_with_lost_changes: Vec<HostName>,
    /// The cleanup that is due, if any.
    pending_cleanup: Option<CleanupMode>,
    is_cleaned: bool,
    /// The reasons why the last cleanup did not remove the worktree.
    cleanup_blockers: Vec<String>,
}

/// A check that passed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedCheck {
    pub commit: Commit,
    pub command: CommandLine,
    pub modified_files: Vec<String>,
}

/// The branch that the task has pushed, and its last known commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct RemoteBranch {
    name: Branch,
    commit: Commit,
}

/// What a cleanup does with a worktree that has undelivered work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CleanupMode {
    KeepWork,
    DiscardWork,
}

impl GitState {
    /// Creates the state of a task that has no worktree yet, and continues from `branch_state` if it is set.
    pub(crate) fn new(branch_state: Option<BranchState>) -> Self {
        Self { branch_state, ..Self::default() }
    }

    pub fn is_present(&self) -> bool {
        self.is_present
    }

    pub fn is_set_up(&self) -> bool {
        self.is_set_up
    }

    pub fn has_uncaptured_changes(&self) -> bool {
        self.has_uncaptured_changes
    }

    pub fn branch_state(&self) -> Option<&BranchState> {
        self.branch_state.as_ref()
    }

    pub fn passed_check(&self) -> Option<&PassedCheck> {
        self.passed_check.as_ref()
    }

    pub fn approved(&self) -> Option<&Commit> {
        self.approved.as_ref()
    }

    pub fn merged(&self) -> Option<&Commit> {
        self.merged.as_ref()
    }

    pub fn pre_push_verified(&self) -> Option<&Commit> {
        self.pre_push_verified.as_ref()
    }

    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    pub fn report(&self) -> Option<&Path> {
        self.report.as_deref()
    }

    pub fn exported(&self) -> Option<&Commit> {
        self.exported.as_ref()
    }

    pub fn pending_cleanup(&self) -> Option<CleanupMode> {
        self.pending_cleanup
    }

    pub fn is_cleaned(&self) -> bool {
        self.is_cleaned
    }

    pub fn cleanup_blockers(&self) -> &[String] {
        &self.cleanup_blockers
    }

    pub fn head(&self) -> Option<&Commit> {
        self.branch_state.as_ref().map(|branch_state| &branch_state.head.commit)
    }

    /// Returns the last known commit of the task's remote branch.
    pub fn pushed(&self) -> Option<&Commit> {
        self.remote.as_ref().map(|remote| &remote.commit)
    }

    pub fn remote_branch(&self) -> Option<&Branch> {
        self.remote.as_ref().map(|remote| &remote.name)
    }

    /// Returns whether the recorded commit has changes that have not landed on the target.
    pub fn has_changes(&self) -> bool {
        self.branch_state.as_ref().is_some_and(|branch_state| !branch_state.head.is_empty)
            && !self.has_landed()
    }

    pub fn has_landed(&self) -> bool {
        self.merged.is_some() && self.merged.as_ref() == self.head()
    }

    pub fn is_approved(&self) -> bool {
        self.approved.is_some() && self.approved.as_ref() == self.head()
    }

    /// Returns whether exactly the command `check` has passed on the recorded commit.
    pub fn has_passed(&self, check: &CommandLine) -> bool {
        self.passed_check.as_ref().is_some_and(|passed_check| {
            Some(&passed_check.commit) == self.head() && passed_check.command == *check
        })
    }

    /// Returns the reasons why the commit needs approval even if the project has `auto-merge`.
    pub fn merge_warnings(&self) -> Vec<String> {
        let modified_files = self.passed_check.iter().flat_map(|passed_check| &passed_check.modified_files);
        let modified = modified_files.map(|file| {
            format!("`{file}` changed while the check ran, and that change is not in the commit")
        });
        let lost = self
            .hosts_with_lost_changes
            .iter()
            .map(|host| format!("changes that a command or you made on `{host}` may be missing"));
        self.warnings.iter().cloned().chain(modified).chain(lost).collect()
    }

    pub(super) fn approve(&mut self, commit: &Commit) {
        self.approved = Some(commit.clone());
    }

    pub(super) fn revoke_approval(&mut self) {
        self.approved = None;
    }

    pub(super) fn record_merge(&mut self, commit: &Commit) {
        self.merged = Some(commit.clone());
    }

    pub(super) fn set_report(&mut self, report: Option<PathBuf>) {
        self.report = report;
    }

    /// Records `summary`, unless an earlier turn has provided one.
    pub(super) fn record_summary(&mut self, summary: &str) {
        self.summary.get_or_insert_with(|| summary.to_owned());
    }

    pub(super) fn schedule_cleanup(&mut self, mode: CleanupMode) {
        self.pending_cleanup = Some(mode);
    }

    /// The captain may have modified the worktree while the task was held.
    pub(super) fn on_released(&mut self) {
        self.has_uncaptured_changes |= self.is_present;
    }

    pub(super) fn on_state_entered(&mut self) {
        self.has_unreproducible_changes = self.has_uncaptured_changes;
    }

    pub(super) fn on_run_started(&mut self, job: &Job) {
        match job {
            // The worktree may now contain changes, which a later setup must not stash.
            Job::Worktree(WorktreeJob::Turn { .. } | WorktreeJob::Command) => {
                self.is_present = true;
                self.is_set_up = true;
                self.has_uncaptured_changes = true;
            }
            Job::Worktree(WorktreeJob::Clean { .. }) => {
                self.pending_cleanup = None;
                self.cleanup_blockers.clear();
            }
            _ => {}
        }
    }

    /// Records that the worktree on `host` is gone. `has_lost_output` is whether the interrupted run's own
    /// changes cannot be reproduced.
    pub(super) fn on_worktree_lost(&mut self, host: HostName, has_lost_output: bool) {
        if (self.has_unreproducible_changes || has_lost_output)
            && !self.hosts_with_lost_changes.contains(&host)
        {
            self.hosts_with_lost_changes.push(host);
        }
        self.has_unreproducible_changes = false;
        self.is_present = false;
        self.is_set_up = false;
    }

    /// Recovery takes over the uncaptured changes and the cleanup.
    pub(super) fn on_host_abandoned(&mut self) {
        self.has_uncaptured_changes = false;
        self.pending_cleanup = None;
    }

    /// Applies the `result` of `job`, even if its run was superseded.
    pub(super) fn apply_run_result(&mut self, job: &Job, result: &RunResult) {
        match result {
            RunResult::Worktree(result) => self.apply_worktree_result(result),
            RunResult::Git(result) => self.apply_git_result(result),
            RunResult::Task(TaskResult::ReportWritten { path }) => self.report = Some(path.clone()),
            RunResult::Aborted(Abort::Failed(fault))
                if matches!(job, Job::Worktree(WorktreeJob::Clean { .. })) =>
            {
                self.cleanup_blockers = vec![format!("{} {}", fault.summary, fault.detail)];
            }
            RunResult::Task(TaskResult::ChildSpawned { .. })
            | RunResult::Forge(_)
            | RunResult::Routing(_)
            | RunResult::Host(_)
            | RunResult::Delegation(_)
            | RunResult::Aborted(_)
            | RunResult::Deferred(_) => {}
        }
        self.has_unreproducible_changes &= self.has_uncaptured_changes;
    }

    fn apply_worktree_result(&mut self, result: &WorktreeResult) {
        match result {
            WorktreeResult::Prepared { commit, inherited, .. } => {
                self.is_present = true;
                self.has_uncaptured_changes = false;
                let create_branch_state = || BranchState::new(commit, inherited.as_ref());
                self.branch_state.get_or_insert_with(create_branch_state).checked_out = commit.clone();
            }
            WorktreeResult::CheckedOut { commit } => {
                if let Some(branch_state) = &mut self.branch_state {
                    branch_state.checked_out = commit.clone();
                }
            }
            WorktreeResult::SetupFinished {} => self.is_set_up = true,
            WorktreeResult::Checked {
                status: CommandStatus::Ok, commit, command, modified_files, ..
            } => {
                self.passed_check = Some(PassedCheck {
                    commit: commit.clone(),
                    command: command.clone(),
                    modified_files: modified_files.clone(),
                });
            }
            WorktreeResult::Checked { .. } => self.passed_check = None,
            WorktreeResult::PrePushHookFinished { status: CommandStatus::Ok, commit, .. } => {
                self.pre_push_verified = Some(commit.clone());
            }
            WorktreeResult::PrePushHookFinished { .. } => self.pre_push_verified = None,
            WorktreeResult::Unchanged { warnings } => {
                self.has_uncaptured_changes = false;
                self.warnings.clone_from(warnings);
            }
            WorktreeResult::WorktreeModified {} => self.has_uncaptured_changes = true,
            WorktreeResult::Cleaned {} => {
                self.is_present = false;
                self.is_cleaned = true;
            }
            WorktreeResult::CleanupSkipped { reasons } => self.cleanup_blockers.clone_from(reasons),
            // The task calls `on_worktree_lost` with the host.
            WorktreeResult::WorktreeMissing {} => {}
            // These results change neither the commits nor what is known about the worktree.
            WorktreeResult::ServicesStarted { .. }
            | WorktreeResult::ServicesLost {}
            | WorktreeResult::ServicesStopped { .. }
            | WorktreeResult::TurnEnded(_)
            | WorktreeResult::CommandEnded { .. }
            | WorktreeResult::CommitRejected { .. } => {}
        }
    }

    fn apply_git_result(&mut self, result: &GitResult) {
        if let Some(branch_state) = &mut self.branch_state {
            branch_state.apply_git_result(result);
        }
        match result {
            GitResult::Committed { warnings, .. } => {
                self.has_uncaptured_changes = false;
                self.approved = None;
                self.warnings.clone_from(warnings);
            }
            // The engine's own rewrite of an approved commit preserves the approval.
            GitResult::Signed { from, to }
            | GitResult::Rebased { from, range: CommitRange { commit: to, .. } } => {
                let was_approved = self.approved.as_ref() == Some(from);
                self.approved = if was_approved { Some(to.clone()) } else { None };
            }
            GitResult::RemoteCommitsMerged { .. } => self.approved = None,
            GitResult::Pushed { commit, branch } => {
                self.remote = Some(RemoteBranch { name: branch.clone(), commit: commit.clone() });
            }
            GitResult::Merged { commit, .. } => self.record_merge(commit),
            GitResult::BranchExported { commit, .. } => self.exported = Some(commit.clone()),
            // These results affect at most `branch_state`.
            GitResult::TargetConfirmed { .. }
            | GitResult::TargetMoved {}
            | GitResult::Conflicted { .. }
            | GitResult::Diverged { .. } => {}
        }
    }
}
