//! The handlers with which a browser logs in to the board.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use qd_api::board::CreateLoginLink;
use qd_runtime::{Error, ErrorKind, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::app::AppState;
use crate::auth::{self, SameOrigin};
use crate::extract::{Body, Call};
use crate::response::ApiResult;

/// Maximum number of cookies for which the daemon proves its identity in one response.
const MAX_PROOFS: usize = 8;

pub(super) async fn create_login_link(call: Call<CreateLoginLink>) -> Result<String> {
    Ok(format!("{}/#enter={}", call.app.url, call.app.login_codes.issue()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CodeBody {
    code: String,
}

pub(super) async fn log_in(
    State(app): AppState,
    _: SameOrigin,
    Body(CodeBody { code }): Body<CodeBody>,
) -> ApiResult<impl IntoResponse> {
    if !app.login_codes.redeem(&code) {
        return Err(Error::new(ErrorKind::Unauthorized, "this link has been used, or has expired").into());
    }
    let session = auth::create_browser_session(&app);
    Ok(([(header::SET_COOKIE, session.set_cookie)], Json(session.key)))
}

/// Proves to the page, before it sends its key, that this is the daemon and not another process on its port.
pub(super) async fn prove_identity(
    State(app): AppState,
    _: SameOrigin,
    headers: HeaderMap,
    Body(CodeBody { code }): Body<CodeBody>,
) -> Json<Vec<String>> {
    let keys = auth::derive_browser_keys(&app, &headers).take(MAX_PROOFS);
    Json(keys.map(|key| hex::encode(Sha256::digest(format!("{code} {key}")))).collect())
}
