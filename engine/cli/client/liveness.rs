//! Detects a daemon that has stopped responding, and shuts a daemon down in any state.
//!
//! A request may legitimately take hours, so it has no timeout of its own. A second connection probes the daemon
//! while the request waits.

use std::io;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use qd_api::daemon::{GetStatus, ShutDown};
use qd_api::{Client, EncodedRequest};
use qd_runtime::daemon::find_daemon_pid;
use qd_runtime::{Error, ErrorKind, Result};
use qd_system::files::FileLock;
use qd_system::{process, socket};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};

use super::{DAEMON_TIMEOUT, DaemonClient, build_http_request, send_request};

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT_SECONDS: u32 = 15;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl DaemonClient {
    /// Stops the daemon and waits until it has exited. Returns whether a daemon was running.
    ///
    /// A daemon that does not respond is killed. That loses nothing, since every acknowledged event is on disk.
    pub async fn shut_down(&self) -> Result<bool> {
        let stream = with_probe_timeout(async {
            loop {
                match self.open_socket().await {
                    // The daemon is starting or exiting, or its socket has been removed.
                    Ok(None) if find_daemon_pid(&self.home).is_some() => sleep(POLL_INTERVAL).await,
                    result => return result,
                }
            }
        });
        let unresponsive_pid = match stream.await {
            Some(Err(error)) if error.kind != ErrorKind::Unreachable => return Err(error),
            None | Some(Err(_)) => find_daemon_pid(&self.home),
            Some(Ok(None)) => return Ok(false),
            Some(Ok(Some(stream))) => match self.call(&ShutDown).await {
                Ok(status) if self.wait_for_exit(status.pid).await? => return Ok(true),
                Err(error) if error.kind != ErrorKind::Unreachable => return Err(error),
                Ok(_) | Err(_) => socket::get_peer_pid(&stream).or_else(|| find_daemon_pid(&self.home)),
            },
        };
        let pid = unresponsive_pid.ok_or_else(|| {
            Error::internal("the daemon does not respond, and its pid is unknown")
                .hint("kill the `qd serve` process of this home")
        })?;
        // SIGCONT would let the daemon carry out the queued requests, whose callers have reported a timeout.
        let signalled = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL);
        if matches!(signalled, Ok(()) | Err(nix::Error::ESRCH)) && self.wait_for_exit(pid).await? {
            return Ok(true);
        }
        Err(Error::internal(format!("the daemon, process {pid}, does not stop")))
    }

    /// Returns whether the daemon with this `pid` exits within `DAEMON_TIMEOUT`.
    async fn wait_for_exit(&self, pid: u32) -> Result<bool> {
        let started_at = Instant::now();
        // A command that is following a task may start the next daemon immediately.
        while FileLock::try_acquire(&self.home.daemon_lock_path())?.is_none() && process::is_alive(pid) {
            if started_at.elapsed() > DAEMON_TIMEOUT {
                return Ok(false);
            }
            sleep(Duration::from_millis(2)).await;
        }
        Ok(true)
    }

    /// Connects to the daemon, or returns `None` if nothing listens.
    pub(super) async fn open_socket(&self) -> Result<Option<UnixStream>> {
        let connecting = with_probe_timeout(async {
            loop {
                match socket::connect(&self.socket_path).await {
                    // The listen backlog is full.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(POLL_INTERVAL).await,
                    result => return result,
                }
            }
        });
        Ok(connecting.await.ok_or_else(|| self.build_timeout_error(None))??)
    }

    /// Returns once a probe has timed out. Never returns while the daemon responds.
    pub(super) async fn wait_until_unresponsive(&self) {
        loop {
            sleep(PROBE_INTERVAL).await;
            if with_probe_timeout(self.probe_daemon()).await.is_none() {
                return;
            }
        }
    }

    /// Sends a request with no token. Its rejection shows that the daemon serves requests, and costs nothing.
    async fn probe_daemon(&self) {
        let request = EncodedRequest::new(&(), &GetStatus)
            .map_err(Error::from)
            .and_then(|request| build_http_request(&request, None));
        match (self.open_socket().await, request) {
            (Ok(Some(stream)), Ok(request)) => drop(send_request(stream, request).await),
            (Err(error), _) if error.kind == ErrorKind::Unreachable => std::future::pending().await,
            // If the daemon has exited, the waiting request fails by itself.
            _ => {}
        }
    }

    /// The error's kind is not `Unavailable`, because callers retry `Unavailable` immediately.
    pub(super) fn build_timeout_error(&self, peer_pid: Option<u32>) -> Error {
        let pid = peer_pid.or_else(|| find_daemon_pid(&self.home));
        let process = pid.map_or_default(|pid| format!(", process {pid},"));
        let message = format!("the daemon{process} did not respond within {PROBE_TIMEOUT_SECONDS} seconds");
        Error::new(ErrorKind::Unreachable, message).hint(
            "`qd down` kills it, and workers keep running; `qd log` shows whether the command took effect",
        )
    }
}

/// Runs `future` for at most `PROBE_TIMEOUT_SECONDS`. The seconds are counted one by one, so that the time
/// during which this process is itself suspended does not count.
async fn with_probe_timeout<T>(future: impl Future<Output = T>) -> Option<T> {
    let countdown = async {
        for _ in 0..PROBE_TIMEOUT_SECONDS {
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        biased;
        output = future => Some(output),
        () = countdown => None,
    }
}
