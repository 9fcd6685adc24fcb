//! `qd depend`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::AddDependencies;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;

#[derive(Args)]
pub struct Depend {
    /// The task's id
    id: TaskId,
    /// A task to wait for, of any project. Can be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',', required = true)]
    after: Vec<TaskId>,
}

impl Depend {
    pub async fn run(self, context: &Context) -> Result<()> {
        context
            .print_status(&context.client.call_on(&self.id, &AddDependencies { after: self.after }).await?);
        Ok(())
    }
}
