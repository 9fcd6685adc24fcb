//! The state that all handlers share.

use std::sync::Arc;

use axum::extract::State;
use qd_runtime::Engine;
use tokio_util::sync::CancellationToken;

use crate::login_codes::LoginCodes;

pub(crate) struct App {
    pub engine: Arc<Engine>,
    /// The URL of the loopback listener.
    pub url: String,
    pub shutdown: CancellationToken,
    pub login_codes: LoginCodes,
}

pub(crate) type AppState = State<Arc<App>>;
