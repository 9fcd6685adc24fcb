//! Streams the mate's reply to the terminal.

use std::time::Duration;

use console::style;
use qd_api::mate::{GetMate, GetMateTranscript, InterruptMate, MateView};
use qd_api::{Client, Operation};
use qd_core::event::Event;
use qd_core::mate::MateEvent;
use qd_core::run::result::TurnStatus;
use qd_runtime::{Error, Result};
use qd_state::EventFilter;
use qd_system::clock;
use qd_workers::transcript::{EntryKind, TranscriptEntry};

use crate::client::DaemonClient;
use crate::event_log::for_each_event;
use crate::output;

const POLL_INTERVAL: Duration = Duration::from_millis(40);

/// Calls `operation`, and returns the reply once the mate has finished, paused or failed.
/// Ctrl-C interrupts the mate.
pub(super) async fn call_and_stream_reply(
    client: &DaemonClient,
    operation: &impl Operation<Target = (), Response = MateView>,
    should_print: bool,
) -> Result<(Option<String>, MateView)> {
    let mut offset = client.call(&GetMateTranscript { from: -1 }).await?.next_offset;
    let mut cursor = client.call(&GetMate).await?.seq;
    let mut mate = client.call(operation).await?;
    let mut printer = ReplyPrinter::default();
    let mut interruption = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    loop {
        let is_paused = mate.pause.as_ref().is_some_and(|pause| pause.until > clock::now());
        let is_finished =
            mate.run.is_none() && (!mate.has_pending_reply || mate.failure.is_some() || is_paused);
        let page = client.call(&GetMateTranscript { from: offset.cast_signed() }).await?;
        offset = page.next_offset;
        if should_print {
            for entry in &page.entries {
                printer.print_entry(entry);
            }
        }
        if is_finished && page.entries.is_empty() {
            break;
        }
        if tokio::time::timeout(POLL_INTERVAL, interruption.recv()).await.is_ok() {
            mate = client.call(&InterruptMate {}).await?;
            output::print_line(style("\nInterrupted.").dim());
            return Ok((None, mate));
        }
        mate = client.call(&GetMate).await?;
    }
    let mut reply = None;
    for_each_event(&client.home, EventFilter::Chat, &mut cursor, |record| match &record.event {
        Event::Mate(MateEvent::Replied(turn)) if turn.status == TurnStatus::Completed => {
            reply = Some(turn.last_message.clone());
        }
        _ => {}
    })?;
    // A plain harness produces no messages, only output.
    if let Some(reply) = &reply
        && should_print
        && !printer.has_printed_message
    {
        output::print_line(output::escape(reply));
    }
    if let Some(failure) = &mate.failure {
        let error = Error::conflict(format!("the mate cannot reply: {failure}"));
        return Err(error.hint("your message is kept; fix the cause, then send any message to retry"));
    }
    if let Some(pause) = &mate.pause
        && mate.has_pending_reply
        && should_print
    {
        let until = output::format_time(pause.until, &clock::local_time_zone());
        output::print_line(format!(
            "The mate is paused: {}. It has your message, and replies by {until}.",
            output::escape(&pause.reason)
        ));
    }
    Ok((reply, mate))
}

#[derive(Default)]
struct ReplyPrinter {
    has_printed_message: bool,
    /// Whether the current message has been printed incrementally.
    is_in_message: bool,
}

impl ReplyPrinter {
    fn print_entry(&mut self, entry: &TranscriptEntry) {
        let text = output::escape(&entry.text);
        match entry.kind {
            EntryKind::Delta => output::print_text(text),
            EntryKind::Message => output::print_line(if self.is_in_message { "" } else { &text }),
            EntryKind::Call => output::print_line(
                style(format!(
                    "· {}",
                    output::truncate_line(text.trim_start_matches("mcp__quarterdeck__"), 100)
                ))
                .dim(),
            ),
            EntryKind::Prompt | EntryKind::Output | EntryKind::Note => return,
        }
        self.has_printed_message |= entry.kind != EntryKind::Call;
        self.is_in_message = entry.kind == EntryKind::Delta;
    }
}
