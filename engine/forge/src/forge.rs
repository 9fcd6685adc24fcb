//! The interface that every forge implements.

use async_trait::async_trait;
use qd_core::forge::{Check, CiJobId, ForgeResource, PrObservation, PrRef, PrSnapshot, PrSubscription, Repo};
use qd_core::settings::MergeMethod;

use crate::error::Result;
use crate::profile::{ForgeCapabilities, ForgeProfile};
use crate::types::{BranchQuery, Issue, MergeOutcome, NewPullRequest, PrOrigin, PrSummary};

/// A client for one forge host.
///
/// A request that fails may still have taken effect, so callers read the state before they repeat a write.
#[async_trait]
pub trait Forge: Send + Sync {
    fn profile(&self) -> &'static ForgeProfile;

    fn display_name(&self) -> &'static str {
        self.profile().display_name
    }

    fn capabilities(&self) -> ForgeCapabilities {
        self.profile().capabilities
    }

    /// Fails if this machine lacks something that every request needs. Sends no request.
    fn check_health(&self) -> Result<()>;

    /// Returns one result for each of `subscriptions`, in order. An error for one does not affect the others.
    async fn poll_pull_requests(&self, subscriptions: &[PrSubscription]) -> Vec<Result<PrObservation>>;

    async fn fetch_snapshot(&self, pr: &PrRef) -> Result<PrSnapshot>;

    async fn fetch_pr_origin(&self, pr: &PrRef) -> Result<PrOrigin>;

    /// Returns the pull requests in any state that match `query`, oldest first.
    async fn find_pull_requests(&self, query: BranchQuery<'_>) -> Result<Vec<PrSummary>>;

    async fn create_pull_request(&self, new_pr: &NewPullRequest<'_>) -> Result<PrRef>;

    async fn reopen_pull_request(&self, pr: &PrRef, snapshot: &PrSnapshot) -> Result<()>;

    /// Requests reviews from `reviewers`, which are logins or teams written as `ORG/TEAM`.
    async fn request_reviews(&self, pr: &PrRef, reviewers: &[String]) -> Result<()>;

    /// Posts `text` as a comment, unless a recent comment was posted with the same `idempotency_key`.
    async fn post_comment_once(&self, pr: &PrRef, idempotency_key: &str, text: &str) -> Result<()>;

    /// Merges or enqueues `snapshot.head`, and fails if that is no longer the head of `pr`. If `method` is
    /// `None`, uses the first one that the repository allows.
    async fn merge_pull_request(
        &self,
        pr: &PrRef,
        snapshot: &PrSnapshot,
        method: Option<MergeMethod>,
    ) -> Result<MergeOutcome>;

    /// Removes `pr` from the forge's merge queue.
    async fn dequeue_pull_request(&self, pr: &PrRef, snapshot: &PrSnapshot) -> Result<()>;

    /// Reruns the failed `jobs`, and returns the ids of those that were restarted. Requires
    /// [`ForgeCapabilities::can_rerun_jobs`].
    async fn rerun_failed_jobs(&self, repo: &Repo, jobs: &[CiJobId]) -> Result<Vec<u64>>;

    /// Describes those of `checks` that failed, with the end of each job's log, as text for a worker.
    async fn describe_failed_checks(&self, repo: &Repo, checks: &[Check]) -> Result<String>;

    /// Returns the open issues of `repo` that have `label`.
    async fn list_labeled_issues(&self, repo: &Repo, label: &str) -> Result<Vec<Issue>>;

    /// Returns the issue or pull request `number` with its comments, as text for a worker.
    async fn read_discussion(&self, repo: &Repo, number: u32) -> Result<String>;

    /// Returns the text that `qd read` prints for `resource` and `number`.
    async fn read_resource(&self, repo: &Repo, resource: ForgeResource, number: u32) -> Result<String> {
        match resource {
            ForgeResource::Issue | ForgeResource::Pr => self.read_discussion(repo, number).await,
            ForgeResource::Checks => {
                let snapshot = self.fetch_snapshot(&PrRef { repo: repo.clone(), number }).await?;
                let failures = self.describe_failed_checks(repo, &snapshot.checks).await?;
                if failures.is_empty() {
                    return Ok(format!("No check has failed on {}.", snapshot.head));
                }
                Ok(failures)
            }
        }
    }
}
