//! The commits of a task's branch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::Commit;
use crate::run::result::{CommitRange, GitResult};

/// The task's commits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BranchState {
    pub head: CommitRange,
    /// The commit that the task started from.
    pub start: Commit,
    /// The newest known commit of the target.
    #[serde(rename = "tip")]
    pub target_tip: Commit,
    /// The last known HEAD of the worktree.
    pub checked_out: Commit,
    /// The newest commit that the engine signed.
    pub signed: Option<Commit>,
    /// The newest commit on the branch by someone else. It is never rewritten or dropped.
    #[serde(rename = "foreign")]
    pub external_commit: Option<Commit>,
    /// The commit that the change last conflicted with.
    #[serde(rename = "obstacle")]
    pub conflicting_commit: Option<Commit>,
}

impl BranchState {
    pub(crate) fn new(commit: &Commit, inherited: Option<&CommitRange>) -> Self {
        let empty_range = || CommitRange {
            commit: commit.clone(),
            base: commit.clone(),
            is_empty: true,
            needs_signing: false,
        };
        let head =
            inherited.map_or_else(empty_range, |range| CommitRange { needs_signing: false, ..range.clone() });
        Self {
            start: head.base.clone(),
            target_tip: head.base.clone(),
            head,
            checked_out: commit.clone(),
            signed: None,
            external_commit: inherited.map(|range| range.commit.clone()),
            conflicting_commit: None,
        }
    }

    /// Returns the target commits that the task's commits may be based on.
    pub fn base_candidates(&self) -> [&Commit; 3] {
        [&self.target_tip, &self.head.base, &self.start]
    }

    /// Returns the git command with which a worker resolves the last conflict. External commits rule out a
    /// rebase.
    pub fn update_command(&self) -> String {
        let onto = self.conflicting_commit.as_ref().unwrap_or(&self.target_tip);
        match self.external_commit {
            Some(_) => format!("git merge {onto}"),
            None => format!("git rebase --onto {onto} {}", self.head.base),
        }
    }

    pub(crate) fn apply_git_result(&mut self, result: &GitResult) {
        match result {
            GitResult::Committed { range, .. } => {
                self.head = range.clone();
                self.checked_out = range.commit.clone();
            }
            GitResult::Signed { to, .. } => {
                self.head.commit = to.clone();
                self.head.needs_signing = false;
                self.signed = Some(to.clone());
            }
            GitResult::Rebased { range, .. } => {
                self.head = range.clone();
                self.target_tip = range.base.clone();
            }
            GitResult::Conflicted { onto, .. } => {
                self.target_tip = onto.clone();
                self.conflicting_commit = Some(onto.clone());
            }
            GitResult::Diverged { remote_commit, .. } => {
                self.external_commit = Some(remote_commit.clone());
                self.conflicting_commit = Some(remote_commit.clone());
            }
            GitResult::RemoteCommitsMerged { remote_commit, range } => {
                self.external_commit = Some(remote_commit.clone());
                self.target_tip = range.base.clone();
                self.head = range.clone();
            }
            GitResult::Merged { commit, .. } => self.target_tip = commit.clone(),
            // These results move neither the head nor the known target.
            GitResult::TargetConfirmed { .. }
            | GitResult::TargetMoved {}
            | GitResult::Pushed { .. }
            | GitResult::BranchExported { .. } => {}
        }
    }
}
