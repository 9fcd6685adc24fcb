//! The parameters and results of forge requests. Those that the log stores are in [`qd_core::forge`].

use qd_core::forge::{PrRef, PrState, Repo};
use qd_core::names::{Branch, Commit};

/// Selects the pull requests from `branch` of `head_repo` to `target` of `repo`.
#[derive(Debug, Clone, Copy)]
pub struct BranchQuery<'a> {
    pub repo: &'a Repo,
    pub target: &'a Branch,
    pub head_repo: &'a Repo,
    pub branch: &'a Branch,
}

#[derive(Debug)]
pub struct NewPullRequest<'a> {
    pub branches: BranchQuery<'a>,
    pub title: String,
    pub body: String,
    pub is_draft: bool,
}

/// A pull request that matches a [`BranchQuery`].
#[derive(Debug)]
pub struct PrSummary {
    pub pr: PrRef,
    pub state: PrState,
    pub head: Commit,
}

/// The head and base of a pull request.
#[derive(Debug)]
pub struct PrOrigin {
    pub state: PrState,
    /// `None` if the repository has been deleted.
    pub head_repo: Option<Repo>,
    pub branch: Branch,
    pub target: Branch,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeOutcome {
    Merged,
    /// The pull request was added to the forge's merge queue.
    Enqueued,
}

#[derive(Debug, Clone)]
pub struct Issue {
    pub number: u32,
    pub title: String,
    pub body: String,
    pub url: String,
}
