//! `qd backup`.

use std::path::PathBuf;

use clap::Args;
use qd_runtime::{Result, maintenance};
use qd_system::clock;
use serde_json::json;

use crate::commands::Context;
use crate::output;

#[derive(Args)]
pub struct Backup {
    /// The tar archive to write, or a directory for it [default: the current directory]
    path: Option<PathBuf>,
}

impl Backup {
    pub fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        let mut path = std::path::absolute(self.path.unwrap_or(".".into()))?;
        if path.is_dir() {
            path.push(clock::now().strftime("quarterdeck-%Y%m%dT%H%M%SZ.tar").to_string());
        }
        let spinner = output::create_spinner("{spinner:.cyan} Backing up: {bytes}");
        let seq = maintenance::create_backup(context.home(), &path, move |bytes| spinner.inc(bytes))?;
        context.print(&json!({ "path": path.to_string_lossy(), "seq": seq }), |_| {
            format!("Everything up to event {seq} is in {}", path.display())
        });
        Ok(())
    }
}
