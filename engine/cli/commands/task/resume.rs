//! `qd resume`.

use qd_api::Client;
use qd_api::tasks::ResumeTask;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    context.print_status(&context.client.call_on(id, &ResumeTask {}).await?);
    Ok(())
}
