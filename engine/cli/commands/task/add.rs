//! `qd add`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::NewTask;
use qd_core::names::{Branch, HostName, InputName, Key, MateName, ProjectName, Slot, TaskId, WorkflowName};
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::args::{WorkerArgs, current_directory, parse_input, parse_slot};
use crate::terminal;

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    task: TaskArgs,
    /// The project [default: that of the current directory, or the only one]
    #[arg(long, short)]
    project: Option<ProjectName>,
    /// Delegate the task to this second mate. Projects, workflows, classes and hosts then refer to its home
    #[arg(long, value_name = "NAME")]
    second_mate: Option<MateName>,
}

/// Arguments shared by `add` and `run`.
#[derive(Args)]
#[command(
    after_help = "Without --harness, the routing rules choose the harness, or else the `default-harness` setting."
)]
pub struct TaskArgs {
    /// What to do, or `-` to read that from stdin. The first line is the title
    #[arg(value_name = "TEXT")]
    brief: String,
    /// The task's id [default: derived from the title]
    #[arg(long)]
    id: Option<TaskId>,
    /// The workflow [default: the project's `delivery`]
    #[arg(long, short)]
    workflow: Option<WorkflowName>,
    /// One of the workflow's inputs
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = parse_input)]
    inputs: Vec<(InputName, String)>,
    /// Start once this task is done. Can be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<TaskId>,
    /// The routing rule, by its class or number [default: a small model chooses, if you have rules]
    #[arg(long)]
    class: Option<String>,
    /// The Claude account, by claude-swap's number [default: the one with the most remaining quota]
    #[arg(long, value_parser = parse_slot)]
    slot: Option<Slot>,
    #[command(flatten)]
    worker: WorkerArgs,
    /// The host to run on, a host label, or `local` [default: the project's, or the rule's]
    #[arg(long)]
    host: Option<HostName>,
    /// The task's branch [default: the project's `branch`, or qd/ID]
    #[arg(long)]
    branch: Option<Branch>,
    /// Continue the work on a branch, or on a pull request given by its URL or number
    #[arg(long, value_name = "BRANCH|PR")]
    from: Option<String>,
    /// Idempotency key: do nothing if a task was already added with it
    #[arg(long)]
    key: Option<Key>,
}

impl TaskArgs {
    pub fn into_new_task(self) -> Result<NewTask> {
        Ok(NewTask {
            brief: terminal::read_text_argument(self.brief)?,
            id: self.id,
            workflow: self.workflow,
            directory: current_directory(),
            class: self.class,
            slot: self.slot,
            inputs: self.inputs.into_iter().map(|(name, value)| (name, value.into())).collect(),
            after: self.after,
            harness: self.worker.harness,
            model: self.worker.model,
            effort: self.worker.effort,
            host: self.host,
            branch: self.branch,
            from: self.from,
            key: self.key,
            ..NewTask::default()
        })
    }
}

impl Add {
    pub async fn run(self, context: &Context) -> Result<()> {
        let new_task =
            NewTask { project: self.project, second_mate: self.second_mate, ..self.task.into_new_task()? };
        let task = context.client.call(&new_task).await?;
        context.print(&task, |task| task.id.to_string());
        Ok(())
    }
}
