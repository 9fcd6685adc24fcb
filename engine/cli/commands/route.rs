//! `qd route`.

use clap::Args;
use qd_api::Client;
use qd_api::quota::{ExplainRoute, RouteExplanation};
use qd_api::tasks::NewTask;
use qd_core::names::{ProjectName, Slot};
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::args::{current_directory, parse_slot};
use crate::{output, terminal};

#[derive(Args)]
pub struct Route {
    /// A brief, or `-` to read one from stdin. Matching it against the rules is one call to a small model
    #[arg(value_name = "TEXT", required_unless_present = "class")]
    brief: Option<String>,
    /// The rule, by its class or number
    #[arg(long)]
    class: Option<String>,
    /// The Claude account, by claude-swap's number
    #[arg(long, value_parser = parse_slot)]
    slot: Option<Slot>,
    /// The project [default: that of the current directory, or the only one]
    #[arg(long, short)]
    project: Option<ProjectName>,
}

impl Route {
    pub async fn run(self, context: &Context) -> Result<()> {
        let brief = self.brief.map(terminal::read_text_argument).transpose()?.unwrap_or_default();
        let new_task = NewTask {
            brief,
            class: self.class,
            slot: self.slot,
            project: self.project,
            directory: current_directory(),
            ..NewTask::default()
        };
        context.print(&context.client.call(&ExplainRoute(new_task)).await?, |route: &RouteExplanation| {
            let rows: Vec<_> = (route.candidates.iter())
                .map(|candidate| {
                    [
                        if candidate.is_selected { "→" } else { "" }.into(),
                        candidate.worker.to_string(),
                        output::truncate_line(&candidate.availability, 200),
                    ]
                })
                .collect();
            let rule = route.rule.as_ref().map_or("No rule".into(), |rule| format!("The rule `{rule}`"));
            format!(
                "{rule}: {}\n{}",
                output::truncate_line(&route.reason, 300),
                output::format_table(["", "CANDIDATE", "AVAILABILITY"], &rows)
            )
        });
        Ok(())
    }
}
