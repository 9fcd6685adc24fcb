//! Runs an interactive program in a task's worktree, for `qd attach` and `qd shell`.

use qd_api::Client;
use qd_api::tasks::{HandBackTask, HoldTask, PrepareSession, ShellLaunch};
use qd_api::view::TaskView;
use qd_core::names::TaskId;
use qd_core::settings::CommandLine;
use qd_runtime::{Error, Result};
use qd_system::process::ProcessContext;
use qd_workers::InteractiveSession;

use crate::commands::Context;
use crate::commands::task::requests::wait_while;
use crate::{output, terminal};

/// Holds the task while the program that `select_program` returns, or else a shell, runs in its worktree.
/// If this process is killed, the task stays held.
pub async fn run_interactive(
    context: &Context,
    id: &TaskId,
    select_program: impl Fn(&TaskView) -> Result<Option<CommandLine>>,
) -> Result<()> {
    context.client.require_captain()?;
    let initial_task = context.client.get_task(id).await?;
    if let Some(mate) = &initial_task.second_mate {
        return Err(Error::task_delegated(id, mate));
    }
    if initial_task.worktree.is_none() {
        return Err(Error::conflict(format!("{id} has no worktree")));
    }
    let prepare_session = async |task: &TaskView| {
        let request =
            PrepareSession { program: select_program(task)?, has_terminal: terminal::is_interactive() };
        context.client.call_on(id, &request).await
    };
    // Validate the request before holding the task.
    prepare_session(&initial_task).await?;
    let must_hold = !initial_task.held && !initial_task.status.has_ended();
    let task = if must_hold { context.client.call_on(id, &HoldTask {}).await? } else { initial_task };
    // Two processes must never share a conversation, or the worktree.
    let task = wait_while(context, task, |task| task.busy).await?;
    if let Some(reason) = &task.unreachable_reason {
        return Err(Error::conflict(format!("{id} is held, and its host is unreachable: {reason}")));
    }
    let launch = prepare_session(&task).await?;
    if must_hold && !context.json {
        output::print_line(format!("{id} is held until you exit."));
    }
    let status = match launch {
        ShellLaunch::Local(session) => match serde_json::from_value::<InteractiveSession>(session) {
            Ok(session) => terminal::ignore_interrupts_during(session.run()).await,
            Err(error) => Err(error.into()),
        },
        ShellLaunch::Remote(line) => {
            let (program, args) = line.argv();
            terminal::ignore_interrupts_during(
                ProcessContext::inheriting_environment(".")
                    .build_foreground_command(program)
                    .args(args)
                    .status(),
            )
            .await
        }
    };
    if must_hold {
        let task = context.client.call_on(id, &HandBackTask {}).await?;
        context.print_status(&wait_while(context, task, |task| task.busy && task.decision.is_some()).await?);
    }
    status.map(drop).map_err(Error::invalid)
}
