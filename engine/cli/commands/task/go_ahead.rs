//! `qd go-ahead`.

use clap::Args;
use qd_api::Client;
use qd_api::quota::OpenPool;
use qd_api::tasks::OverrideLimit;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;

#[derive(Args)]
pub struct GoAhead {
    /// The task's id
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    id: Option<TaskId>,
    /// Allow all tasks to use the reserve, until the pool recovers
    #[arg(long)]
    all: bool,
}

impl GoAhead {
    pub async fn run(self, context: &Context) -> Result<()> {
        match &self.id {
            Some(id) => context.print_status(&context.client.call_on(id, &OverrideLimit {}).await?),
            None => {
                let tasks = context.client.call(&OpenPool).await?;
                context.print(&tasks, |tasks| {
                    format!(
                        "Claude tasks may use the reserve until the pool recovers. Tasks that were waiting: {}.",
                        tasks.len()
                    )
                });
            }
        }
        Ok(())
    }
}
