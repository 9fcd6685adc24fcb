//! `qd path`.

use qd_api::Client;
use qd_core::names::TaskId;
use qd_runtime::{Error, Result};

use crate::commands::Context;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    let task = context.client.get_task(id).await?;
    let missing_error = || Error::conflict(format!("task `{id}` has no worktree: it is {}", task.status));
    if let Some((host, path)) = task.host.as_ref().zip(task.worktree.as_ref()) {
        let remote_error =
            Error::conflict(format!("the worktree of `{id}` is on `{host}`, at {}", path.display()));
        return Err(remote_error.hint(format!("`qd shell {id}` opens it")));
    }
    context.print(task.worktree.as_ref().ok_or_else(missing_error)?, |path| path.display().to_string());
    Ok(())
}
