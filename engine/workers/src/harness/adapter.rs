//! The interface to a JSON Lines harness. An [`Adapter`] implements the protocol and performs no I/O.

use std::collections::HashSet;
use std::path::Path;

use qd_core::limits::MAX_OUTPUT_TAIL_BYTES;
use qd_core::names::{Conversation, Seq};
use qd_core::quota::Window;
use qd_core::run::result::{RateLimit, Report, TurnStatus, Usage};
use qd_core::task::Steer;
use qd_core::text::abridge_bytes;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::protocol::run_spec::TurnSpec;
use crate::transcript::EntryKind;

/// The response to a harness that asks a question during a turn.
pub(super) const NON_INTERACTIVE_MESSAGE: &str =
    "Nobody is here to answer. If you have a question, end your turn with it.";

/// The client side of a harness protocol, for one process.
pub(crate) trait Adapter: Send {
    /// Queues the initial messages, and returns the harness's command-line arguments.
    fn start(&mut self, state: &mut TurnState<'_>) -> Vec<String>;

    /// Handles one message from the harness. Unknown messages are ignored.
    fn handle_message(&mut self, state: &mut TurnState<'_>, message: &Value);

    /// Sends `steer` into the turn. Returns `false` if that is not possible, and `steer` stays pending.
    fn send_steer(&mut self, state: &mut TurnState<'_>, steer: &Steer) -> bool;

    /// Asks the harness to end the turn, so that the saved conversation records the interruption.
    fn interrupt(&mut self, state: &mut TurnState<'_>);
}

/// Creates the adapter for one process.
pub(crate) type AdapterFactory = fn() -> Box<dyn Adapter>;

/// What a harness reported about one turn.
pub(crate) struct AdapterResult {
    pub status: TurnStatus,
    pub last_message: String,
    /// The report that the exit status implies, used if the worker sent none.
    pub implied_report: Option<Report>,
    pub usage_report: UsageReport,
}

/// The accumulated state of a turn.
pub(crate) struct TurnState<'a> {
    pub turn: &'a TurnSpec,
    pub worktree: &'a Path,
    pub resumed_conversation: Option<&'a Conversation>,
    pub prompt: String,
    send_buffer: Vec<u8>,
    events: Vec<AdapterEvent>,
    /// The ids of the tool calls that have no result yet.
    pub pending_calls: HashSet<String>,
    pub last_message: String,
    /// Set when the harness has finished the turn.
    pub status: Option<TurnStatus>,
    /// Whether `resumed_conversation` no longer exists.
    pub is_conversation_lost: bool,
    /// Whether the turn was interrupted. Some harnesses report success even then.
    is_interrupted: bool,
    /// The first permission request that was denied.
    denied_request: Option<String>,
    pub usage_report: UsageReport,
}

/// The usage and quota that a harness has reported.
#[derive(Debug, Default)]
pub(crate) struct UsageReport {
    pub usage: Usage,
    pub conversation_cost: Option<u64>,
    pub windows: Vec<Window>,
    /// The exhausted limit, if the harness has reported its reset time.
    pub rate_limit: Option<RateLimit>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum AdapterEvent {
    TranscriptEntry(EntryKind, String),
    ConversationOpened(Conversation),
    SteerDelivered(Seq),
}

impl<'a> TurnState<'a> {
    pub fn new(
        turn: &'a TurnSpec,
        worktree: &'a Path,
        resumed_conversation: Option<&'a Conversation>,
    ) -> Self {
        let prompt =
            turn.append_steers(if resumed_conversation.is_some() { &turn.prompt } else { &turn.full_prompt });
        Self {
            turn,
            worktree,
            resumed_conversation,
            events: vec![AdapterEvent::TranscriptEntry(EntryKind::Prompt, prompt.clone())],
            prompt,
            send_buffer: Vec::new(),
            pending_calls: HashSet::new(),
            last_message: String::new(),
            status: None,
            is_conversation_lost: false,
            is_interrupted: false,
            denied_request: None,
            usage_report: UsageReport::default(),
        }
    }

    pub fn send(&mut self, message: &Value) {
        self.send_buffer.extend(format!("{message}\n").into_bytes());
    }

    pub fn write_transcript(&mut self, kind: EntryKind, text: &str) {
        if kind == EntryKind::Message {
            text.clone_into(&mut self.last_message);
        }
        if !text.is_empty() && (kind != EntryKind::Delta || self.turn.is_streaming) {
            self.events.push(AdapterEvent::TranscriptEntry(kind, text.to_owned()));
        }
    }

    pub fn log_retry(&mut self, cause: impl std::fmt::Display) {
        self.write_transcript(EntryKind::Note, &format!("Retrying after a model API error: {cause}"));
    }

    /// Records the conversation id. It is synced to disk before any later message is sent.
    pub fn record_conversation(&mut self, conversation: &str) {
        match conversation.parse() {
            Ok(conversation) => self.events.push(AdapterEvent::ConversationOpened(conversation)),
            Err(error) => self.finish(TurnStatus::Failed, &format!("{error}")),
        }
    }

    /// Records that the prompt, including its steers, has been added to the conversation.
    pub fn mark_prompt_delivered(&mut self) {
        self.events.extend(self.turn.steers.iter().map(|steer| AdapterEvent::SteerDelivered(steer.id)));
    }

    pub fn mark_steer_delivered(&mut self, steer: &Steer) {
        self.write_transcript(EntryKind::Prompt, &steer.text.body);
        self.events.push(AdapterEvent::SteerDelivered(steer.id));
    }

    /// Returns whether `request` is granted. If not, the turn is interrupted and the captain is asked.
    pub fn check_permission(&mut self, request: &str) -> bool {
        let request = format_permission_request(request);
        let is_granted = self.turn.grants.iter().any(|grant| grant.allows(&request));
        if !is_granted {
            self.denied_request.get_or_insert(request);
        }
        is_granted
    }

    pub fn finish(&mut self, status: TurnStatus, message: &str) {
        if !message.is_empty() {
            message.clone_into(&mut self.last_message);
        }
        self.status = Some(status);
    }

    /// Removes and returns the events that the runner has not yet recorded.
    pub fn take_events(&mut self) -> Vec<AdapterEvent> {
        std::mem::take(&mut self.events)
    }

    /// Moves the queued messages to `input`, the harness's stdin.
    pub fn drain_messages(&mut self, input: &mut Vec<u8>) {
        input.append(&mut self.send_buffer);
    }

    pub fn has_denied_request(&self) -> bool {
        self.denied_request.is_some()
    }

    /// Returns whether the turn has neither finished nor been interrupted.
    pub fn is_active(&self) -> bool {
        self.status.is_none() && !self.is_interrupted
    }

    pub fn mark_interrupted(&mut self) {
        self.is_interrupted = true;
    }

    /// Ends the turn. `exit_status` is the status that the exit of the process alone implies.
    pub fn into_result(self, exit_status: TurnStatus, stderr: String) -> AdapterResult {
        let (status, message) = match (self.status, exit_status, self.denied_request) {
            (_, TurnStatus::Stopped, Some(_)) => (TurnStatus::Stopped, self.last_message),
            (_, _, Some(request)) => (TurnStatus::NeedsPermission, request),
            (_, TurnStatus::Stopped, None)
                if self.is_interrupted && self.status != Some(TurnStatus::RateLimited) =>
            {
                (TurnStatus::Stopped, self.last_message)
            }
            (Some(status), ..)
            | (None, status @ (TurnStatus::Stopped | TurnStatus::TimedOut | TurnStatus::Stalled), _) => {
                (status, self.last_message)
            }
            (None, TurnStatus::Failed, _) => (TurnStatus::Failed, stderr),
            (None, ..) => (TurnStatus::Crashed, stderr),
        };
        AdapterResult {
            status,
            last_message: abridge_bytes(&message, MAX_OUTPUT_TAIL_BYTES),
            implied_report: None,
            usage_report: self.usage_report,
        }
    }
}

/// Bounds the size of `request`. A truncated one ends in its digest, so that a grant covers no other request.
fn format_permission_request(request: &str) -> String {
    if request.len() <= MAX_OUTPUT_TAIL_BYTES {
        return request.to_owned();
    }
    let suffix = format!(" ({} bytes, SHA-256 {})", request.len(), hex::encode(Sha256::digest(request)));
    abridge_bytes(request, MAX_OUTPUT_TAIL_BYTES - suffix.len()) + &suffix
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::claude::Claude;
    use crate::harness::replay::replay_capture;

    #[test]
    fn long_permission_requests_with_one_prefix_stay_distinct() {
        let prefix = "a".repeat(MAX_OUTPUT_TAIL_BYTES);
        let request = format_permission_request(&format!("{prefix}; make"));
        assert_ne!(request, format_permission_request(&format!("{prefix}; kill")));
        assert_eq!(request.len(), MAX_OUTPUT_TAIL_BYTES);
    }

    #[test]
    fn last_message_is_limited_in_bytes() {
        let result =
            json!({ "type": "result", "subtype": "success", "result": "é".repeat(MAX_OUTPUT_TAIL_BYTES) });
        let ended = replay_capture::<Claude>(&result.to_string()).result;
        assert_eq!(ended.last_message, "é".repeat((MAX_OUTPUT_TAIL_BYTES - "…".len()) / 2) + "…");
    }
}
