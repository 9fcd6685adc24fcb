//! An in-memory forge for tests. It has one repository, whose pull requests are numbered from 1.

use std::collections::BTreeMap;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use qd_core::forge::{
    Check, CiJobId, Comment, MergeStatus, PrObservation, PrRef, PrSnapshot, PrState, PrSubscription, Repo,
};
use qd_core::names::{Branch, Commit};
use qd_core::settings::MergeMethod;

use crate::error::{ForgeError, Result};
use crate::forge::Forge;
use crate::profile::{ClientProgram, ForgeCapabilities, ForgeProfile};
use crate::types::{BranchQuery, Issue, MergeOutcome, NewPullRequest, PrOrigin, PrSummary};

const DISPLAY_NAME: &str = "FakeForge";

const PROFILE: ForgeProfile = ForgeProfile {
    display_name: DISPLAY_NAME,
    capabilities: ForgeCapabilities { can_rerun_jobs: true, max_body_chars: 1000 },
    credential_variables: &[],
    pr_template_paths: &["pull_request_template.md"],
    client: ClientProgram { name: "fake", download_url: "", install_hint: "", login_command: "" },
};

#[derive(Debug, Default)]
pub struct FakeForge {
    state: Mutex<FakeState>,
}

/// What a test arranges before a request, and inspects after it.
#[derive(Debug, Default)]
pub struct FakeState {
    /// The tips of the branches that have been pushed.
    pub branch_tips: Vec<(Branch, Commit)>,
    pub pull_requests: Vec<FakePullRequest>,
    pub issues_by_label: BTreeMap<String, Vec<Issue>>,
    pub has_merge_queue: bool,
    pub rerun_job_ids: Vec<u64>,
    /// Makes every review request fail.
    pub rejects_reviewers: bool,
    pub merge_fault: Option<MergeFault>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeFault {
    Rejected,
    /// The request takes effect, and the client gets a network error.
    ResponseLost,
    /// The request succeeds, and snapshots do not show its effect.
    NotVisible,
}

#[derive(Debug, Clone)]
pub struct FakePullRequest {
    pub branch: Branch,
    pub target: Branch,
    pub title: String,
    pub body: String,
    pub snapshot: PrSnapshot,
    pub reviewers: Vec<String>,
    /// The comments of other users.
    pub comments: Vec<Comment>,
    /// The engine's comments, by idempotency key.
    pub replies: BTreeMap<String, String>,
}

impl FakeForge {
    pub fn lock_state(&self) -> MutexGuard<'_, FakeState> {
        self.state.lock()
    }

    fn observe_pull_request(&self, subscription: &PrSubscription) -> PrObservation {
        let mut state = self.lock_state();
        let Ok(pull_request) = state.get_pull_request(subscription.pr.number) else {
            return PrObservation::Deleted;
        };
        let mut comments = pull_request.comments.clone();
        comments.retain(|comment| !subscription.seen_comment_ids.contains(&comment.id));
        PrObservation::Found { snapshot: pull_request.snapshot.clone(), comments }
    }
}

impl FakeState {
    fn get_pull_request(&mut self, number: u32) -> Result<&mut FakePullRequest> {
        let index = (number as usize).checked_sub(1);
        index.and_then(|index| self.pull_requests.get_mut(index)).ok_or_else(|| ForgeError::NotFound {
            forge: DISPLAY_NAME,
            reason: format!("there is no pull request {number}"),
        })
    }
}

impl FakePullRequest {
    /// Creates an open, mergeable pull request that has no checks.
    pub fn new(branch: Branch, target: Branch, head: Commit) -> Self {
        let snapshot = PrSnapshot {
            id: format!("pr-{branch}"),
            state: PrState::Open,
            head,
            target: target.to_string(),
            is_draft: false,
            merge_status: MergeStatus::Mergeable,
            review: None,
            has_unresolved_threads: false,
            is_in_queue: false,
            checks: Vec::new(),
        };
        Self {
            branch,
            target,
            title: String::new(),
            body: String::new(),
            snapshot,
            reviewers: Vec::new(),
            comments: Vec::new(),
            replies: BTreeMap::new(),
        }
    }
}

#[async_trait]
impl Forge for FakeForge {
    fn profile(&self) -> &'static ForgeProfile {
        &PROFILE
    }

    fn check_health(&self) -> Result<()> {
        Ok(())
    }

    async fn poll_pull_requests(&self, subscriptions: &[PrSubscription]) -> Vec<Result<PrObservation>> {
        subscriptions.iter().map(|subscription| Ok(self.observe_pull_request(subscription))).collect()
    }

    async fn fetch_snapshot(&self, pr: &PrRef) -> Result<PrSnapshot> {
        Ok(self.lock_state().get_pull_request(pr.number)?.snapshot.clone())
    }

    async fn fetch_pr_origin(&self, pr: &PrRef) -> Result<PrOrigin> {
        let FakePullRequest { branch, target, snapshot, .. } =
            self.lock_state().get_pull_request(pr.number)?.clone();
        Ok(PrOrigin { state: snapshot.state, head_repo: Some(pr.repo.clone()), branch, target })
    }

    async fn find_pull_requests(&self, query: BranchQuery<'_>) -> Result<Vec<PrSummary>> {
        let mut summaries = Vec::new();
        for (number, pull_request) in (1..).zip(&self.lock_state().pull_requests) {
            if pull_request.branch == *query.branch && pull_request.target == *query.target {
                summaries.push(PrSummary {
                    pr: PrRef { repo: query.repo.clone(), number },
                    state: pull_request.snapshot.state,
                    head: pull_request.snapshot.head.clone(),
                });
            }
        }
        Ok(summaries)
    }

    async fn create_pull_request(&self, new_pr: &NewPullRequest<'_>) -> Result<PrRef> {
        let BranchQuery { repo, branch, target, .. } = new_pr.branches;
        let mut state = self.lock_state();
        let Some((_, head)) = state.branch_tips.iter().rfind(|(name, _)| name == branch) else {
            return Err(rejected_error(format!("there is no branch `{branch}`")));
        };
        let mut pull_request = FakePullRequest {
            title: new_pr.title.clone(),
            body: new_pr.body.clone(),
            ..FakePullRequest::new(branch.clone(), target.clone(), head.clone())
        };
        pull_request.snapshot.is_draft = new_pr.is_draft;
        state.pull_requests.push(pull_request);
        Ok(PrRef { repo: repo.clone(), number: state.pull_requests.len() as u32 })
    }

    async fn reopen_pull_request(&self, pr: &PrRef, _: &PrSnapshot) -> Result<()> {
        self.lock_state().get_pull_request(pr.number)?.snapshot.state = PrState::Open;
        Ok(())
    }

    async fn request_reviews(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        let mut state = self.lock_state();
        if state.rejects_reviewers {
            return Err(rejected_error("reviewers must be collaborators"));
        }
        state.get_pull_request(pr.number)?.reviewers = reviewers.to_vec();
        Ok(())
    }

    async fn post_comment_once(&self, pr: &PrRef, idempotency_key: &str, text: &str) -> Result<()> {
        let mut state = self.lock_state();
        let replies = &mut state.get_pull_request(pr.number)?.replies;
        replies.entry(idempotency_key.to_owned()).or_insert_with(|| text.to_owned());
        Ok(())
    }

    async fn merge_pull_request(
        &self,
        pr: &PrRef,
        snapshot: &PrSnapshot,
        _: Option<MergeMethod>,
    ) -> Result<MergeOutcome> {
        let mut state = self.lock_state();
        let fault = state.merge_fault;
        let outcome = if state.has_merge_queue { MergeOutcome::Enqueued } else { MergeOutcome::Merged };
        let live = &mut state.get_pull_request(pr.number)?.snapshot;
        if live.head != snapshot.head {
            return Err(rejected_error(format!("the head is {}, not {}", live.head, snapshot.head)));
        }
        match fault {
            Some(MergeFault::Rejected) => return Err(rejected_error("the target branch is protected")),
            Some(MergeFault::NotVisible) => return Ok(outcome),
            Some(MergeFault::ResponseLost) | None => {}
        }
        match outcome {
            MergeOutcome::Merged => live.state = PrState::Merged,
            MergeOutcome::Enqueued => live.is_in_queue = true,
        }
        if fault == Some(MergeFault::ResponseLost) {
            return Err(ForgeError::Unreachable { forge: DISPLAY_NAME, reason: "connection reset".into() });
        }
        Ok(outcome)
    }

    async fn dequeue_pull_request(&self, pr: &PrRef, _: &PrSnapshot) -> Result<()> {
        let mut state = self.lock_state();
        let live = &mut state.get_pull_request(pr.number)?.snapshot;
        if !live.is_in_queue {
            return Err(rejected_error(format!("{pr} is not in the merge queue")));
        }
        live.is_in_queue = false;
        Ok(())
    }

    async fn rerun_failed_jobs(&self, _: &Repo, jobs: &[CiJobId]) -> Result<Vec<u64>> {
        let job_ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        self.lock_state().rerun_job_ids.extend(&job_ids);
        Ok(job_ids)
    }

    async fn describe_failed_checks(&self, _: &Repo, checks: &[Check]) -> Result<String> {
        let failed_checks = checks.iter().filter(|check| check.failure().is_some());
        Ok(failed_checks.map(|check| format!("`{}` failed", check.name)).collect::<Vec<_>>().join("\n"))
    }

    async fn list_labeled_issues(&self, _: &Repo, label: &str) -> Result<Vec<Issue>> {
        Ok(self.lock_state().issues_by_label.get(label).cloned().unwrap_or_default())
    }

    async fn read_discussion(&self, _: &Repo, number: u32) -> Result<String> {
        let FakePullRequest { title, body, .. } = self.lock_state().get_pull_request(number)?.clone();
        Ok(format!("#{number} {title}\n{body}"))
    }
}

fn rejected_error(reason: impl Into<String>) -> ForgeError {
    ForgeError::Rejected { forge: DISPLAY_NAME, reason: reason.into() }
}
