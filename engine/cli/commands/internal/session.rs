//! `qd visit`.

use std::path::PathBuf;

use clap::Args;
use qd_runtime::{Error, Home, Result};
use qd_system::files::PathContext;
use qd_workers::host::server;

use crate::terminal;

/// The remote side of `qd shell` and `qd attach`.
#[derive(Args)]
pub struct SessionArgs {
    file: PathBuf,
    #[arg(long = "folder")]
    directory: Option<String>,
    #[arg(long)]
    job: Option<String>,
}

impl SessionArgs {
    pub async fn run(self) -> Result<()> {
        let text = std::fs::read_to_string(&self.file).with_path(&self.file)?;
        let session: qd_workers::InteractiveSession = serde_json::from_str(&text).map_err(Error::internal)?;
        let _job = match &self.job {
            Some(job) => {
                Some(server::connect_to_job(&Home::host_root_dir(self.directory.as_deref())?, job).await?)
            }
            None => None,
        };
        Ok(terminal::ignore_interrupts_during(session.run()).await.map(drop)?)
    }
}
