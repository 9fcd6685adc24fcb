//! Git, the forge, the runners and their workers, as plain data that survives a daemon crash.

use std::collections::{BTreeMap, BTreeSet};

use qd_core::forge::{Check, CheckFailure, CheckState, MergeStatus, PrSnapshot, PrState};
use qd_core::names::{Commit, RunId, Seq, TaskId};
use qd_core::run::result::{Abort, CommitRange, RunResult};

/// A task, and its host assignment if it has one.
pub type WorktreeKey = (TaskId, Option<Seq>);

#[derive(Default)]
pub struct SimulatedEnvironment {
    /// The number of commits that have been created.
    pub commit_count: u64,
    /// The target's tip, once it has moved.
    pub tip: Option<Commit>,
    /// Maps each commit that the engine rebased to the worker's original commit.
    pub originals: BTreeMap<Commit, Commit>,
    /// The commits whose latest project check passed.
    pub passed_commits: BTreeSet<Commit>,
    /// The workers' commits that the captain has approved.
    pub approved_commits: BTreeSet<Commit>,
    pub merges: BTreeMap<TaskId, Commit>,
    pub branches: BTreeMap<TaskId, Commit>,
    pub prs: BTreeMap<TaskId, PrState>,
    /// Whether the forge's checks passed, by commit.
    pub ci_results: BTreeMap<Commit, bool>,
    pub worktrees: BTreeMap<WorktreeKey, Worktree>,
    pub journals: BTreeMap<(WorktreeKey, RunId), Journal>,
    pub deployments: BTreeMap<TaskId, Deployment>,
    pub is_host_unreachable: bool,
    pub host_move_count: u64,
    /// The phases of each run that have already been reached.
    pub seen_run_phases: BTreeSet<(TaskId, RunId, bool)>,
}

pub enum Journal {
    InProgress,
    Finished(Box<RunResult>),
}

/// The history of a task's command, which must not be repeated without the captain's permission.
#[derive(Default)]
pub struct Deployment {
    pub start_count: u32,
    pub allowed_retry_count: u32,
}

pub struct Worktree {
    pub head: Commit,
    pub is_dirty: bool,
}

fn format_commit(number: u64) -> Commit {
    format!("{:0<40}", format!("{number:x}f")).parse().unwrap()
}

pub fn create_commit_range(commit: Commit, base: Commit) -> CommitRange {
    CommitRange { commit, base, is_empty: false, needs_signing: false }
}

impl SimulatedEnvironment {
    pub fn create_commit(&mut self) -> Commit {
        self.commit_count += 1;
        format_commit(self.commit_count)
    }

    pub fn tip(&self) -> Commit {
        self.tip.clone().unwrap_or_else(|| format_commit(0))
    }

    pub fn advance_target(&mut self) {
        self.tip = Some(self.create_commit());
    }

    pub fn original_commit<'a>(&'a self, commit: &'a Commit) -> &'a Commit {
        self.originals.get(commit).unwrap_or(commit)
    }

    pub fn mark_runs_lost(&mut self) {
        for journal in self.journals.values_mut() {
            if matches!(journal, Journal::InProgress) {
                *journal = Journal::Finished(Box::new(Abort::Lost {}.into()));
            }
        }
    }

    pub fn get_pr_snapshot(&self, task: &TaskId) -> Option<PrSnapshot> {
        let head = self.branches.get(task)?;
        let state = match self.ci_results.get(head) {
            None => CheckState::Pending,
            Some(true) => CheckState::Passed,
            Some(false) => {
                CheckState::Failed(CheckFailure { job: None, summary: String::new(), fails_on_target: false })
            }
        };
        Some(PrSnapshot {
            id: task.to_string(),
            state: *self.prs.get(task)?,
            head: head.clone(),
            target: "main".into(),
            is_draft: false,
            merge_status: MergeStatus::Mergeable,
            review: None,
            has_unresolved_threads: false,
            is_in_queue: false,
            checks: vec![Check { name: "test".into(), state }],
        })
    }
}
