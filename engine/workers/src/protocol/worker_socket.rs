//! A worker's only interface to the engine. The runner serves it, so it works while the daemon is down.

use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::Duration;

use qd_core::forge::{ForgeResource, Repo};
use qd_core::run::result::Report;
use qd_system::files::PathContext;
use qd_system::socket;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::JsonLinesStream;

/// Holds the socket directory in every process of a run, and marks those processes as the runner's.
pub const DIRECTORY_VARIABLE: &str = "QD_DOOR";

/// How long a worker waits for the runner, which may make several calls to the forge for one read.
const REPLY_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WorkerRequest {
    Report(Report),
    /// Reads a resource on the project's forge. `number` defaults to the task's pull request.
    Read {
        #[serde(rename = "subject")]
        resource: ForgeResource,
        number: Option<u32>,
    },
}

/// The runner's response, or an error message.
pub type WorkerResponse = Result<String, String>;

/// Reads from a forge with the runner's credentials, which the worker lacks. The path stores rate limits.
pub type ForgeReader =
    fn(Repo, PathBuf, ForgeResource, u32) -> Pin<Box<dyn Future<Output = WorkerResponse> + Send>>;

pub(crate) fn runner_socket_path(socket_directory: &Path) -> PathBuf {
    socket_directory.join("report.sock")
}

/// Returns the path of the daemon's socket. Only the mate's directory has this socket and a token.
pub fn daemon_socket_path(socket_directory: &Path) -> PathBuf {
    socket_directory.join("daemon.sock")
}

pub fn token_path(socket_directory: &Path) -> PathBuf {
    socket_directory.join("token")
}

/// Sends `request` to the runner that listens in `socket_directory`.
pub async fn send_request(socket_directory: &Path, request: &WorkerRequest) -> io::Result<String> {
    // A relative path fits in a socket address regardless of the length of the absolute path.
    std::env::set_current_dir(socket_directory).with_path(socket_directory)?;
    let stream = socket::connect(&runner_socket_path("".as_ref()))
        .await?
        .ok_or_else(|| io::Error::other("this turn has ended"))?;
    let mut stream = JsonLinesStream::new(stream);
    let exchange = async {
        stream.send(request).await?;
        stream.receive::<WorkerResponse>().await?.map_err(io::Error::other)
    };
    tokio::time::timeout(REPLY_TIMEOUT, exchange).await.map_err(|_| {
        let message = format!("the runner did not respond within {} seconds", REPLY_TIMEOUT.as_secs());
        io::Error::new(io::ErrorKind::TimedOut, message)
    })?
}
