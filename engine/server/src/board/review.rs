//! Sends the captain's comments on a diff to the worker, all as one steer.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use qd_api::view::TaskView;
use qd_core::command::Request;
use qd_core::names::{Commit, TaskId};
use qd_core::text::{Origin, quote};
use qd_runtime::Error;
use serde::Deserialize;

use crate::app::AppState;
use crate::auth::BoardUser;
use crate::extract::Body;
use crate::response::ApiResult;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReviewRequest {
    task: TaskId,
    commit: Commit,
    text: Option<String>,
    /// The comments, keyed by each line's location and text. The keys are untrusted, since the worker wrote
    /// them.
    #[serde(default)]
    comments: BTreeMap<String, String>,
}

pub(super) async fn send_review(
    State(app): AppState,
    BoardUser(actor): BoardUser,
    Body(review): Body<ReviewRequest>,
) -> ApiResult<Json<TaskView>> {
    let comments =
        review.comments.iter().map(|(line, comment)| format!("{}\n\n{comment}", quote(&Origin::Git, line)));
    let parts: Vec<_> = review.text.into_iter().chain(comments).collect();
    if parts.is_empty() {
        return Err(Error::invalid("there is no comment to send")
            .hint("click a line's number to write one")
            .into());
    }
    let text = format!("My review of {}:\n\n{}", review.commit.short(), parts.join("\n\n"));
    Ok(Json(app.engine.tasks.handle_request(actor, &review.task, Request::Steer { text }).await?))
}
