//! `qd relaunch`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::RelaunchTask;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::terminal;

#[derive(Args)]
pub struct Relaunch {
    /// The task's id
    id: TaskId,
    /// A message for the new worker, or `-` to read it from stdin
    note: Option<String>,
}

impl Relaunch {
    pub async fn run(self, context: &Context) -> Result<()> {
        let relaunch = RelaunchTask { note: self.note.map(terminal::read_text_argument).transpose()? };
        context.print_status(&context.client.call_on(&self.id, &relaunch).await?);
        Ok(())
    }
}
