//! `qd archive`.

use qd_core::names::TaskId;
use qd_runtime::Result;
use serde_json::json;

use crate::commands::Context;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    context.print_status(&context.client.send_task_request(id, "archive", &json!({})).await?);
    Ok(())
}
