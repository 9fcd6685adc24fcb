//! `qd show`.

use qd_api::Client;
use qd_core::names::TaskId;
use qd_runtime::Result;
use qd_system::clock;

use crate::commands::Context;
use crate::output;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    context.warn_if_config_invalid();
    context
        .print(&context.client.get_task(id).await?, |task| output::task::format_details(task, clock::now()));
    Ok(())
}
