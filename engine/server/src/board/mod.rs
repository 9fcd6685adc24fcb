//! The board. The HTML shell contains no data: a script subscribes to a page, and receives each changed
//! region.

mod components;
mod highlight;
mod login;
mod markdown;
mod pages;
mod review;
mod route;
mod stream;

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use qd_runtime::services::documents::Document;

use crate::app::{App, AppState};
use crate::auth::{BoardUser, SameOrigin};
use crate::extract::Body;
use crate::response::ApiResult;
use crate::routes::Routes;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(crate) fn build_router() -> Router<Arc<App>> {
    let script = "text/javascript; charset=utf-8";
    Routes::default()
        .mount(login::create_login_link)
        .into_router()
        .route("/", serve_asset("text/html; charset=utf-8", include_str!("../../assets/shell.html")))
        .route(
            "/board/board.css",
            serve_asset("text/css; charset=utf-8", include_str!("../../assets/board.css")),
        )
        .route("/board/board.js", serve_asset(script, include_str!("../../assets/board.js")))
        .route("/board/clicks.js", serve_asset(script, include_str!("../../assets/clicks.js")))
        .route("/board/drafts.js", serve_asset(script, include_str!("../../assets/drafts.js")))
        .route("/board/forms.js", serve_asset(script, include_str!("../../assets/forms.js")))
        .route("/board/client.js", serve_asset(script, include_str!("../../assets/client.js")))
        .route("/board/morph.js", serve_asset(script, include_str!("../../assets/morph.js")))
        .route("/board/icon.svg", serve_asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .route("/board/enter", post(login::log_in))
        .route("/board/hello", post(login::prove_identity))
        .route("/board/stream", get(stream::stream_page))
        .route("/board/review", post(review::send_review))
        .route("/board/files", post(save_document))
}

fn serve_asset(content_type: &'static str, content: &'static str) -> MethodRouter<Arc<App>> {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    get(move |_: SameOrigin| async move { (headers, content) })
}

async fn save_document(
    State(app): AppState,
    _: BoardUser,
    Body(document): Body<Document>,
) -> ApiResult<Json<Document>> {
    Ok(Json(app.engine.documents.save_document(&document)?))
}
