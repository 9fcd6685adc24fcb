//! `qd keeper`: the runner, which executes one run and outlives the daemon.

use std::path::PathBuf;
use std::pin::Pin;

use qd_core::forge::{ForgeResource, Repo};
use qd_runtime::Result;
use qd_workers::RunDirectory;
use qd_workers::protocol::worker_socket::WorkerResponse;

pub async fn run(run_directory: PathBuf) -> Result<()> {
    Ok(qd_workers::runner::serve(RunDirectory::new(run_directory), read_forge).await?)
}

/// Implements `qd read` in the runner.
fn read_forge(
    repo: Repo,
    cache_directory: PathBuf,
    resource: ForgeResource,
    number: u32,
) -> Pin<Box<dyn Future<Output = WorkerResponse> + Send>> {
    Box::pin(async move { qd_runtime::read_forge(&repo, &cache_directory, resource, number).await })
}
