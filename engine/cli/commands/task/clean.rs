//! `qd clean`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::CleanTask;
use qd_core::names::TaskId;
use qd_runtime::{Error, Result};

use crate::commands::Context;
use crate::commands::task::requests::wait_while;

#[derive(Args)]
pub struct Clean {
    /// The task's id
    id: TaskId,
    /// Remove the worktree even if that loses work
    #[arg(long)]
    discard: bool,
}

impl Clean {
    pub async fn run(self, context: &Context) -> Result<()> {
        let id = &self.id;
        let task = context.client.call_on(id, &CleanTask { discard: self.discard }).await?;
        let task = wait_while(context, task, |task| task.busy).await?;
        if !task.cleanup_blockers.is_empty() {
            let error = Error::conflict(format!(
                "the worktree of {id} is kept:\n  {}",
                task.cleanup_blockers.join("\n  ")
            ));
            return Err(error.hint(format!(
                "inspect it in `qd path {id}`, or remove it anyway with `qd clean {id} --discard`"
            )));
        }
        context.print(&task, |task| match task.abandoned_hosts.last() {
            Some(host) => {
                format!(
                    "`{host}` is unreachable. The worktree of {id} will be cleaned up when it reconnects."
                )
            }
            None => format!("{id} has no worktree any more."),
        });
        Ok(())
    }
}
