//! `qd cancel`.

use qd_api::Client;
use qd_api::tasks::CancelTask;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::task::requests::wait_while;

/// Cancels the task, and waits until all its processes have exited.
pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    let task = context.client.call_on(id, &CancelTask {}).await?;
    context.print_status(&wait_while(context, task, |task| task.busy).await?);
    Ok(())
}
