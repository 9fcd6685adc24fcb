//! The summary of all tasks, which `qd bearings` shows.

use jiff::Timestamp;
use qd_core::event::{Event, EventEnvelope};
use qd_core::mate::{Pending, Proposal};
use qd_core::names::{Seq, StateName, TaskId};
use qd_core::note::Note;
use qd_core::schema::TimestampSchema;
use qd_core::task::Status;
use qd_core::text::{Origin, quote};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::declare_operations;
use crate::view::TaskView;

declare_operations! {
    GetSummary: Get "/v1/bearings", Query -> Summary, Server checks Read;
}

/// Returns the current tasks and the changes after `since`, which defaults to 24 hours ago.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSummary {
    #[schemars(with = "Option<TimestampSchema>")]
    pub since: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    #[schemars(with = "TimestampSchema")]
    pub since: Timestamp,
    #[serde(rename = "needs_you")]
    pub needs_captain: Vec<TaskView>,
    pub proposals: Vec<Pending<Proposal>>,
    /// The captain's recent answers to proposals.
    pub answers: Vec<String>,
    pub landed: Vec<TaskView>,
    #[serde(rename = "under_way")]
    pub in_progress: Vec<TaskView>,
    #[serde(rename = "next")]
    pub queued: Vec<TaskView>,
    /// Ordered from newest to oldest.
    pub changes: Vec<StatusChange>,
    pub notes: Vec<NoteView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct StatusChange {
    pub task: TaskId,
    /// `None` for a task that was added after `since`.
    pub before: Option<(Status, StateName)>,
    #[serde(rename = "now")]
    pub after: (Status, StateName),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NoteView {
    pub seq: Seq,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub source: String,
    pub task: Option<TaskId>,
    pub text: String,
    /// The text of the note, quoted for a model.
    pub quoted: String,
    pub is_failure: bool,
}

impl NoteView {
    pub fn from_envelope(envelope: &EventEnvelope) -> Option<Self> {
        let Event::Note(Note::Noted { text, is_failure }) = &envelope.event else { return None };
        let origin = Origin::from(&envelope.actor);
        Some(Self {
            seq: envelope.seq,
            at: envelope.at,
            source: if let Origin::Watch(name) = &origin {
                name.to_string()
            } else {
                envelope.actor.to_string()
            },
            task: envelope.task.clone(),
            text: text.clone(),
            quoted: quote(&origin, text),
            is_failure: *is_failure,
        })
    }
}
