//! `qd failover`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::FailOverTask;
use qd_core::names::{HarnessName, TaskId};
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::args::WorkerArgs;
use crate::commands::task::requests::send_to_matching_tasks;

#[derive(Args)]
#[command(
    after_help = "The harness defaults to the routing rule's next candidate, and the model and effort to the rule's for that harness."
)]
pub struct Failover {
    /// The task's id
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    id: Option<TaskId>,
    /// Move every live task of one harness
    #[arg(long, requires = "from")]
    all: bool,
    /// The harness whose tasks `--all` moves
    #[arg(long, value_name = "HARNESS", requires = "all")]
    from: Option<HarnessName>,
    #[command(flatten)]
    worker: WorkerArgs,
}

impl Failover {
    pub async fn run(self, context: &Context) -> Result<()> {
        let failover = FailOverTask {
            harness: self.worker.harness,
            model: self.worker.model,
            effort: self.worker.effort,
        };
        match &self.id {
            Some(id) => context.print_status(&context.client.call_on(id, &failover).await?),
            None => send_to_matching_tasks(context, |task| task.harness == self.from, &failover).await?,
        }
        Ok(())
    }
}
