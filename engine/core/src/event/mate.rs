//! The events of the mate's conversation.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::names::{Commit, Conversation, RunId, Seq, Slot, TaskId};
use crate::routing::WorkerProfile;
use crate::run::result::{Pause, TurnResult};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MateEvent {
    /// A message from the captain. `files` are in the home's uploads directory.
    #[serde(rename = "said")]
    #[strum(serialize = "said")]
    MessageSent {
        text: String,
        files: Vec<PathBuf>,
    },
    #[serde(rename = "mate-woke")]
    #[strum(serialize = "mate-woke")]
    TurnStarted(MateTurn),
    MateSpawned {
        conversation: Option<Conversation>,
    },
    /// The turn's prompt is in the conversation, so its content is not delivered again.
    #[serde(rename = "mate-heard")]
    #[strum(serialize = "mate-heard")]
    PromptAcknowledged {},
    Replied(TurnResult),
    MatePaused(Pause),
    MateResumed {},
    MateInterrupted {},
    /// The mate cannot continue until the captain sends another message.
    MateFailed {
        reason: String,
    },
    CompactionRequested {},
    ChatCleared {},
    Suggested(Suggestion),
    SuggestionSent {
        id: Seq,
    },
    Proposed(Proposal),
    /// `answer` is set for a `Proposal::Question`.
    #[serde(rename = "proposal-settled")]
    #[strum(serialize = "proposal-settled")]
    ProposalResolved {
        id: Seq,
        proposal: Proposal,
        is_accepted: bool,
        answer: Option<String>,
    },
}

/// One turn of the mate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MateTurn {
    pub run: RunId,
    /// The last inbox event that the turn's prompt includes.
    #[serde(rename = "through")]
    pub last_inbox_seq: Seq,
    pub purpose: TurnPurpose,
    pub worker: WorkerProfile,
    pub slot: Option<Slot>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TurnPurpose {
    Captain,
    #[serde(rename = "news")]
    Notification,
    /// Summarizes the conversation, so that a new one can replace it.
    Compaction,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suggestion {
    pub label: String,
    /// The message that is sent if the captain accepts the suggestion.
    pub prompt: String,
}

/// An action or question that needs the captain's approval or answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Proposal {
    Merge { task: TaskId, commit: Commit },
    Project { path: PathBuf, check: Option<String>, setup: Option<String> },
    Question { question: String, choices: Vec<String> },
    Permission { request: String },
}

impl std::fmt::Display for Proposal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Merge { task, commit } => write!(f, "Merge {task}, at {}?", commit.short()),
            Self::Project { path, check, setup } => {
                write!(f, "Add the project at {}", path.display())?;
                if let Some(setup) = setup {
                    write!(f, ", with the setup `{setup}`")?;
                }
                if let Some(check) = check {
                    write!(f, ", with the check `{check}`")?;
                }
                f.write_str("?")
            }
            Self::Question { question, .. } => f.write_str(question),
            Self::Permission { request } => write!(f, "Let the mate do this? {request}"),
        }
    }
}
