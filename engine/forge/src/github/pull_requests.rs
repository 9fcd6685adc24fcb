//! Finds, opens, updates and merges pull requests.

use std::collections::HashMap;

use parking_lot::Mutex;
use qd_core::forge::{PrRef, PrSnapshot, Repo};
use qd_core::names::{Branch, Commit};
use qd_core::settings::MergeMethod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::comments::COMMENT_MARKER;
use super::graphql::{Connection, document, with_repo_variables};
use super::poll::{fetch_pull_request, parse_pr_state};
use super::profile::rejected_error;
use crate::error::Result;
use crate::types::{BranchQuery, MergeOutcome, NewPullRequest, PrOrigin, PrSummary};

/// The node ids that searches returned. Creating a pull request needs one, and normally follows a search.
pub(super) type RepositoryIdCache = Mutex<HashMap<Repo, String>>;

struct MergeMethodNames {
    method: MergeMethod,
    /// The repository's field that tells whether the method is allowed.
    setting: &'static str,
    enum_value: &'static str,
}

/// In order of preference.
const MERGE_METHODS: [MergeMethodNames; 3] = [
    MergeMethodNames { method: MergeMethod::Squash, setting: "squashMergeAllowed", enum_value: "SQUASH" },
    MergeMethodNames { method: MergeMethod::Merge, setting: "mergeCommitAllowed", enum_value: "MERGE" },
    MergeMethodNames { method: MergeMethod::Rebase, setting: "rebaseMergeAllowed", enum_value: "REBASE" },
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryNode {
    id: String,
    pull_requests: Connection<SummaryNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SummaryNode {
    number: u32,
    state: String,
    head_ref_oid: Commit,
    head_repository: Option<RepositoryName>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OriginNode {
    state: String,
    head_ref_name: Branch,
    base_ref_name: Branch,
    head_repository: Option<RepositoryName>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryName {
    name_with_owner: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreatePayload {
    pull_request: NumberNode,
}

#[derive(Deserialize)]
struct NumberNode {
    number: u32,
}

impl RepositoryName {
    fn to_repo(&self, host: &str) -> Option<Repo> {
        format!("{host}/{}", self.name_with_owner).parse().ok()
    }
}

pub(super) async fn find_pull_requests(
    client: &Client,
    repository_ids: &RepositoryIdCache,
    query: BranchQuery<'_>,
) -> Result<Vec<PrSummary>> {
    let repository = search_repository(client, query).await?;
    repository_ids.lock().insert(query.repo.clone(), repository.id);
    let mut summaries = Vec::new();
    for node in repository.pull_requests.nodes {
        // Anyone's fork can have a branch of the same name.
        let head_repo = node.head_repository.and_then(|name| name.to_repo(&query.repo.host));
        if head_repo.as_ref() == Some(query.head_repo) {
            summaries.push(PrSummary {
                pr: PrRef { repo: query.repo.clone(), number: node.number },
                state: parse_pr_state(&node.state),
                head: node.head_ref_oid,
            });
        }
    }
    Ok(summaries)
}

async fn search_repository(client: &Client, query: BranchQuery<'_>) -> Result<RepositoryNode> {
    let variables =
        with_repo_variables(query.repo, json!({ "branch": query.branch, "target": query.target }));
    client.query_at(document!("prs-of-branch"), variables, "/repository").await
}

pub(super) async fn fetch_origin(client: &Client, pr: &PrRef) -> Result<PrOrigin> {
    let variables = with_repo_variables(&pr.repo, json!({ "number": pr.number }));
    let node: OriginNode =
        client.query_at(document!("origin-of-pr"), variables, "/repository/pullRequest").await?;
    Ok(PrOrigin {
        state: parse_pr_state(&node.state),
        head_repo: node.head_repository.and_then(|name| name.to_repo(&pr.repo.host)),
        branch: node.head_ref_name,
        target: node.base_ref_name,
    })
}

pub(super) async fn create_pull_request(
    client: &Client,
    repository_ids: &RepositoryIdCache,
    new_pr: &NewPullRequest<'_>,
) -> Result<PrRef> {
    let BranchQuery { repo, target, head_repo, branch } = new_pr.branches;
    let cached_id = repository_ids.lock().get(repo).cloned();
    let repository_id = match cached_id {
        Some(id) => id,
        None => search_repository(client, new_pr.branches).await?.id,
    };
    let head = if head_repo == repo { branch.to_string() } else { format!("{}:{branch}", head_repo.owner) };
    let input = json!({
        "repositoryId": repository_id,
        "baseRefName": target,
        "headRefName": head,
        "title": new_pr.title,
        "body": new_pr.body,
        "draft": new_pr.is_draft,
    });
    let payload: CreatePayload =
        client.query_mutation("createPullRequest", input, "pullRequest { number }").await?;
    Ok(PrRef { repo: repo.clone(), number: payload.pull_request.number })
}

pub(super) async fn request_reviews(client: &Client, pr: &PrRef, reviewers: &[String]) -> Result<()> {
    let logins: Vec<_> = reviewers.iter().filter(|name| !name.contains('/')).collect();
    let teams: Vec<_> = reviewers.iter().filter_map(|name| Some(name.split_once('/')?.1)).collect();
    let body = json!({ "reviewers": logins, "team_reviewers": teams });
    client.post_json(&pr.repo, &format!("pulls/{}/requested_reviewers", pr.number), Some(body)).await
}

pub(super) async fn post_comment_once(
    client: &Client,
    pr: &PrRef,
    idempotency_key: &str,
    text: &str,
) -> Result<()> {
    let marker = format!("{COMMENT_MARKER} {idempotency_key} -->");
    let node = fetch_pull_request(client, pr).await?;
    if node.comments.nodes.iter().any(|comment| comment.body.trim_end().ends_with(&marker)) {
        return Ok(());
    }
    client
        .execute_mutation(
            "addComment",
            json!({ "subjectId": node.id, "body": format!("{text}\n\n{marker}") }),
        )
        .await
}

pub(super) async fn merge_pull_request(
    client: &Client,
    pr: &PrRef,
    snapshot: &PrSnapshot,
    method: Option<MergeMethod>,
) -> Result<MergeOutcome> {
    let variables = with_repo_variables(&pr.repo, json!({ "number": pr.number }));
    let settings: Value = client.query_at(document!("merge-settings"), variables, "/repository").await?;
    let mut input = json!({ "pullRequestId": snapshot.id, "expectedHeadOid": snapshot.head });
    if settings["pullRequest"]["isMergeQueueEnabled"] == true {
        client.execute_mutation("enqueuePullRequest", input).await?;
        return Ok(MergeOutcome::Enqueued);
    }
    let selected = MERGE_METHODS
        .iter()
        .find(|names| settings[names.setting] == true && method.is_none_or(|method| method == names.method))
        .ok_or_else(|| rejected_error("the repository does not allow the project's `merge-method`"))?;
    input["mergeMethod"] = selected.enum_value.into();
    client.execute_mutation("mergePullRequest", input).await?;
    Ok(MergeOutcome::Merged)
}
