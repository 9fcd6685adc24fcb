//! `qd usage`.

use clap::Args;
use qd_api::Client;
use qd_api::view::TaskView;
use qd_core::names::TaskId;
use qd_core::run::result::Usage as TokenUsage;
use qd_core::task::WorkerUsage;
use qd_core::text::format_duration_short;
use qd_runtime::Result;
use qd_state::TaskFilter;
use serde::Serialize;

use crate::commands::Context;
use crate::output;

#[derive(Args)]
pub struct Usage {
    /// The task's id [default: every task that is not archived]
    id: Option<TaskId>,
}

/// The usage of each of a task's workers.
#[derive(Serialize)]
struct TaskUsage {
    task: TaskId,
    usage: Vec<WorkerUsage>,
}

impl Usage {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut tasks = Vec::new();
        let mut collect_usage = |task: TaskView| tasks.push(TaskUsage { task: task.id, usage: task.usage });
        match &self.id {
            Some(id) => collect_usage(context.client.get_task(id).await?),
            None => context.client.for_each_task(TaskFilter::Unarchived, collect_usage).await?,
        }
        context.print(&tasks, |tasks| format_usage(tasks));
        Ok(())
    }
}

fn format_usage(tasks: &[TaskUsage]) -> String {
    let mut rows = Vec::new();
    let mut total_turns = 0;
    let mut total_seconds = 0;
    let mut total_tokens = TokenUsage::default();
    for TaskUsage { task, usage } in tasks {
        for entry in usage {
            let seconds = entry.duration.as_secs();
            rows.push(format_row(
                task.as_str(),
                &entry.worker.to_string(),
                entry.turn_count,
                seconds,
                entry.usage,
            ));
            total_turns += entry.turn_count;
            total_seconds += seconds;
            total_tokens = total_tokens + entry.usage;
        }
    }
    rows.push(format_row("total", "", total_turns, total_seconds, total_tokens));
    output::format_table(["TASK", "WORKER", "TURNS", "TIME", "INPUT", "CACHED", "OUTPUT", "COST"], &rows)
}

fn format_row(task: &str, worker: &str, turn_count: u32, seconds: u64, tokens: TokenUsage) -> [String; 8] {
    [
        task.to_owned(),
        worker.to_owned(),
        turn_count.to_string(),
        format_duration_short(seconds),
        tokens.input_tokens.to_string(),
        tokens.cached_tokens.to_string(),
        tokens.output_tokens.to_string(),
        tokens.format_cost().unwrap_or("-".into()),
    ]
}
