//! `qd release`.

use qd_api::Client;
use qd_api::tasks::ReleaseTask;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::task::requests::wait_while;

/// Releases the task, and waits until an open merge decision includes any edits by the captain.
pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    let task = context.client.call_on(id, &ReleaseTask {}).await?;
    context.print_status(&wait_while(context, task, |task| task.busy && task.decision.is_some()).await?);
    Ok(())
}
