//! `qd restore`.

use std::path::PathBuf;

use clap::Args;
use qd_runtime::{Result, maintenance};

use crate::commands::Context;
use crate::output;

#[derive(Args)]
pub struct Restore {
    /// An archive written by `qd backup`
    file: PathBuf,
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        let spinner = output::create_spinner("{spinner:.cyan} Restoring: {pos} events checked");
        let verification =
            maintenance::restore_backup(context.home(), &self.file, move |seq| spinner.set_position(seq))?;
        context.print(&verification, |verification| {
            format!(
                "Restored {} events and {} tasks to {}\nLive tasks and watches resume at the next command, so stop the old home first.",
                verification.event_count,
                verification.task_count,
                context.home().path().display()
            )
        });
        Ok(())
    }
}
