//! `qd steer`.

use std::time::Duration;

use qd_api::Client;
use qd_api::tasks::SteerTask;
use qd_core::task::Status;
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::args::TextArgs;
use crate::commands::task::requests::wait_while;
use crate::terminal;

/// How long `qd steer` waits for delivery. A worker receives steers between tool calls, which can be long.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn run(context: &Context, args: TextArgs) -> Result<()> {
    let id = &args.id;
    let task =
        context.client.call_on(id, &SteerTask { text: terminal::read_text_argument(args.text)? }).await?;
    let delivery =
        wait_while(context, task.clone(), |task| task.status == Status::Running && !task.steers.is_empty());
    let task = tokio::time::timeout(DELIVERY_TIMEOUT, delivery).await.unwrap_or(Ok(task))?;
    context.print(&task, |task| {
        if task.steers.is_empty() {
            "Delivered.".into()
        } else {
            format!("The worker has not received it yet. `qd show {id}` lists it until then.")
        }
    });
    Ok(())
}
