//! `qd attach`.

use qd_core::names::TaskId;
use qd_core::settings::CommandLine;
use qd_runtime::config::ConfigFile;
use qd_runtime::{Error, Result};

use super::interactive::run_interactive;
use crate::commands::Context;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    let config = ConfigFile::new(context.home()).load()?;
    run_interactive(context, id, |task| {
        let attach_error = |reason: &str| {
            Error::conflict(format!("{id} cannot be attached to: {reason}"))
                .hint(format!("`qd shell {id}` opens its worktree"))
        };
        let (name, conversation) = task
            .harness
            .as_ref()
            .zip(task.conversation.as_ref())
            .ok_or_else(|| attach_error("it has no conversation"))?;
        let attach_command = config
            .resolve_harness(name)?
            .attach
            .ok_or_else(|| attach_error("its harness has no `attach` command"))?;
        let (program, args) = attach_command.argv();
        Ok(Some(CommandLine::from_argv(program, &[&args[..], &[conversation.as_str()]].concat())))
    })
    .await
}
