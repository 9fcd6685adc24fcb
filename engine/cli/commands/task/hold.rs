//! `qd hold`.

use qd_api::Client;
use qd_api::tasks::HoldTask;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::task::requests::wait_while;

/// Holds the task, and waits until its worker has stopped. A running command is allowed to finish.
pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    let task = context.client.call_on(id, &HoldTask {}).await?;
    context.print_status(&wait_while(context, task, |task| task.stopping).await?);
    Ok(())
}
