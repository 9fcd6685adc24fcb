//! Opens a stream to a runner on this machine, and starts the runner if necessary.

use std::cmp::Ordering;
use std::fs::File;
use std::io;
use std::time::Duration;

use qd_system::files::{self, PathContext};
use qd_system::process::ProcessContext;
use qd_system::retry::Backoff;
use qd_system::socket;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};

use crate::RunDirectory;
use crate::protocol::{self, Handshake, JsonLinesStream};

/// The hidden subcommand that starts a runner. A relay of an earlier release passes it to an upgraded `qd`.
const RUNNER_SUBCOMMAND: &str = "keeper";
const START_BACKOFF: Backoff = Backoff::up_to(Duration::from_millis(100));
const MAX_STDERR_BYTES: usize = 64 << 10;

/// The timeout for a runner to start listening. The machine may be heavily loaded.
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Exceeds the runner's idle timeout, so that a runner of an older version can exit.
const UPGRADE_RETRY_DELAY: Duration = Duration::from_secs(2);

/// Connects to the runner of `run_directory`. An older runner finishes its run first, and its successor
/// reads the journal.
pub(crate) async fn connect(run_directory: &RunDirectory) -> io::Result<JsonLinesStream> {
    loop {
        let socket = connect_or_spawn(run_directory).await?;
        // A suspended runner can neither stop its run nor enforce the run's timeout.
        socket::resume_peer(&socket);
        let pid = socket::get_peer_pid(&socket).map_or_default(|pid| format!(", process {pid},"));
        let mut stream = JsonLinesStream::new(socket);
        let handshake = timeout(START_TIMEOUT, stream.receive::<Handshake>()).await.map_err(|_| {
            let message =
                format!("the runner{pid} did not respond within {} seconds", START_TIMEOUT.as_secs());
            io::Error::new(io::ErrorKind::TimedOut, message)
        })?;
        match handshake?.version.cmp(&protocol::VERSION) {
            Ordering::Equal => return Ok(stream),
            Ordering::Greater => {
                return Err(io::Error::other(
                    "qd has been upgraded since this daemon started; run `qd down`",
                ));
            }
            Ordering::Less => drop(stream),
        }
        sleep(UPGRADE_RETRY_DELAY).await;
    }
}

async fn connect_or_spawn(run_directory: &RunDirectory) -> io::Result<UnixStream> {
    let start_time = Instant::now();
    let mut runner: Option<Child> = None;
    loop {
        if let Some(socket) = socket::connect(&run_directory.socket_path()).await? {
            return Ok(socket);
        }
        if let Some(child) = &mut runner
            && let Some(status) = child.try_wait()?
        {
            if !status.success() {
                let stderr =
                    files::read_text(&run_directory.stderr_path(), MAX_STDERR_BYTES)?.unwrap_or_default();
                return Err(io::Error::other(format!(
                    "the runner did not start ({status}): {}",
                    stderr.trim()
                )));
            }
            // A runner that exits immediately has found another that is starting or shutting down.
            runner = None;
        }
        if start_time.elapsed() > START_TIMEOUT {
            let message = format!("the runner did not start within {} seconds", START_TIMEOUT.as_secs());
            return Err(io::Error::other(message));
        }
        if runner.is_none() {
            runner = Some(spawn_runner(run_directory)?);
        }
        START_BACKOFF.sleep_after(start_time.elapsed()).await;
    }
}

fn spawn_runner(run_directory: &RunDirectory) -> io::Result<Child> {
    files::create_directory(run_directory.path())?;
    let stderr_path = run_directory.stderr_path();
    let stderr = File::create(&stderr_path).with_path(&stderr_path)?;
    let mut command = ProcessContext::new(run_directory.path()).build_self_command()?;
    command.arg(RUNNER_SUBCOMMAND).arg(run_directory.path()).stderr(stderr).spawn()
}
