//! `qd ls`.

use clap::Args;
use qd_api::Client;
use qd_api::view::TaskView;
use qd_core::names::ProjectName;
use qd_core::task::Status;
use qd_runtime::Result;
use qd_state::TaskFilter;
use qd_system::clock;

use crate::commands::Context;
use crate::commands::args::parse_name;
use crate::output;

#[derive(Args)]
pub struct Ls {
    /// List every task, archived ones too [default: live ones and the last 20 others; with --json or a filter, all but archived ones]
    #[arg(long, short)]
    all: bool,
    /// Only tasks with this status
    #[arg(long, value_delimiter = ',', value_parser = parse_name::<Status>)]
    status: Vec<Status>,
    /// Only this project's tasks
    #[arg(long, short)]
    project: Option<ProjectName>,
}

impl Ls {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.warn_if_config_invalid();
        let selection = if self.all {
            TaskFilter::All
        } else if context.json || !self.status.is_empty() || self.project.is_some() {
            TaskFilter::Unarchived
        } else {
            TaskFilter::Recent
        };
        let matches_filter = |task: &TaskView| {
            (self.status.is_empty() || self.status.contains(&task.status))
                && (self.project.is_none() || self.project == task.project)
        };
        let mut list = output::ListPrinter::new(context.json);
        let mut rows = Vec::new();
        let add_task = |task: TaskView| {
            if matches_filter(&task) {
                // Column widths are not known until every row has been read.
                list.push(&task, || {
                    rows.push(output::task::format_row(&task, clock::now()));
                    String::new()
                });
            }
        };
        context.client.for_each_task(selection, add_task).await?;
        list.finish("No tasks. Add one with `qd run \"…\"` in a repository.");
        if !rows.is_empty() {
            output::print_text(output::format_table(output::task::COLUMN_HEADINGS, &rows));
        }
        Ok(())
    }
}
