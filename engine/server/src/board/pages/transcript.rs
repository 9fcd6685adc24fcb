//! Renders a bounded byte range of a transcript, so that the cost is independent of its size.

use maud::{Markup, html};
use qd_api::Operation;
use qd_api::tasks::SteerTask;
use qd_core::task::Task;
use qd_core::text::{escape_control_chars, first_line};
use qd_runtime::{Engine, Result};
use qd_workers::transcript::{self, EntryKind, TranscriptEntry};

use crate::board::components;
use crate::board::components::render_text;
use crate::board::markdown::render_markdown;
use crate::board::route::{Route, Tab};

const WINDOW_BYTES: u64 = 64 << 10;
/// Maximum size of the live window before its start offset advances.
const MAX_LIVE_WINDOW_BYTES: u64 = 4 * WINDOW_BYTES;
const MAX_WINDOW_BYTES: u64 = 64 * WINDOW_BYTES;

/// Renders the window that ends at `before`, or the live window. `live_offset` is the start of the live
/// window, which stays fixed so that the visible text does not move.
pub(super) fn render(
    engine: &Engine,
    task: &Task,
    before: Option<u64>,
    live_offset: &mut Option<u64>,
) -> Result<Markup> {
    let path = engine.home.run_directory(task).transcript_path();
    let length = path.metadata().map_or(0, |metadata| metadata.len());
    let end = before.unwrap_or(length).min(length);
    let mut from = live_offset
        .filter(|from| end.saturating_sub(*from) <= MAX_LIVE_WINDOW_BYTES)
        .unwrap_or(end.saturating_sub(WINDOW_BYTES));
    let entries = loop {
        let width = end.saturating_sub(from);
        match transcript::read_span(&path, from.cast_signed(), width + 1)?.entries {
            // The window is inside one long entry, so extend it backwards.
            entries if entries.is_empty() && from > 0 && width < MAX_WINDOW_BYTES => {
                from = from.saturating_sub(width.max(WINDOW_BYTES));
            }
            entries => break entries,
        }
    };
    *live_offset = Some(from);
    let link = |before| Route::Task(task.id.clone(), Tab::Transcript { before });
    let content = html! {
        @if from > 0 { a.more href=(link(Some(from))) { "Earlier" } }
        @for group in entries.chunk_by(is_same_group) { (render_entry_group(group)) }
        @if length == 0 { (components::render_empty_state("Nothing yet", &html! { "What the worker says and does shows here." })) }
        @if before.is_some() { a.more href=(link(Some(end + WINDOW_BYTES).filter(|next| *next < length))) { "Later" } }
        @for steer in task.crew.steers() { .message.own { (render_markdown(&steer.text.body)) small { "Not delivered yet" } } }
    };
    Ok(html! {
        .panel {
            (render_window(task, before, from, &content))
            @if task.spec.destination.is_some() { (render_steer_form(task)) }
        }
    })
}

/// Renders the tail of a transcript that is in a second mate's home.
pub(super) async fn render_remote(engine: &Engine, task: &Task) -> Markup {
    let content = match engine.tasks.get_transcript(&task.id, -WINDOW_BYTES.cast_signed()).await {
        Ok(page) => {
            html! { @for group in page.entries.chunk_by(is_same_group) { (render_entry_group(group)) } }
        }
        Err(error) => html! { p.aside { (render_text(&error.message, 1000)) } },
    };
    html! { .panel { (render_window(task, None, 0, &content)) (render_steer_form(task)) } }
}

/// Renders the scroll container. It lays out its children from the bottom, so it must have only one.
fn render_window(task: &Task, before: Option<u64>, from: u64, content: &Markup) -> Markup {
    html! {
        .scroller.transcript id={"transcript-" (task.id) "-" (before.unwrap_or(0))} tabindex="0" aria-label="Transcript" role="region" {
            div id={"entries-" (task.id) "-" (from)} { (content) }
        }
    }
}

fn render_steer_form(task: &Task) -> Markup {
    html! {
        @if task.terminal_status().is_none() {
            form.composer.inline id={"steering-" (task.id)} data-post=(SteerTask::format_path(&task.id)) {
                textarea id={"steer-" (task.id)} name="text" rows="1" required placeholder="Steer the worker" aria-label="Steer the worker" aria-keyshortcuts="/" data-enter {}
                button.primary { "Steer" }
            }
        }
    }
}

fn is_same_group(last: &TranscriptEntry, next: &TranscriptEntry) -> bool {
    last.run == next.run
        && next.kind == EntryKind::Output
        && [EntryKind::Call, EntryKind::Output].contains(&last.kind)
}

/// Renders a transcript entry and the output that follows it.
fn render_entry_group(group: &[TranscriptEntry]) -> Markup {
    let join_text = |entries: &[TranscriptEntry]| {
        escape_control_chars(&entries.iter().map(|entry| entry.text.as_str()).collect::<String>())
    };
    let first = &group[0];
    html! {
        @match first.kind {
            EntryKind::Prompt => details.collapsible.prompt {
                summary { b { "Prompt" } " " (components::render_time(first.at)) " " (render_text(first_line(&first.text), 200)) }
                pre { (join_text(group)) }
            },
            EntryKind::Call => details.collapsible {
                summary { code { (escape_control_chars(first_line(&first.text))) } }
                pre { (escape_control_chars(first.text.trim_end())) "\n" span.dim { (join_text(&group[1..])) } }
            },
            EntryKind::Message => .message { (render_markdown(&first.text)) },
            EntryKind::Output => pre.output { (join_text(group)) },
            EntryKind::Note => p.aside { (render_text(&first.text, 2000)) },
            EntryKind::Delta => {}
        }
    }
}
