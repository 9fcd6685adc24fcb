//! Request helpers that several task commands share.

use qd_api::view::TaskView;
use qd_api::{Client, Operation};
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::output;

/// Waits for updates of `task` until `condition` is false, and returns the latest view.
pub async fn wait_while(
    context: &Context,
    mut task: TaskView,
    condition: fn(&TaskView) -> bool,
) -> Result<TaskView> {
    // For an unreachable peer, the request is applied when the peer reconnects.
    while condition(&task) && task.unreachable_reason.is_none() {
        task = context.client.wait_for_task_update(&task.id, task.seq).await?;
    }
    Ok(task)
}

/// Calls `operation` on each live task that matches `predicate`. One failure does not stop the others.
pub async fn send_to_matching_tasks(
    context: &Context,
    predicate: impl Fn(&TaskView) -> bool + Sync,
    operation: &impl Operation<Target = TaskId, Response = TaskView>,
) -> Result<()> {
    let mut list = output::ListPrinter::new(context.json);
    let mut last_error = None;
    let mut ids = Vec::new();
    context
        .client
        .for_each_task(qd_state::TaskFilter::Live, |task| {
            if predicate(&task) {
                ids.push(task.id);
            }
        })
        .await?;
    for id in ids {
        match context.client.call_on(&id, operation).await {
            Ok(task) => list.push(&task, || format!("{}\n", output::task::format_status(&task))),
            Err(mut error) => {
                error.message.insert_str(0, &format!("{id}: "));
                if let Some(previous) = last_error.replace(error) {
                    output::print_warning(&previous);
                }
            }
        }
    }
    list.finish(if last_error.is_none() { "No task matches." } else { "" });
    last_error.map_or(Ok(()), Err)
}
