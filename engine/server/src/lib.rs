//! The HTTP API and the board, served on the home's socket and on loopback.

mod api;
mod app;
mod auth;
mod board;
mod extract;
mod login_codes;
mod response;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use qd_api::Operation;
use qd_api::daemon::ShutDown;
use qd_runtime::daemon::Daemon;
use qd_runtime::{Error, ErrorKind, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::app::{App, AppState};
use self::auth::Caller;
use self::extract::MAX_BODY_BYTES;
use self::login_codes::LoginCodes;
use self::response::ApiError;

/// How long in-flight requests may take to finish when the daemon stops.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Serves until a shutdown request or signal. Calls `on_ready` with the URL. Workers keep running.
pub async fn serve(daemon: Daemon, on_ready: impl FnOnce(&str)) -> Result<()> {
    let Daemon { engine, socket, mate_socket, tcp_listener } = daemon;
    let shutdown = CancellationToken::new();
    let app = Arc::new(App {
        engine,
        url: format!("http://{}", tcp_listener.local_addr()?),
        shutdown: shutdown.clone(),
        login_codes: LoginCodes::default(),
    });
    let mut terminated = signal(SignalKind::terminate())?;
    let mut interrupted = signal(SignalKind::interrupt())?;
    on_ready(&app.url);

    let router = build_router(app);
    let tcp_listener = tcp_listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let tcp_server =
        axum::serve(tcp_listener, router.clone()).with_graceful_shutdown(shutdown.clone().cancelled_owned());
    let mate_server =
        axum::serve(mate_socket, router.clone()).with_graceful_shutdown(shutdown.clone().cancelled_owned());
    let socket_server =
        axum::serve(socket, router).with_graceful_shutdown(shutdown.clone().cancelled_owned());
    let servers = async {
        tokio::try_join!(tcp_server.into_future(), socket_server.into_future(), mate_server.into_future())
    };
    let shutdown_deadline = async {
        tokio::select! {
            _ = terminated.recv() => shutdown.cancel(),
            _ = interrupted.recv() => shutdown.cancel(),
            () = shutdown.cancelled() => {}
        }
        tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
    };
    tokio::select! {
        result = servers => drop(result?),
        () = shutdown_deadline => {}
    }
    tracing::info!("stopped");
    Ok(())
}

fn build_router(app: Arc<App>) -> Router {
    api::build_routes()
        .into_router()
        .merge(board::build_router())
        .fallback(async |_: Caller| ApiError(Error::new(ErrorKind::NotFound, "there is no such endpoint")))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::clone(&app))
        .layer(from_fn_with_state(app, stop_if_home_moved))
}

/// The socket moves with the home, but the daemon's paths do not. The next command starts a daemon at the new path.
async fn stop_if_home_moved(State(app): AppState, request: Request, next: Next) -> Response {
    if request.uri().path() != ShutDown::PATH
        && let Err(error) = app.engine.home_guard.verify()
    {
        app.shutdown.cancel();
        return ApiError(error).into_response();
    }
    next.run(request).await
}
