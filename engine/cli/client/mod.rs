//! Calls the daemon's API over the home's socket, and starts the daemon if necessary.

mod liveness;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::http::response::Parts;
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use qd_api::operation::Method;
use qd_api::{EncodedRequest, Reply};
use qd_core::authorization::Permission;
use qd_core::principal::Principal;
use qd_runtime::daemon::find_daemon_pid;
use qd_runtime::{Error, ErrorKind, Home, Result, Tokens};
use qd_system::process::ProcessContext;
use qd_system::retry::Backoff;
use qd_system::socket;
use qd_workers::protocol::worker_socket;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::{Instant, sleep};

/// The timeout for the daemon to start or stop.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(60);

/// How long a watch or the mate waits for the daemon to restart.
const RESTART_TIMEOUT: Duration = Duration::from_secs(10);

const CONNECT_BACKOFF: Backoff = Backoff::up_to(Duration::from_millis(100));
const MAX_GET_RETRIES: u32 = 20;
const GET_RETRY_DELAY: Duration = Duration::from_millis(50);

pub struct DaemonClient {
    pub home: Home,
    /// A token that was passed to this process. If it is set, no other token is used.
    token: Option<String>,
    socket_path: PathBuf,
    /// Whether the client limits itself to the mate's permissions.
    is_mate: bool,
}

impl DaemonClient {
    pub fn new(home: Home) -> Self {
        // Only the mate's socket directory contains a token.
        if let Some(directory) = std::env::var_os(worker_socket::DIRECTORY_VARIABLE).map(PathBuf::from)
            && let Ok(token) = std::fs::read_to_string(worker_socket::token_path(&directory))
        {
            let socket_path = worker_socket::daemon_socket_path(&directory);
            return Self { token: Some(token), socket_path, ..Self::with_home_token(home) };
        }
        Self { token: std::env::var(Home::TOKEN_VARIABLE).ok(), ..Self::with_home_token(home) }
    }

    pub fn for_mate(home: Home) -> Self {
        Self { is_mate: true, ..Self::new(home) }
    }

    /// Creates a client that uses the token of `home`, and ignores any token passed to this process.
    pub fn with_home_token(home: Home) -> Self {
        Self { socket_path: home.socket_path(), home, token: None, is_mate: false }
    }

    /// Fails unless this process may administer the home. For commands that bypass the daemon.
    pub fn require_captain(&self) -> Result<()> {
        // Only the daemon can identify any other token, so its holder gets the least authority.
        let principal = match &self.token {
            Some(token) if !self.is_captain_token(token)? => Principal::Worker,
            Some(_) | None => Principal::Captain,
        };
        if Permission::AdministerHome.is_granted_to(&principal) {
            return Ok(());
        }
        let message = "only the captain can do that, and QD_TOKEN is not the captain's token";
        Err(Error::new(ErrorKind::Forbidden, message).hint("a worker talks to the engine with `qd report`"))
    }

    pub fn read_token(&self) -> Result<String> {
        match &self.token {
            Some(token) => Ok(token.clone()),
            None => Tokens::read_captain_token(&self.home)?.ok_or_else(|| {
                Error::internal(format!("{} is missing", self.home.token_path().display()))
                    .hint("kill the daemon's process, and the next daemon creates a new token")
            }),
        }
    }

    pub async fn is_daemon_running(&self) -> Result<bool> {
        Ok(self.open_socket().await?.is_some())
    }

    async fn send_once<T: DeserializeOwned>(&self, request: &EncodedRequest) -> Result<Reply<T>> {
        let stream = self.connect().await?;
        let request = build_http_request(request, Some(&self.select_token()?))?;
        let pid = socket::get_peer_pid(&stream);
        let response = tokio::select! {
            biased;
            response = send_request(stream, request) => response,
            () = self.wait_until_unresponsive() => return Err(self.build_timeout_error(pid)),
        };
        let (head, body) = response.map_err(|error| {
            Error::new(
                ErrorKind::Unavailable,
                format!("the connection to the daemon closed before it responded: {error}"),
            )
            .hint("`qd log` shows whether the command took effect")
        })?;
        let decode_error = |error| {
            Error::internal(format!("cannot decode the daemon's response: {error}"))
                .hint("it may be another version; run `qd down`")
        };
        if !head.status.is_success() {
            let error: Error = serde_json::from_slice(&body).map_err(decode_error)?;
            return Err(match error.kind {
                ErrorKind::Unauthorized => self.require_captain().err().unwrap_or(error),
                _ => error,
            });
        }
        let link = head
            .headers
            .get(header::LINK)
            .and_then(|link| link.to_str().ok()?.strip_prefix('<')?.split_once('>'));
        Ok(Reply {
            body: serde_json::from_slice(&body).map_err(decode_error)?,
            next_page_uri: link.map(|(uri, _)| uri.to_owned()),
        })
    }

    /// Returns the token to send. A client for the mate never sends the captain's token.
    fn select_token(&self) -> Result<String> {
        let token = self.read_token()?;
        if self.is_mate && self.is_captain_token(&token).unwrap_or(false) {
            return Ok(Tokens::derive_mate_token(&token));
        }
        Ok(token)
    }

    fn is_captain_token(&self, token: &str) -> Result<bool> {
        Ok(Tokens::read_captain_token(&self.home)?.as_deref() == Some(token))
    }

    async fn connect(&self) -> Result<UnixStream> {
        let started_at = Instant::now();
        let mut daemon: Option<Child> = None;
        loop {
            if let Some(stream) = self.open_socket().await? {
                return Ok(stream);
            }
            match (daemon.as_mut().map(Child::try_wait).transpose()?, daemon.take()) {
                (Some(Some(status)), Some(failed)) if status.code().is_some_and(|code| code != 0) => {
                    let stderr = failed.wait_with_output().await?.stderr;
                    let stderr = String::from_utf8_lossy(&stderr);
                    return Err(Error::internal(format!(
                        "the daemon cannot start: {}",
                        stderr.trim().trim_start_matches("error: ")
                    )));
                }
                _ if started_at.elapsed() > DAEMON_TIMEOUT => {
                    let pid = find_daemon_pid(&self.home).map_or_default(|pid| format!(", process {pid},"));
                    return Err(Error::internal(format!("the daemon{pid} does not respond"))
                        .hint(format!("see {}; `qd down` kills it", self.home.log_dir().display())));
                }
                (Some(None), starting) => daemon = starting,
                // A watch or the mate cannot start the daemon, but the daemon may be restarting.
                _ if self.token.as_ref().is_some_and(|token| {
                    token.starts_with(Tokens::WATCH_PREFIX) || token.starts_with(Tokens::MATE_PREFIX)
                }) && started_at.elapsed() < RESTART_TIMEOUT => {}
                // A daemon that exits immediately has found another that is starting or shutting down.
                (None | Some(Some(_)), _) => daemon = Some(self.start_daemon()?),
            }
            CONNECT_BACKOFF.sleep_after(started_at.elapsed()).await;
        }
    }

    fn start_daemon(&self) -> Result<Child> {
        self.require_captain().map_err(|error| Error {
            message: "the daemon is not running, and only the captain can start it".into(),
            ..error
        })?;
        self.home.create_directories()?;
        let process_context = ProcessContext::new(self.home.path())
            .with_variable(Home::PATH_VARIABLE, self.home.path())
            .without_variables([Home::TOKEN_VARIABLE]);
        Ok(process_context
            .build_self_command()?
            .args(["serve", "--detached"])
            .stderr(Stdio::piped())
            .spawn()?)
    }
}

impl qd_api::Client for DaemonClient {
    type Error = Error;

    async fn send<T: DeserializeOwned + Send>(&self, request: EncodedRequest) -> Result<Reply<T>> {
        // GET is idempotent, so it is retried if the daemon exits.
        let retry_count = if request.method == Method::Get { MAX_GET_RETRIES } else { 0 };
        for _ in 0..retry_count {
            match self.send_once(&request).await {
                Err(error) if error.kind == ErrorKind::Unavailable => {}
                result => return result,
            }
            sleep(GET_RETRY_DELAY).await;
        }
        self.send_once(&request).await
    }
}

fn build_http_request(request: &EncodedRequest, token: Option<&str>) -> Result<Request<Full<Bytes>>> {
    let mut builder = match request.method {
        Method::Get => Request::get(&request.uri),
        Method::Post => Request::post(&request.uri),
    };
    if let Some(token) = token {
        builder = builder.header(header::AUTHORIZATION, format!("Bearer {token}"));
    }
    builder
        .header(header::HOST, "localhost")
        .body(Full::new(request.body.clone().into()))
        .map_err(Error::invalid)
}

async fn send_request(stream: UnixStream, request: Request<Full<Bytes>>) -> hyper::Result<(Parts, Bytes)> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok((head, body.collect().await?.to_bytes()))
}
