//! `qd relay`.

use clap::Args;
use qd_runtime::{Home, Result};
use qd_system::files;
use qd_workers::host::server;

/// The remote side of a daemon's connection to this machine.
#[derive(Args)]
pub struct Relay {
    #[arg(long = "folder")]
    directory: Option<String>,
    /// Run as this cluster job
    #[arg(long)]
    job: Option<String>,
    /// Connect to this cluster job
    #[arg(long)]
    join: Option<String>,
}

impl Relay {
    pub async fn serve(self) -> Result<()> {
        let directory = Home::host_root_dir(self.directory.as_deref())?;
        files::create_directory(&directory)
            .and_then(|()| qd_sandbox::register_private_directory(&directory))?;
        Ok(match (self.job, self.join) {
            (Some(job), _) => server::serve_as_job(directory, &job).await,
            (None, Some(job)) => server::proxy_to_job(&directory, &job).await,
            (None, None) => server::serve(directory).await,
        }?)
    }
}
