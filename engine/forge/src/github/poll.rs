//! Fetches the snapshots of pull requests, in batches.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use qd_core::forge::{
    Check, CheckState, MergeStatus, PrObservation, PrRef, PrSnapshot, PrState, PrSubscription, Repo,
    ReviewRequirement,
};
use qd_core::names::Commit;
use serde::Deserialize;
use serde_json::Map;

use super::checks::{CommitChecks, fetch_checks, fetch_failing_check_names};
use super::client::Client;
use super::comments::{CommentFetcher, CommentNode, PermissionCache};
use super::graphql::{Connection, GraphQlResponse, document};
use super::profile::not_found_error;
use crate::error::Result;

/// GitHub's 10-second query timeout limits the batch size before its point limit does.
const MAX_BATCH_SIZE: usize = 25;
const FRAGMENTS: &str = document!("snapshot", "checks", "comments", "reviews", "inline-comments");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PullRequestNode {
    pub id: String,
    state: String,
    is_draft: bool,
    head_ref_oid: Commit,
    base_ref_name: String,
    mergeable: String,
    merge_state_status: String,
    review_decision: Option<String>,
    is_in_merge_queue: bool,
    review_threads: Connection<ReviewThread>,
    commits: Connection<CommitNode>,
    /// The most recent comments.
    pub comments: Connection<CommentNode>,
    reviews: Connection<CommentNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewThread {
    is_resolved: bool,
}

#[derive(Deserialize)]
struct CommitNode {
    commit: CommitChecks,
}

/// The names of the failing checks of each repository and branch.
type TargetFailureCache = HashMap<(Repo, String), BTreeSet<String>>;

/// Caches the additional requests of one poll.
#[derive(Default)]
struct PollCache {
    permissions: PermissionCache,
    target_failures: TargetFailureCache,
}

pub(super) async fn poll_pull_requests(
    client: &Client,
    subscriptions: &[PrSubscription],
) -> Vec<Result<PrObservation>> {
    let mut cache = PollCache::default();
    let mut observations = Vec::new();
    for batch in subscriptions.chunks(MAX_BATCH_SIZE) {
        let prs: Vec<_> = batch.iter().map(|subscription| &subscription.pr).collect();
        let mut response = match query_pull_requests(client, &prs).await {
            Ok(response) => response,
            Err(error) => {
                observations.extend(std::iter::repeat_n(Err(error), batch.len()));
                continue;
            }
        };
        for (index, subscription) in batch.iter().enumerate() {
            observations.push(match take_pull_request(&mut response, index) {
                Ok(Some(node)) => build_observation(client, subscription, node, &mut cache).await,
                Ok(None) => Ok(PrObservation::Deleted),
                Err(error) => Err(error),
            });
        }
    }
    observations
}

pub(super) async fn fetch_snapshot(client: &Client, pr: &PrRef) -> Result<PrSnapshot> {
    let mut node = fetch_pull_request(client, pr).await?;
    build_snapshot(client, &pr.repo, &mut node, &mut TargetFailureCache::new()).await
}

pub(super) async fn fetch_pull_request(client: &Client, pr: &PrRef) -> Result<PullRequestNode> {
    let mut response = query_pull_requests(client, &[pr]).await?;
    take_pull_request(&mut response, 0)?.ok_or_else(|| not_found_error(pr.to_string()))
}

pub(super) fn parse_pr_state(state: &str) -> PrState {
    match state {
        "OPEN" => PrState::Open,
        "MERGED" => PrState::Merged,
        _ => PrState::Closed,
    }
}

async fn query_pull_requests(client: &Client, prs: &[&PrRef]) -> Result<GraphQlResponse> {
    let mut parameters = Vec::new();
    let mut fields = Vec::new();
    let mut variables = Map::new();
    for (index, PrRef { repo, number }) in prs.iter().enumerate() {
        parameters.push(format!("$owner{index}: String!, $name{index}: String!, $number{index}: Int!"));
        fields.push(format!(
            "pr{index}: repository(owner: $owner{index}, name: $name{index}) \
             {{ pullRequest(number: $number{index}) {{ ...Snapshot }} }}"
        ));
        variables.insert(format!("owner{index}"), repo.owner.as_str().into());
        variables.insert(format!("name{index}"), repo.name.as_str().into());
        variables.insert(format!("number{index}"), (*number).into());
    }
    let query =
        format!("query Snapshots({}) {{\n{}\n}}\n{FRAGMENTS}", parameters.join(", "), fields.join("\n"));
    client.execute_query(&query, variables.into()).await
}

/// Takes the pull request at `index` from a batch `response`. Returns `None` if it no longer exists.
///
/// Any error inside it fails the whole pull request, because null checks would be interpreted as "no CI".
fn take_pull_request(response: &mut GraphQlResponse, index: usize) -> Result<Option<PullRequestNode>> {
    let alias = format!("pr{index}");
    match response.errors.iter().find(|error| error.path.first().is_none_or(|first| *first == alias)) {
        // A repository that is not found may only be inaccessible with these credentials.
        Some(error) if error.kind == "NOT_FOUND" && error.path.len() == 2 => Ok(None),
        Some(error) => Err(error.to_forge_error()),
        None => Ok(Some(response.take_data(&format!("/{alias}/pullRequest"))?)),
    }
}

async fn build_observation(
    client: &Client,
    subscription: &PrSubscription,
    mut node: PullRequestNode,
    cache: &mut PollCache,
) -> Result<PrObservation> {
    let snapshot =
        build_snapshot(client, &subscription.pr.repo, &mut node, &mut cache.target_failures).await?;
    let mut fetcher =
        CommentFetcher { client, subscription, pr_id: &node.id, permissions: &mut cache.permissions };
    let comments = fetcher.fetch_new_comments(node.comments, node.reviews).await?;
    Ok(PrObservation::Found { snapshot, comments })
}

async fn build_snapshot(
    client: &Client,
    repo: &Repo,
    node: &mut PullRequestNode,
    target_failures: &mut TargetFailureCache,
) -> Result<PrSnapshot> {
    // The commit list can lag behind the head, and only the head's checks count.
    let first_page =
        node.commits.nodes.pop().map(|tip| tip.commit).filter(|tip| tip.oid == node.head_ref_oid);
    let mut checks = fetch_checks(client, repo, node.head_ref_oid.as_str(), first_page).await?;
    // `UNSTABLE` means that a check has not passed, so the commit has CI although none is listed.
    if checks.is_empty() && node.merge_state_status == "UNSTABLE" {
        checks.push(Check { name: "unlisted checks".into(), state: CheckState::Pending });
    }
    let state = parse_pr_state(&node.state);
    if state == PrState::Open && checks.iter().any(|check| check.failure().is_some()) {
        let failing_names = match target_failures.entry((repo.clone(), node.base_ref_name.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(fetch_failing_check_names(client, repo, &node.base_ref_name).await?)
            }
        };
        for Check { name, state } in &mut checks {
            if let CheckState::Failed(failure) = state {
                failure.fails_on_target = failing_names.contains(name);
            }
        }
    }
    Ok(PrSnapshot {
        id: node.id.clone(),
        state,
        head: node.head_ref_oid.clone(),
        target: node.base_ref_name.clone(),
        is_draft: node.is_draft,
        merge_status: match (node.mergeable.as_str(), node.merge_state_status.as_str()) {
            ("CONFLICTING", _) | (_, "DIRTY") => MergeStatus::Conflicting,
            ("MERGEABLE", "CLEAN" | "HAS_HOOKS" | "UNSTABLE") => MergeStatus::Mergeable,
            ("MERGEABLE", "BEHIND") => MergeStatus::Behind,
            ("MERGEABLE", "BLOCKED" | "DRAFT") => MergeStatus::Blocked,
            _ => MergeStatus::Unknown,
        },
        review: match node.review_decision.as_deref() {
            Some("REVIEW_REQUIRED") => Some(ReviewRequirement::Required),
            Some("CHANGES_REQUESTED") => Some(ReviewRequirement::ChangesRequested),
            _ => None,
        },
        has_unresolved_threads: node.review_threads.nodes.iter().any(|thread| !thread.is_resolved),
        is_in_queue: node.is_in_merge_queue,
        checks,
    })
}
