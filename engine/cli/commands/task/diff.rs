//! `qd diff`.

use std::io::IsTerminal;

use clap::Args;
use qd_api::Client;
use qd_api::tasks::GetDiff;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::output;

#[derive(Args)]
pub struct Diff {
    /// The task's id
    id: TaskId,
    /// List the files, without the patch
    #[arg(long)]
    stat: bool,
}

impl Diff {
    pub async fn run(self, context: &Context) -> Result<()> {
        let diff = context.client.call_on(&self.id, &GetDiff { patch: Some(!self.stat) }).await?;
        match &diff.patch {
            _ if context.json => output::print_json(&diff),
            None => output::print_text(output::diff::format_summary(&diff)),
            Some(_) if std::io::stdout().is_terminal() => {
                output::print_text(output::diff::format_patch(&diff));
            }
            // A program that reads the output, such as `git apply`, needs the patch unmodified.
            Some(patch) => output::print_text(patch),
        }
        Ok(())
    }
}
