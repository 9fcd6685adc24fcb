//! Serves `qd report` and `qd read` on the worker socket.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use qd_core::forge::ForgeResource;
use qd_core::text::{Origin, quote};
use tokio::sync::oneshot;

use super::Runner;
use super::reports::ReportError;
use crate::protocol::JsonLinesStream;
use crate::protocol::run_spec::ForgeAccess;
use crate::protocol::worker_socket::{ForgeReader, WorkerRequest, WorkerResponse};

/// The timeout for a forge read that the daemon performs for a worker.
const FORGE_READ_TIMEOUT: Duration = Duration::from_secs(60);

/// A forge read that waits to be forwarded to the daemon.
pub(super) struct ForgeReadRequest {
    pub resource: ForgeResource,
    pub number: u32,
    pub response_sender: oneshot::Sender<WorkerResponse>,
}

/// The reason that a request failed. The worker receives its message.
#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error("this turn has ended")]
    NoRun,
    #[error(transparent)]
    Report(#[from] ReportError),
    #[error("`qd read` is available only during a worker's turn, in a project that is on a forge")]
    NoForge,
    #[error("the number of the issue or pull request is required")]
    MissingNumber,
    #[error("the daemon is unreachable; try again later")]
    DaemonUnreachable,
    /// The message of the forge's client, which may have run in the daemon.
    #[error("{0}")]
    Forge(String),
}

pub(super) async fn handle_worker_request(
    runner: Arc<Runner>,
    forge_reader: ForgeReader,
    mut stream: JsonLinesStream,
) -> io::Result<()> {
    let request = stream.receive().await?;
    let result = execute_request(&runner, forge_reader, request).await;
    let response: WorkerResponse = result.map_err(|error| error.to_string());
    stream.send(&response).await
}

async fn execute_request(
    runner: &Runner,
    forge_reader: ForgeReader,
    request: WorkerRequest,
) -> Result<String, RequestError> {
    let run = runner.current_run().ok_or(RequestError::NoRun)?;
    match request {
        WorkerRequest::Report(report) => {
            run.handle_report(report)?;
            Ok(String::new())
        }
        WorkerRequest::Read { resource, number } => {
            let ForgeAccess { repo, pr, cache_directory } =
                run.forge_access.clone().ok_or(RequestError::NoForge)?;
            let default_number = if resource == ForgeResource::Issue { None } else { pr };
            let number = number.or(default_number).ok_or(RequestError::MissingNumber)?;
            let response = match cache_directory {
                Some(cache_directory) => forge_reader(repo, cache_directory, resource, number).await,
                None => {
                    read_via_daemon(runner, resource, number).await.ok_or(RequestError::DaemonUnreachable)?
                }
            };
            Ok(quote(&Origin::Forge, &response.map_err(RequestError::Forge)?))
        }
    }
}

/// Returns the daemon's response, or `None` if it does not arrive within `FORGE_READ_TIMEOUT`.
async fn read_via_daemon(runner: &Runner, resource: ForgeResource, number: u32) -> Option<WorkerResponse> {
    let (response_sender, response) = oneshot::channel();
    let exchange = async {
        runner
            .forge_request_sender
            .send(ForgeReadRequest { resource, number, response_sender })
            .await
            .ok()?;
        response.await.ok()
    };
    tokio::time::timeout(FORGE_READ_TIMEOUT, exchange).await.ok()?
}
