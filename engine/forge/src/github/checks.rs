//! Fetches the checks of a commit.

use std::collections::{BTreeMap, BTreeSet};

use qd_core::forge::{Check, CheckFailure, CheckState, CiJobId, Repo};
use qd_core::names::Commit;
use qd_core::text::truncate_chars;
use serde::Deserialize;
use serde_json::json;

use super::check_suites::{CheckSuite, SourcedCheck, WorkflowRun, classify_status, find_unlisted_checks};
use super::client::Client;
use super::graphql::{Connection, document, with_repo_variables};
use super::jobs::fetch_run_attempt;
use crate::error::Result;

const MAX_SUMMARY_CHARS: usize = 500;
/// Maximum number of a branch's commits that are searched for completed checks.
const MAX_SEARCHED_COMMITS: usize = 4;

/// One page of a commit's check runs and statuses, and one of its check suites.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommitChecks {
    pub oid: Commit,
    status_check_rollup: Option<Rollup>,
    check_suites: Option<Connection<CheckSuite>>,
}

#[derive(Deserialize)]
struct Rollup {
    contexts: Connection<CheckContext>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "__typename", rename_all_fields = "camelCase")]
enum CheckContext {
    CheckRun {
        name: String,
        database_id: Option<u64>,
        status: String,
        conclusion: Option<String>,
        title: Option<String>,
        details_url: Option<String>,
        check_suite: CheckRunSuite,
    },
    StatusContext {
        context: String,
        state: String,
        description: Option<String>,
        target_url: Option<String>,
    },
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckRunSuite {
    app: Option<Node>,
    workflow_run: Option<WorkflowRun>,
}

#[derive(Debug, Deserialize)]
struct Node {
    id: String,
}

/// One run of a check.
struct CheckEntry {
    check: Check,
    /// The key of the workflow or app that ran the check. Neither job names nor workflow names are unique.
    source: String,
    /// Later runs have higher ids.
    id: Option<u64>,
    job: Option<CiJobId>,
}

/// All pages of a commit's [`CommitChecks`].
#[derive(Default)]
struct CheckPages {
    contexts: Vec<CheckContext>,
    suites: Vec<CheckSuite>,
}

impl CheckContext {
    fn into_entry(self) -> CheckEntry {
        match self {
            Self::CheckRun { name, database_id, status, conclusion, title, details_url, check_suite } => {
                let run = check_suite.workflow_run;
                let run_id = run.as_ref().and_then(|run| run.database_id);
                let job = database_id.zip(run_id).map(|(id, run)| CiJobId { id, run });
                let state = classify_status(&status, conclusion.as_deref(), |conclusion| {
                    build_failure(job, [Some(conclusion.to_owned()), title, details_url])
                });
                let source = run.map(|run| run.get_source()).or(check_suite.app.map(|app| app.id));
                CheckEntry {
                    check: Check { name, state },
                    source: source.unwrap_or_default(),
                    id: database_id,
                    job,
                }
            }
            Self::StatusContext { context, state, description, target_url } => {
                let state = match state.as_str() {
                    "SUCCESS" => CheckState::Passed,
                    "FAILURE" | "ERROR" => {
                        CheckState::Failed(build_failure(None, [Some(state), description, target_url]))
                    }
                    _ => CheckState::Pending,
                };
                CheckEntry {
                    check: Check { name: context, state },
                    source: "status".into(),
                    id: None,
                    job: None,
                }
            }
        }
    }
}

/// Returns the newest run of each check on `revision`, and the workflow runs that have no jobs. `first_page`
/// saves a request if the caller has it.
pub(super) async fn fetch_checks(
    client: &Client,
    repo: &Repo,
    revision: &str,
    first_page: Option<CommitChecks>,
) -> Result<Vec<Check>> {
    let CheckPages { contexts, suites } = fetch_check_pages(client, repo, revision, first_page).await?;
    let mut runs_by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for context in contexts {
        let entry = context.into_entry();
        runs_by_name.entry((entry.check.name.clone(), entry.source.clone())).or_default().push(entry);
    }
    let mut checks = Vec::new();
    for mut runs in runs_by_name.into_values() {
        runs.sort_by_key(|run| run.id);
        let Some(newest) = runs.pop() else { continue };
        // A job that was rerun stays in the list. Matrix jobs can also share a name, and must all be kept.
        for older in runs {
            if older.check.state != CheckState::Passed
                && is_same_attempt(client, repo, &older, &newest).await?
            {
                checks.push(SourcedCheck { source: older.source, check: older.check });
            }
        }
        checks.push(SourcedCheck { source: newest.source, check: newest.check });
    }
    let unlisted_checks = find_unlisted_checks(suites, &checks);
    Ok(checks.into_iter().map(|sourced| sourced.check).chain(unlisted_checks).collect())
}

/// Returns the names of the checks that fail on `branch`. A pending check uses its last completed result.
pub(super) async fn fetch_failing_check_names(
    client: &Client,
    repo: &Repo,
    branch: &str,
) -> Result<BTreeSet<String>> {
    let mut has_failed_by_name = BTreeMap::new();
    for depth in 0..MAX_SEARCHED_COMMITS {
        let revision = format!("refs/heads/{branch}{}", "^".repeat(depth));
        let mut checks = fetch_checks(client, repo, &revision, None).await?;
        // On the newest commit, checks may not have been created yet.
        let is_complete = (depth > 0 || !checks.is_empty())
            && checks.iter().all(|check| check.state != CheckState::Pending);
        checks.retain(|check| check.state != CheckState::Pending);
        checks.sort_by_key(|check| check.failure().is_none());
        for check in checks {
            let has_failed = check.failure().is_some();
            has_failed_by_name.entry(check.name).or_insert(has_failed);
        }
        if is_complete {
            break;
        }
    }
    has_failed_by_name.retain(|_, has_failed| *has_failed);
    Ok(has_failed_by_name.into_keys().collect())
}

/// Returns whether both entries are jobs of one attempt of one workflow run.
async fn is_same_attempt(
    client: &Client,
    repo: &Repo,
    older: &CheckEntry,
    newer: &CheckEntry,
) -> Result<bool> {
    let (Some(older_job), Some(newer_job)) = (older.job, newer.job) else { return Ok(false) };
    if older_job.run != newer_job.run {
        return Ok(false);
    }
    let Some(attempt) = fetch_run_attempt(client, repo, older_job).await? else { return Ok(false) };
    Ok(fetch_run_attempt(client, repo, newer_job).await? == Some(attempt))
}

/// Returns no contexts and no suites if `revision` does not exist.
async fn fetch_check_pages(
    client: &Client,
    repo: &Repo,
    revision: &str,
    first_page: Option<CommitChecks>,
) -> Result<CheckPages> {
    let fetch_page = |context_cursor: Option<String>, suite_cursor: Option<String>| {
        let variables = json!({ "commit": revision, "after": context_cursor, "suitesAfter": suite_cursor });
        let query = document!("checks-of-commit", "checks");
        client.query_at::<Option<CommitChecks>>(
            query,
            with_repo_variables(repo, variables),
            "/repository/object",
        )
    };
    let first_page = if first_page.is_some() { first_page } else { fetch_page(None, None).await? };
    let mut pages = CheckPages::default();
    let Some(CommitChecks { mut status_check_rollup, mut check_suites, .. }) = first_page else {
        return Ok(pages);
    };
    while let Some(Rollup { contexts: connection }) = status_check_rollup.take() {
        pages.contexts.extend(connection.nodes);
        if let Some(cursor) = connection.page_info.next_cursor() {
            status_check_rollup =
                fetch_page(Some(cursor), None).await?.and_then(|page| page.status_check_rollup);
        }
    }
    while let Some(connection) = check_suites.take() {
        pages.suites.extend(connection.nodes);
        if let Some(cursor) = connection.page_info.next_cursor() {
            check_suites = fetch_page(None, Some(cursor)).await?.and_then(|page| page.check_suites);
        }
    }
    Ok(pages)
}

fn build_failure(job: Option<CiJobId>, summary_parts: [Option<String>; 3]) -> CheckFailure {
    let summary = summary_parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
    CheckFailure { job, summary: truncate_chars(&summary, MAX_SUMMARY_CHARS), fails_on_target: false }
}
