//! GitHub and GitHub Enterprise, accessed through `gh`, which supplies the captain's credentials and proxies.
//!
//! Only `gh api` is used. The other `gh` commands can exit with 0 after a failure, and differ between
//! versions.

mod attempt_cache;
mod check_suites;
mod checks;
mod client;
mod comments;
mod graphql;
mod issues;
mod jobs;
mod poll;
mod profile;
mod pull_requests;

use std::path::Path;

use async_trait::async_trait;
use qd_core::forge::{Check, CiJobId, PrObservation, PrRef, PrSnapshot, PrSubscription, Repo};
use qd_core::settings::MergeMethod;
use serde_json::json;

use self::client::Client;
pub(crate) use self::client::serves_host;
pub(crate) use self::profile::PROFILE;
use self::pull_requests::RepositoryIdCache;
use crate::error::{ForgeError, Result};
use crate::forge::Forge;
use crate::profile::ForgeProfile;
use crate::types::{BranchQuery, Issue, MergeOutcome, NewPullRequest, PrOrigin, PrSummary};

pub(crate) struct GitHub {
    client: Client,
    repository_ids: RepositoryIdCache,
}

impl GitHub {
    pub fn new(host: &str, cache_directory: &Path) -> Self {
        Self { client: Client::new(host, cache_directory), repository_ids: RepositoryIdCache::default() }
    }
}

#[async_trait]
impl Forge for GitHub {
    fn profile(&self) -> &'static ForgeProfile {
        &PROFILE
    }

    fn check_health(&self) -> Result<()> {
        match which::which(PROFILE.client.name) {
            Ok(_) => Ok(()),
            Err(_) => Err(ForgeError::ClientNotInstalled { client: &PROFILE.client }),
        }
    }

    async fn poll_pull_requests(&self, subscriptions: &[PrSubscription]) -> Vec<Result<PrObservation>> {
        poll::poll_pull_requests(&self.client, subscriptions).await
    }

    async fn fetch_snapshot(&self, pr: &PrRef) -> Result<PrSnapshot> {
        poll::fetch_snapshot(&self.client, pr).await
    }

    async fn fetch_pr_origin(&self, pr: &PrRef) -> Result<PrOrigin> {
        pull_requests::fetch_origin(&self.client, pr).await
    }

    async fn find_pull_requests(&self, query: BranchQuery<'_>) -> Result<Vec<PrSummary>> {
        pull_requests::find_pull_requests(&self.client, &self.repository_ids, query).await
    }

    async fn create_pull_request(&self, new_pr: &NewPullRequest<'_>) -> Result<PrRef> {
        pull_requests::create_pull_request(&self.client, &self.repository_ids, new_pr).await
    }

    async fn reopen_pull_request(&self, _: &PrRef, snapshot: &PrSnapshot) -> Result<()> {
        self.client.execute_mutation("reopenPullRequest", json!({ "pullRequestId": snapshot.id })).await
    }

    async fn request_reviews(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        pull_requests::request_reviews(&self.client, pr, reviewers).await
    }

    async fn post_comment_once(&self, pr: &PrRef, idempotency_key: &str, text: &str) -> Result<()> {
        pull_requests::post_comment_once(&self.client, pr, idempotency_key, text).await
    }

    async fn merge_pull_request(
        &self,
        pr: &PrRef,
        snapshot: &PrSnapshot,
        method: Option<MergeMethod>,
    ) -> Result<MergeOutcome> {
        pull_requests::merge_pull_request(&self.client, pr, snapshot, method).await
    }

    async fn dequeue_pull_request(&self, _: &PrRef, snapshot: &PrSnapshot) -> Result<()> {
        self.client.execute_mutation("dequeuePullRequest", json!({ "id": snapshot.id })).await
    }

    async fn rerun_failed_jobs(&self, repo: &Repo, jobs: &[CiJobId]) -> Result<Vec<u64>> {
        jobs::rerun_failed_jobs(&self.client, repo, jobs).await
    }

    async fn describe_failed_checks(&self, repo: &Repo, checks: &[Check]) -> Result<String> {
        jobs::describe_failed_checks(&self.client, repo, checks).await
    }

    async fn list_labeled_issues(&self, repo: &Repo, label: &str) -> Result<Vec<Issue>> {
        issues::list_labeled_issues(&self.client, repo, label).await
    }

    async fn read_discussion(&self, repo: &Repo, number: u32) -> Result<String> {
        issues::read_discussion(&self.client, repo, number).await
    }
}
