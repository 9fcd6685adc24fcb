//! `qd interrupt`.

use qd_api::Client;
use qd_api::tasks::InterruptTask;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::task::requests::wait_while;

/// Interrupts the task, and waits until its worker has stopped.
pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    let task = context.client.call_on(id, &InterruptTask {}).await?;
    context.print_status(&wait_while(context, task, |task| task.stopping).await?);
    Ok(())
}
