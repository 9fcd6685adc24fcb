//! Opens a task's pull request, or updates the one that it has.

use qd_core::forge::{PrRef, PrState, Reply};
use qd_core::run::result::ForgeResult;
use qd_core::text::truncate_chars;
use qd_forge::NewPullRequest;

use super::context::{ForgeContext, KnownPr};
use super::description::{PrDescription, build_description};
use crate::error::Result;

pub(super) async fn open_or_update_pr(context: &ForgeContext<'_>) -> Result<ForgeResult> {
    match &context.pr {
        Some(pr) if !pr.is_deleted => update_pr(context, pr).await,
        Some(_) | None => open_pr(context).await,
    }
}

/// Reopens `pr` if that is authorized, and posts the worker's reply.
async fn update_pr(context: &ForgeContext<'_>, pr: &KnownPr<'_>) -> Result<ForgeResult> {
    let forge = context.forge;
    let live = forge.fetch_snapshot(pr.address).await?;
    match live.state {
        PrState::Open => {}
        PrState::Closed if pr.is_close_handled => forge.reopen_pull_request(pr.address, &live).await?,
        PrState::Closed | PrState::Merged => return Ok(ForgeResult::PrRead(live)),
    }
    if let Some(Reply::Written { id, text }) = pr.reply {
        let idempotency_key = format!("{} {id}", context.task_id);
        let text = truncate_chars(text, forge.capabilities().max_body_chars);
        forge.post_comment_once(pr.address, &idempotency_key, &text).await?;
    }
    Ok(ForgeResult::PrUpdated {})
}

/// Adopts a pull request that is open or has the pushed commit, and otherwise creates one. An older one with
/// the same branch name is ignored.
async fn open_pr(context: &ForgeContext<'_>) -> Result<ForgeResult> {
    let candidates = context.forge.find_pull_requests(context.branches).await?;
    let existing = candidates.into_iter().rfind(|candidate| {
        candidate.state == PrState::Open || Some(&candidate.head) == context.pushed_commit
    });
    let was_open = existing.is_some();
    let pr = match existing {
        Some(existing) => existing.pr,
        None => create_pr(context).await?,
    };
    let mut warnings = Vec::new();
    if !context.settings.reviewers.is_empty() {
        match context.forge.request_reviews(&pr, &context.settings.reviewers).await {
            Ok(()) => {}
            Err(error) if error.is_denied() => warnings.push(format!("no review was requested: {error}")),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(ForgeResult::PrOpened { pr, was_open, warnings })
}

async fn create_pr(context: &ForgeContext<'_>) -> Result<PrRef> {
    let forge = context.forge;
    let template = context.task_access.read_pr_template(forge.profile().pr_template_paths).await?;
    let PrDescription { title, body } = build_description(
        context.summary,
        context.closes_issue,
        template.as_deref(),
        forge.capabilities().max_body_chars,
    );
    let new_pr = NewPullRequest { branches: context.branches, title, body, is_draft: context.settings.draft };
    Ok(forge.create_pull_request(&new_pr).await?)
}
