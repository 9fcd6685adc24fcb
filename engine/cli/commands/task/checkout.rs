//! `qd checkout`.

use qd_api::Client;
use qd_api::tasks::ExportBranch;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    let task = context.client.call_on(id, &ExportBranch).await?;
    context.print(&task, |task| {
        let branch = task.branch.as_ref().map_or("", |branch| branch.as_str());
        format!("Your repository has the branch {branch}. Check it out with `git switch {branch}`.")
    });
    Ok(())
}
