//! `qd fork`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::NewFork;
use qd_core::names::{InputName, Key, TaskId, WorkflowName};
use qd_runtime::store::history;
use qd_runtime::{Error, Result};

use crate::commands::Context;
use crate::commands::args::{WorkerArgs, parse_input};
use crate::log_position::LogPosition;
use crate::terminal;

#[derive(Args)]
pub struct Fork {
    /// The task to start from
    #[arg(value_name = "ID")]
    original: TaskId,
    /// The last event to inherit, or a time [default: now]
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPosition>,
    /// The new task's id [default: derived from the title]
    #[arg(long)]
    id: Option<TaskId>,
    /// Another workflow, or the current version of the same one [default: the definition that the task had]
    #[arg(long, short)]
    workflow: Option<WorkflowName>,
    /// Change one of the inputs
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = parse_input)]
    inputs: Vec<(InputName, String)>,
    #[command(flatten)]
    worker: WorkerArgs,
    /// A message for the worker, or `-` to read it from stdin
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Idempotency key: do nothing if a task was already added with it
    #[arg(long)]
    key: Option<Key>,
}

impl Fork {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { original, at, id, workflow, inputs, worker, note, key } = self;
        let WorkerArgs { harness, model, effort } = worker;
        // Call the daemon first, because it may need to migrate the log.
        context.client.get_task(&original).await?;
        let log = history::open_log(context.home())?.ok_or_else(|| Error::task_not_found(&original))?;
        let at = at.map(|at| at.resolve_seq(&log)).transpose()?;
        let note = note.map(terminal::read_text_argument).transpose()?;
        let inputs = inputs.into_iter().map(|(name, value)| (name, value.into())).collect();
        let new_fork = NewFork { at, id, workflow, inputs, harness, model, effort, note, key };
        let task = context.client.call_on(&original, &new_fork).await?;
        context.print(&task, |task| task.id.to_string());
        Ok(())
    }
}
