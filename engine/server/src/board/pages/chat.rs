//! The chat with the mate.

use maud::{Markup, html};
use qd_api::mate::{
    ClearConversation, CompactConversation, DismissSuggestion, InterruptMate, MateView, ResumeMate,
    SendMessage, SendSuggestion, UploadFile,
};
use qd_api::{Operation, describe};
use qd_core::event::{Event, EventEnvelope};
use qd_core::mate::{MateEvent, Pending};
use qd_runtime::{Engine, Result};
use qd_workers::transcript::EntryKind;

use crate::board::components;
use crate::board::components::render_text;
use crate::board::markdown::render_markdown;

/// Maximum number of chat events shown.
const MAX_EVENTS: usize = 150;
const MAX_STREAM_BYTES: i64 = 256 << 10;

pub(super) async fn render(engine: &Engine, mate: &MateView) -> Result<Markup> {
    let envelopes = engine.mate.list_chat_events(None, MAX_EVENTS).await?;
    Ok(html! {
        aside.chat #chat aria-label="The mate" {
            header {
                h2 { "The mate" }
                @if let Some(worker) = &mate.worker { span.dim { (worker) } }
                @if !envelopes.is_empty() { (components::render_action_button(CompactConversation::PATH, "Compact")) (components::render_action_button(ClearConversation::PATH, "New conversation")) }
            }
            .scroller tabindex="0" {
                .messages role="log" {
                    @if envelopes.is_empty() {
                        (components::render_empty_state("No messages yet", &html! { "Describe what you want. The mate turns it into tasks and reports their results." }))
                    }
                    @for envelope in &envelopes { (render_message(envelope)) }
                    (render_mate_status(engine, mate)?)
                }
            }
            .suggestions #suggestions {
                @for Pending { id, item } in &mate.suggestions {
                    form.chip id={"suggestion-" (id)} data-post=(SendSuggestion::PATH) {
                        input type="hidden" name="id" value=(id) data-json;
                        button title=(item.prompt) { b { (render_text(&item.label, 40)) } " " span.dim { (render_text(&item.prompt, 8192)) } }
                        button data-post=(DismissSuggestion::PATH) aria-label={"Dismiss: " (item.label)} { "×" }
                    }
                }
            }
            form.composer #composer data-post=(SendMessage::PATH) {
                textarea #message name="text" rows="2" required placeholder="Message the mate" aria-label="Message the mate" aria-keyshortcuts="/" data-enter {}
                .row { input type="file" name="files" data-upload=(UploadFile::PATH) multiple aria-label="Attach files"; button.primary { "Send" } }
            }
        }
    })
}

fn render_message(envelope: &EventEnvelope) -> Markup {
    let Event::Mate(event) = &envelope.event else { return html! {} };
    let id = format!("message-{}", envelope.seq);
    html! {
        @match event {
            MateEvent::MessageSent { text, files } => .message.own id=(id) {
                (render_markdown(text))
                @for name in files.iter().filter_map(|file| file.file_name()) { code { (name.display()) } " " }
            },
            MateEvent::Replied(turn) if !turn.last_message.is_empty() => .message id=(id) { (components::render_time(envelope.at)) (render_markdown(&turn.last_message)) },
            MateEvent::ProposalResolved { .. } => p.aside id=(id) { (render_text(&describe::describe_event(envelope), 300)) },
            MateEvent::ChatCleared {} => p.aside id=(id) { "A new conversation" },
            MateEvent::CompactionRequested {} => p.aside id=(id) { "Compacting" },
            _ => {}
        }
    }
}

/// Renders the mate's reply in progress, or the reason why the mate has failed or is paused.
fn render_mate_status(engine: &Engine, mate: &MateView) -> Result<Markup> {
    let entries = if mate.run.is_some() {
        engine.mate.get_mate_transcript(-MAX_STREAM_BYTES)?.entries
    } else {
        Vec::new()
    };
    let mut completed_text = String::new();
    let mut partial_text = String::new();
    let current_entries = || entries.iter().filter(|entry| Some(entry.run) == mate.run);
    let has_tools = current_entries().any(|entry| entry.kind == EntryKind::Call);
    for entry in current_entries() {
        match entry.kind {
            // A plain harness writes its reply to stdout.
            EntryKind::Output if !has_tools => partial_text += &entry.text,
            EntryKind::Delta => partial_text += &entry.text,
            EntryKind::Message => {
                completed_text += &entry.text;
                completed_text += "\n\n";
                partial_text.clear();
            }
            EntryKind::Prompt | EntryKind::Call | EntryKind::Output | EntryKind::Note => {}
        }
    }
    Ok(html! {
        @if mate.run.is_some() {
            .message #partial-reply aria-busy="true" {
                (render_markdown(&(completed_text + &partial_text)))
                .row { p.status.live { span { "responding" } } (components::render_action_button(InterruptMate::PATH, "Stop")) }
            }
        } @else if let Some(reason) = mate.failure.as_ref().or(mate.pause.as_ref().map(|pause| &pause.reason)) {
            .notice.pause {
                p { (render_text(reason, 2000)) @if let Some(pause) = &mate.pause { " · " (components::render_countdown(pause.until)) } }
                (components::render_action_button(ResumeMate::PATH, "Try now"))
            }
        }
    })
}
