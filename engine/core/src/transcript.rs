//! The entries of a transcript, in one format for every harness and command.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::RunId;
use crate::schema::TimestampSchema;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TranscriptEntry {
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub run: RunId,
    pub kind: EntryKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EntryKind {
    /// Input to the worker.
    Prompt,
    /// A message from the worker.
    Message,
    /// A fragment of a message that is being streamed. The complete message follows.
    #[serde(rename = "piece")]
    Delta,
    /// A tool call by the worker, or a command that the runner ran.
    Call,
    Output,
    /// A message from the runner.
    Note,
}

/// A page of a transcript.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TranscriptPage {
    #[serde(rename = "passages")]
    pub entries: Vec<TranscriptEntry>,
    /// The byte offset of the next page.
    #[serde(rename = "next")]
    pub next_offset: u64,
}
