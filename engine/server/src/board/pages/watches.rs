//! The watches and their most recent notes.

use maud::{Markup, html};
use qd_api::Operation;
use qd_api::summary::NoteView;
use qd_api::watches::{DisableWatch, EnableWatch, RunWatch, WatchView};
use qd_core::names::WatchName;
use qd_runtime::{Engine, Result};
use qd_state::EventFilter;

use super::{FILE_REFRESH_INTERVAL, Page};
use crate::board::components;
use crate::board::components::render_text;
use crate::board::route::Route;

const MAX_NOTES: usize = 30;

pub(super) async fn render(engine: &Engine) -> Result<Page> {
    let watches = engine.watches.list_watches().await?;
    let envelopes =
        engine.queries.run(|log| Ok(log.list_last_events(EventFilter::Notes, None, MAX_NOTES)?)).await?;
    let main = html! {
        .sheet #watches {
            h1 { "Watches" }
            .panel { @for watch in &watches { (render_watch(watch)) } }
            h2 { "Notes" }
            @if envelopes.is_empty() {
                (components::render_empty_state("No notes", &html! { "A watch is a script in " code { "watches/" } " that runs on a schedule. What it prints shows here." }))
            } @else {
                .panel { @for (envelope, note) in envelopes.iter().rev().filter_map(|envelope| Some((envelope, NoteView::from_envelope(envelope)?))) {
                    .note id={"note-" (envelope.seq)} { b { (note.source) } " " span.dim { (components::render_age(envelope.at)) } blockquote { (render_text(&note.text, 2000)) } }
                } }
            }
        }
    };
    Ok(Page { refresh_interval: FILE_REFRESH_INTERVAL, ..Page::new("Watches", main) })
}

fn render_watch(watch: &WatchView) -> Markup {
    let name = &watch.name;
    // A file whose name is not a valid watch name is listed, but no operation applies to it.
    let target = name.parse::<WatchName>().ok();
    let format_toggle_path = if watch.enabled { DisableWatch::format_path } else { EnableWatch::format_path };
    let (css_class, result) =
        match (watch.validation_error.as_ref().or(watch.failure.as_ref()), watch.last_run) {
            _ if watch.running => ("live", "running"),
            (Some(reason), _) => ("bad", reason.as_str()),
            (None, Some(_)) => ("good", "succeeded"),
            (None, None) => ("idle", "has not run"),
        };
    html! {
        .watch id={"watch-" (name)} {
            form data-post=[target.as_ref().map(format_toggle_path)] {
                button.switch role="switch" aria-checked=(watch.enabled) aria-label=(name) disabled[watch.validation_error.is_some()] {}
            }
            div {
                h3 { a href=(Route::file(format!("watches/{name}"))) { (name) } }
                ul.metadata {
                    @if let Some(schedule) = &watch.schedule { li { code { (schedule) } } }
                    @if let Some(at) = watch.next_run { li { "next " (components::render_countdown(at)) } }
                    @if watch.builtin { li { "built in" } }
                }
            }
            p.status.(css_class) { span { (render_text(result, 300)) @if let Some(at) = watch.last_run { " · " (components::render_age(at)) } } }
            @if let (Some(target), None) = (&target, &watch.validation_error) { (components::render_action_button(&RunWatch::format_path(target), "Run now")) }
        }
    }
}
