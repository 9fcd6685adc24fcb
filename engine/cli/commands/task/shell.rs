//! `qd shell`.

use qd_core::names::TaskId;
use qd_runtime::Result;

use super::interactive::run_interactive;
use crate::commands::Context;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    run_interactive(context, id, |_| Ok(None)).await
}
