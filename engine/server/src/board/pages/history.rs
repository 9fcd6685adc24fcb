//! A task's history: its workflow with the visited path, and the task's state at any event.

use maud::{Markup, html};
use qd_api::diagram::Diagram;
use qd_api::tasks::NewFork;
use qd_api::{Operation, describe};
use qd_core::event::{Event, EventEnvelope, Transition};
use qd_core::names::TaskId;
use qd_runtime::store::history;
use qd_runtime::{Engine, Error, Home, Result};
use qd_state::{EventFilter, Reader};

use crate::board::components;
use crate::board::components::render_text;
use crate::board::route::{Route, Tab};

/// Maximum number of events loaded.
const MAX_EVENTS: usize = 5000;
/// Number of events listed before and after the selected event.
const CONTEXT_EVENT_COUNT: usize = 6;

pub(super) async fn render(engine: &Engine, id: &TaskId, step: Option<usize>) -> Result<Markup> {
    let home = engine.home.clone();
    let id = id.clone();
    engine.queries.run(move |log| render_from_log(&home, log, &id, step)).await
}

fn render_from_log(home: &Home, log: &Reader, id: &TaskId, step: Option<usize>) -> Result<Markup> {
    let mut envelopes = log.list_last_events(EventFilter::Task(id), None, MAX_EVENTS)?;
    envelopes.retain(|envelope| !describe::is_internal(&envelope.event));
    let last_index = envelopes.len().checked_sub(1).ok_or_else(|| Error::task_not_found(id))?;
    let step = step.unwrap_or(last_index).min(last_index);
    let seq = envelopes[step].seq;
    let task = history::replay_task(log, id, Some(seq))?;
    let view = home.build_task_view(&task, log)?;
    let workflow = log.get_task_workflow(&task)?;
    let get_entered_state = |envelope: &EventEnvelope| match &envelope.event {
        Event::Transition(Transition::Entered { state, cause, .. }) => {
            Some((cause.name().cloned(), state.clone()))
        }
        _ => None,
    };
    let visited_path: Vec<_> = envelopes[..=step].iter().filter_map(get_entered_state).collect();
    let link = |step| Route::Task(id.clone(), Tab::History { step });
    let first_index =
        step.saturating_sub(CONTEXT_EVENT_COUNT).min(last_index.saturating_sub(2 * CONTEXT_EVENT_COUNT));
    Ok(html! {
        .replay {
            .panel.padded {
                label { "Event " (step + 1) " of " (last_index + 1)
                    input id={"slider-" (id)} type="range" min="0" max=(last_index) value=(step) aria-label="Replay"
                        aria-valuetext=(envelopes[step].event.type_name()) data-go={(link(None)) "?step="};
                }
                .snapshot {
                    div { (components::render_status(&view)) p { "In " code { (view.state) } @if let Some(commit) = &view.commit {
                        ", at " a href=(Route::Task(id.clone(), Tab::Diff { at: Some(seq), file: None })) { code { (commit.short()) } }
                    } } }
                    form data-post=(NewFork::format_path(&view.id)) data-then="#/tasks/{id}" {
                        input type="hidden" name="at" value=(seq) data-json;
                        button { "Fork from here" }
                    }
                }
                ol.events {
                    @for (index, envelope) in envelopes.iter().enumerate().skip(first_index).take(2 * CONTEXT_EVENT_COUNT + 1) {
                        li.later[index > step] { a href=(link(Some(index))) aria-current=[(index == step).then_some("step")] {
                            (components::render_time(envelope.at)) b { (envelope.event.type_name()) } span { (render_text(&describe::describe_event(envelope), 200)) }
                        } }
                    }
                }
            }
            .panel.padded.graph tabindex="0" role="region" aria-label="The workflow" { (Diagram::from_workflow(&workflow).to_svg(&visited_path)) }
        }
    })
}
