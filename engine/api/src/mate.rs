//! The operations on the mate, and on its suggestions and proposals.

use std::path::PathBuf;

use qd_core::mate::{Command, Pending, Proposal, Suggestion};
use qd_core::names::{RunId, Seq};
use qd_core::routing::WorkerProfile;
use qd_core::run::result::{Pause, Usage};
use qd_core::transcript::TranscriptPage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::declare_operations;

declare_operations! {
    GetMate: Get "/v1/mate", Empty -> MateView, Server checks Read;
    GetMateTranscript: Get "/v1/mate/transcript", Query -> TranscriptPage, Server checks Read;
    UploadFile: Post "/v1/uploads", Upload -> PathBuf, Engine checks DirectMate;
    SendMessage: Post "/v1/mate/messages", Json -> MateView, Engine checks DirectMate;
    InterruptMate: Post "/v1/mate/interrupt", Json -> MateView, Engine checks DirectMate;
    ResumeMate: Post "/v1/mate/resume", Json -> MateView, Engine checks DirectMate;
    CompactConversation: Post "/v1/mate/compact", Json -> MateView, Engine checks DirectMate;
    ClearConversation: Post "/v1/mate/clear", Json -> MateView, Engine checks DirectMate;
    AddSuggestion: Post "/v1/suggestions", Json -> MateView, Engine checks Propose;
    SendSuggestion: Post "/v1/suggestions/send", Json -> MateView, Engine checks DirectMate;
    DismissSuggestion: Post "/v1/suggestions/dismiss", Json -> MateView, Engine checks DirectMate;
    AddProposal: Post "/v1/proposals", Json -> MateView, Engine checks Propose;
    ConfirmProposal: Post "/v1/proposals/confirm", Json -> MateView, Engine checks DirectMate;
    DeclineProposal: Post "/v1/proposals/decline", Json -> MateView, Engine checks DirectMate;
}

/// Returns the state of the mate.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetMate;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MateView {
    /// The turn in progress.
    pub run: Option<RunId>,
    /// Whether the mate has yet to process a message or request from the captain.
    #[serde(rename = "owes_reply")]
    pub has_pending_reply: bool,
    pub pause: Option<Pause>,
    pub failure: Option<String>,
    pub worker: Option<WorkerProfile>,
    pub usage: Usage,
    pub suggestions: Vec<Pending<Suggestion>>,
    pub proposals: Vec<Pending<Proposal>>,
    /// The sequence number of the log's last event.
    pub seq: Seq,
}

/// Returns a page of the mate's transcript.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GetMateTranscript {
    /// A byte offset, which counts from the end if it is negative.
    pub from: i64,
}

/// Saves the body as a file, and returns its path for a message's `files`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadFile {
    pub name: String,
}

/// Sends a message to the mate.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMessage {
    pub text: String,
    #[serde(default)]
    pub files: Vec<PathBuf>,
}

impl From<SendMessage> for Command {
    fn from(request: SendMessage) -> Self {
        Self::SendMessage { text: request.text, files: request.files }
    }
}

/// Stops the mate's turn.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InterruptMate {}

impl From<InterruptMate> for Command {
    fn from(_: InterruptMate) -> Self {
        Self::Interrupt
    }
}

/// Retries the mate's turn after a pause or a failure.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeMate {}

impl From<ResumeMate> for Command {
    fn from(_: ResumeMate) -> Self {
        Self::Resume
    }
}

/// Compacts the mate's conversation.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompactConversation {}

impl From<CompactConversation> for Command {
    fn from(_: CompactConversation) -> Self {
        Self::Compact
    }
}

/// Starts a new conversation with the mate.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearConversation {}

impl From<ClearConversation> for Command {
    fn from(_: ClearConversation) -> Self {
        Self::Clear
    }
}

/// Suggests a next step to the captain.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddSuggestion(pub Suggestion);

impl From<AddSuggestion> for Command {
    fn from(request: AddSuggestion) -> Self {
        Self::Suggest(request.0)
    }
}

/// Sends the prompt of suggestion `id` to the mate.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSuggestion {
    pub id: Seq,
}

impl From<SendSuggestion> for Command {
    fn from(request: SendSuggestion) -> Self {
        Self::SendSuggestion(request.id)
    }
}

/// Asks for the captain's confirmation or answer.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddProposal(pub Proposal);

impl From<AddProposal> for Command {
    fn from(request: AddProposal) -> Self {
        Self::Propose(request.0)
    }
}

/// Accepts proposal `id`. A question needs an `answer`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfirmProposal {
    pub id: Seq,
    pub answer: Option<String>,
}

impl From<ConfirmProposal> for Command {
    fn from(request: ConfirmProposal) -> Self {
        Self::ResolveProposal { id: request.id, is_accepted: true, answer: request.answer }
    }
}

/// Declines proposal `id`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclineProposal {
    pub id: Seq,
    pub answer: Option<String>,
}

impl From<DeclineProposal> for Command {
    fn from(request: DeclineProposal) -> Self {
        Self::ResolveProposal { id: request.id, is_accepted: false, answer: request.answer }
    }
}

/// Hides suggestion `id`, and rejects the same suggestion in future.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DismissSuggestion {
    pub id: Seq,
}
