//! The mate: the agent that the captain chats with. Its conversation and inbox are events in the log.

mod decide;
pub mod dismissals;
pub mod inbox;
pub mod wake;

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::decide::Command;
pub use crate::event::{MateEvent, MateTurn, Proposal, Suggestion, TurnPurpose};
use crate::limits;
use crate::names::{Conversation, RunId, Seq, Slot};
use crate::routing::WorkerProfile;
use crate::run::result::{Pause, TurnResult, TurnStatus, Usage};

/// An item that awaits the captain. `id` is the sequence number of the event that created it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pending<T> {
    pub id: Seq,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mate {
    /// The captain's last message. No turn starts while this is `None`.
    pub last_message_seq: Option<Seq>,
    /// The last inbox event delivered to the conversation. `processed_seq` is the last that a turn has
    /// handled.
    pub delivered_seq: Seq,
    pub processed_seq: Seq,
    pub turn: Option<MateTurn>,
    /// The number of lines of the turn's journal that are in the log.
    pub offset: u32,
    pub is_stopping: bool,
    pub last_run: RunId,
    pub worker: Option<WorkerProfile>,
    pub slot: Option<Slot>,
    pub conversation: Option<Conversation>,
    /// The event that last cleared or compacted the chat. `summary` is the result of that compaction.
    pub start_seq: Seq,
    pub summary: Option<String>,
    pub is_compaction_requested: bool,
    /// The conversation's cost as reported by its harness, in millionths of a dollar.
    pub cost: u64,
    pub usage: Usage,
    pub pause: Option<Pause>,
    /// Whether the captain has overridden the quota check for the next turn.
    pub is_forced: bool,
    /// The number of consecutive turns that did not complete.
    pub consecutive_failures: u32,
    pub failure: Option<String>,
    /// The start times of recent turns that notifications alone triggered.
    notification_turn_times: Vec<Timestamp>,
    pub grants: Vec<String>,
    pub suggestions: Vec<Pending<Suggestion>>,
    pub proposals: Vec<Pending<Proposal>>,
}

impl Mate {
    /// Returns whether a message from the captain has no reply yet.
    pub fn has_pending_reply(&self) -> bool {
        self.last_message_seq.is_some_and(|seq| seq > self.processed_seq)
    }

    /// Returns the earliest time at which a notification may start a turn, if the hourly limit was reached.
    ///
    /// The limit keeps a noisy watch, or a worker's repeated questions, from exhausting the quota.
    pub fn rate_limited_until(&self) -> Option<Timestamp> {
        if self.notification_turn_times.len() < limits::MAX_MATE_TURNS_PER_HOUR {
            return None;
        }
        self.notification_turn_times.first()?.checked_add(Duration::from_hours(1)).ok()
    }

    pub(crate) fn apply(&mut self, event: &MateEvent, seq: Seq, at: Timestamp) {
        match event {
            MateEvent::MessageSent { .. } => {
                if self.last_message_seq.replace(seq).is_none() {
                    self.delivered_seq = Seq(seq.0 - 1);
                    self.processed_seq = Seq(seq.0 - 1);
                }
                self.failure = None;
                self.consecutive_failures = 0;
            }
            MateEvent::TurnStarted(mate_turn) => {
                if self
                    .worker
                    .replace(mate_turn.worker.clone())
                    .is_some_and(|last| last.harness != mate_turn.worker.harness)
                {
                    self.conversation = None;
                    self.cost = 0;
                }
                if mate_turn.purpose == TurnPurpose::Notification {
                    push_bounded(&mut self.notification_turn_times, at, limits::MAX_MATE_TURNS_PER_HOUR);
                }
                self.last_run = mate_turn.run;
                self.slot = mate_turn.slot;
                self.turn = Some(mate_turn.clone());
                self.offset = 0;
                self.is_stopping = false;
                self.is_forced = false;
                self.pause = None;
            }
            MateEvent::MateSpawned { conversation } => {
                self.offset += 1;
                if !self.is_stopping {
                    self.cost = if self.conversation == *conversation { self.cost } else { 0 };
                    self.conversation.clone_from(conversation);
                }
            }
            MateEvent::PromptAcknowledged {} => {
                self.offset += 1;
                if let Some(turn) = &self.turn {
                    self.delivered_seq = self.delivered_seq.max(turn.last_inbox_seq);
                }
            }
            MateEvent::Replied(turn) => self.end_turn(turn, seq),
            MateEvent::MatePaused(pause) => self.pause = Some(pause.clone()),
            MateEvent::MateResumed {} => {
                self.pause = None;
                self.failure = None;
                self.is_forced = true;
            }
            MateEvent::MateInterrupted {} => self.is_stopping = true,
            MateEvent::MateFailed { reason } => {
                self.failure = Some(reason.clone());
                self.turn = None;
                self.is_compaction_requested = false;
            }
            MateEvent::CompactionRequested {} => {
                self.is_compaction_requested = true;
                self.failure = None;
            }
            MateEvent::ChatCleared {} => {
                self.reset_conversation(seq, None);
                // The captain's messages are dropped with the conversation. Unprocessed notifications are
                // kept.
                if self.has_pending_reply() {
                    self.processed_seq = self.delivered_seq;
                }
                self.is_stopping = self.turn.is_some();
                self.delivered_seq = self.processed_seq;
                self.failure = None;
                if let Some(turn) = &mut self.turn {
                    turn.last_inbox_seq = self.processed_seq;
                }
            }
            MateEvent::Suggested(item) => {
                self.suggestions.retain(|pending| pending.item.prompt != item.prompt);
                push_bounded(
                    &mut self.suggestions,
                    Pending { id: seq, item: item.clone() },
                    limits::MAX_PENDING_PROPOSALS,
                );
            }
            MateEvent::SuggestionSent { id } => self.suggestions.retain(|pending| pending.id != *id),
            MateEvent::Proposed(item) => push_bounded(
                &mut self.proposals,
                Pending { id: seq, item: item.clone() },
                limits::MAX_PENDING_PROPOSALS,
            ),
            MateEvent::ProposalResolved { id, proposal, is_accepted, .. } => {
                self.proposals.retain(|pending| pending.id != *id);
                if *is_accepted && let Proposal::Permission { request } = proposal {
                    push_bounded(&mut self.grants, request.clone(), limits::MAX_PENDING_PROPOSALS);
                }
                if matches!(proposal, Proposal::Permission { .. } | Proposal::Question { .. })
                    && self.last_message_seq.is_some()
                {
                    self.last_message_seq = Some(seq);
                }
            }
        }
    }

    fn end_turn(&mut self, turn: &TurnResult, seq: Seq) {
        let Some(mate_turn) = self.turn.take() else { return };
        self.usage = self.usage + turn.usage;
        self.cost = turn.conversation_cost.unwrap_or(self.cost);
        match turn.status {
            // The next turn receives the unprocessed events again.
            TurnStatus::RateLimited
            | TurnStatus::Crashed
            | TurnStatus::ApiUnavailable
            | TurnStatus::Stalled
            | TurnStatus::LoggedOut
            | TurnStatus::Failed
            | TurnStatus::TimedOut
                if !self.is_stopping =>
            {
                self.consecutive_failures += 1;
                return;
            }
            TurnStatus::Completed if mate_turn.purpose == TurnPurpose::Compaction && !self.is_stopping => {
                self.reset_conversation(seq, Some(turn.last_message.clone()));
            }
            _ => self.is_compaction_requested &= mate_turn.purpose != TurnPurpose::Compaction,
        }
        self.delivered_seq = self.delivered_seq.max(mate_turn.last_inbox_seq);
        self.processed_seq = self.delivered_seq;
        self.consecutive_failures = 0;
    }

    fn reset_conversation(&mut self, seq: Seq, summary: Option<String>) {
        self.conversation = None;
        self.cost = 0;
        self.start_seq = seq;
        self.summary = summary;
        self.is_compaction_requested = false;
    }
}

/// Formats the captain's response to a proposal.
pub fn format_response(is_accepted: bool, answer: Option<&str>) -> String {
    match (is_accepted, answer) {
        (true, answer) => answer.unwrap_or("Yes.").to_owned(),
        (false, None) => "No.".to_owned(),
        (false, Some(answer)) => format!("No. {answer}"),
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, max_len: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(max_len));
}
