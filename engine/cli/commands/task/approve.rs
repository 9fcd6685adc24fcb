//! `qd approve`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::ApproveTask;
use qd_core::error::CommandError;
use qd_core::names::TaskId;
use qd_runtime::{Error, Result};

use crate::commands::Context;
use crate::follow::Follower;
use crate::{follow, output, terminal};

#[derive(Args)]
pub struct Approve {
    /// The task's id
    id: TaskId,
    /// Fail unless this is the commit that is awaiting approval
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Skip the interactive review and confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = &context.client;
        if terminal::is_interactive() && !self.yes && !context.json {
            let task = client.get_task(&self.id).await?;
            match (task.approvable.clone(), self.commit) {
                (None, _) => {
                    return Err(Error::from_command_error(
                        &CommandError::NothingToApprove(task.status),
                        &self.id,
                    ));
                }
                (Some(expected), Some(actual)) if !expected.has_prefix(&actual) => {
                    return Err(Error::from_command_error(
                        &CommandError::CommitMismatch { open: expected, given: actual },
                        &self.id,
                    ));
                }
                (Some(_), _) => {}
            }
            output::print_line(output::truncate_line(&task.title, 100));
            if !follow::review_change(client, &task).await? {
                return Err(Error::conflict("not approved"));
            }
            return Follower::new(client, &self.id, task.seq).follow().await;
        }
        context.print_status(&client.call_on(&self.id, &ApproveTask { commit: self.commit }).await?);
        Ok(())
    }
}
