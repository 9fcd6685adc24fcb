//! `qd replay`.

use std::fmt::Write;

use clap::Args;
use console::style;
use qd_core::event::{Event, EventEnvelope, Transition};
use qd_core::machine::{Divergence, ReplayComparison};
use qd_core::names::{Seq, StateName, TaskId};
use qd_core::principal::Principal;
use qd_core::text::format_list;
use qd_runtime::store::history;
use qd_runtime::{Error, Result};
use qd_state::{EventFilter, Reader};
use qd_system::clock;
use serde::Serialize;

use crate::commands::Context;
use crate::event_log::for_each_event;
use crate::log_position::LogPosition;
use crate::output;

#[derive(Args)]
pub struct Replay {
    /// The task's id [default: every task]
    id: Option<TaskId>,
    /// Stop after this event, or at this time, such as 09:00, 2030-01-31T09:00:00Z or "2h ago"
    #[arg(long, value_name = "SEQ|TIME")]
    to: Option<LogPosition>,
    /// Run the task's recorded inputs through this workflow, and show the first difference
    #[arg(long, short, value_name = "FILE|NAME", requires = "id")]
    workflow: Option<String>,
}

#[derive(Serialize)]
struct Comparison {
    difference: Option<Divergence>,
    /// The visited states whose steps were edited. The results of the edited steps are unknown.
    changed_steps: Vec<StateName>,
}

impl Replay {
    pub fn run(self, context: &Context) -> Result<()> {
        let Some(log) = history::open_log(context.home())? else {
            if let Some(id) = &self.id {
                return Err(Error::task_not_found(id));
            }
            output::ListPrinter::new(context.json).finish("There were no tasks then.");
            return Ok(());
        };
        let to = self.to.map(|to| to.resolve_seq(&log)).transpose()?;
        let Some(id) = &self.id else { return show_all_tasks(context, &log, to) };
        let task = history::replay_task(&log, id, to)?;
        let recorded = log.get_task_workflow(&task)?;
        let Some(edited) = &self.workflow else {
            let view = context.home().build_task_view(&task, &log)?;
            context.print(&view, |view| {
                format!(
                    "{}\n{}",
                    format_heading(view.seq, view.updated_at),
                    output::task::format_details(view, view.updated_at)
                )
            });
            return Ok(());
        };
        let edited = crate::commands::workflow::load_workflow(context, edited)?.workflow;
        let mut comparison = ReplayComparison::new(&edited);
        let mut outcome = Ok(None);
        let mut changed_steps = Vec::new();
        for_each_event(context.home(), EventFilter::Task(id), &mut Seq(0), |record| {
            if outcome == Ok(None) && record.seq <= task.updated.seq {
                outcome = comparison.replay_event(record);
                if let (Ok(None), Event::Transition(Transition::Entered { state, .. })) =
                    (&outcome, &record.event)
                    && recorded.states.get(state).map(|state| &state.step)
                        != edited.states.get(state).map(|state| &state.step)
                    && !changed_steps.contains(state)
                {
                    changed_steps.push(state.clone());
                }
            }
        })?;
        let difference = outcome.map_err(|error| Error::invalid(error).hint("give the input a default"))?;
        context.print(
            &Comparison { difference: difference.or_else(|| comparison.finish()), changed_steps },
            Comparison::to_text,
        );
        Ok(())
    }
}

impl Comparison {
    fn to_text(&self) -> String {
        let format_event = |event: &Option<Event>| match event.clone() {
            None => "waits".to_owned(),
            Some(event) => {
                let record = EventEnvelope {
                    seq: Seq(0),
                    at: clock::now(),
                    task: None,
                    actor: Principal::Engine,
                    event,
                };
                format!(
                    "{} {}",
                    record.event.type_name(),
                    output::truncate_line(&qd_api::describe::describe_event(&record), 200)
                )
            }
        };
        let mut text = match &self.difference {
            None => "No difference: the task would have taken the same transitions.\n".to_owned(),
            Some(Divergence { seq, state, recorded, edited }) => format!(
                "The first difference is at event {seq}, in `{state}`:\n  recorded  {}\n  edited    {}\n",
                style(format_event(recorded)).red(),
                style(format_event(edited)).green()
            ),
        };
        if !self.changed_steps.is_empty() {
            let _ = write!(
                text,
                "The step of {} has changed. Its recorded results were used.",
                format_list(&self.changed_steps)
            );
        }
        text
    }
}

fn format_heading(seq: Seq, at: jiff::Timestamp) -> impl std::fmt::Display {
    style(format!("After event {seq}, at {}", output::format_time(at, &clock::local_time_zone()))).dim()
}

/// Prints the tasks as `qd ls` would have after event `to`.
fn show_all_tasks(context: &Context, log: &Reader, to: Option<Seq>) -> Result<()> {
    const MAX_ENDED_TASKS: usize = 20;
    history::validate_seq(log, to)?;
    let seq = to.map_or_else(|| log.get_head(), Ok)?;
    let at = log
        .list_events(EventFilter::All, Seq(seq.0.saturating_sub(1)), 1)?
        .items
        .first()
        .map_or_else(clock::now, |record| record.at);
    let mut list = output::ListPrinter::new(context.json);
    let mut live = Vec::new();
    let mut ended = std::collections::VecDeque::new();
    let bar = output::create_progress_bar("Replaying", seq.0);
    log.for_each_task_at(seq, |task| {
        bar.set_position(task.created.seq.0);
        if !task.archived {
            let view = context.home().build_task_view(&task, log)?;
            list.push(&view, || {
                let row = (task.created.seq, output::task::format_row(&view, at));
                if task.is_live() {
                    live.push(row);
                } else {
                    ended.push_back(row);
                }
                ended.drain(..ended.len().saturating_sub(MAX_ENDED_TASKS));
                String::new()
            });
        }
        Ok(())
    })?;
    drop(bar);
    list.finish("There were no tasks then.");
    live.extend(ended);
    live.sort();
    if !live.is_empty() {
        let rows: Vec<_> = live.into_iter().map(|(_, row)| row).collect();
        output::print_text(format!(
            "{}\n{}",
            format_heading(seq, at),
            output::format_table(output::task::COLUMN_HEADINGS, &rows)
        ));
    }
    Ok(())
}
