//! Authorizes the commands for the mate's conversation and converts them into events.

use std::path::PathBuf;

use super::dismissals::normalize_whitespace;
use super::{Mate, MateEvent, MateTurn, Proposal, Suggestion};
use crate::authorization::{Permission, authorize};
use crate::command::validate_text;
use crate::error::CommandError;
use crate::limits;
use crate::names::{RunId, Seq};
use crate::principal::Principal;
use crate::run::result::{Pause, Progress, TurnResult, TurnStatus};
use crate::text::truncate_chars;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    SendMessage { text: String, files: Vec<PathBuf> },
    SendSuggestion(Seq),
    ResolveProposal { id: Seq, is_accepted: bool, answer: Option<String> },
    Interrupt,
    Resume,
    Compact,
    Clear,
    Suggest(Suggestion),
    Propose(Proposal),
    StartTurn(MateTurn),
    Progress { run: RunId, offset: u32, progress: Progress },
    EndTurn { run: RunId, turn: TurnResult },
    Pause(Pause),
    Fail(String),
}

impl Command {
    pub(crate) fn required_permission(&self) -> Permission {
        match self {
            Self::SendMessage { .. }
            | Self::SendSuggestion(_)
            | Self::ResolveProposal { .. }
            | Self::Interrupt
            | Self::Resume
            | Self::Compact
            | Self::Clear => Permission::DirectMate,
            Self::Propose(Proposal::Permission { .. }) => Permission::ProposePermission,
            Self::Suggest(_) | Self::Propose(_) => Permission::Propose,
            Self::StartTurn(_)
            | Self::Progress { .. }
            | Self::EndTurn { .. }
            | Self::Pause(_)
            | Self::Fail(_) => Permission::RecordEngineState,
        }
    }
}

impl Mate {
    pub(crate) fn decide(&self, actor: &Principal, command: Command) -> Result<Vec<MateEvent>, CommandError> {
        authorize(actor, command.required_permission())?;
        let emit_if = |condition: bool, event| if condition { vec![event] } else { Vec::new() };
        let is_current = |run| self.turn.as_ref().is_some_and(|turn| turn.run == run);
        Ok(match command {
            Command::SendMessage { text, files } => {
                validate_text(&text).or_else(|error| {
                    if error == CommandError::EmptyText && !files.is_empty() { Ok(()) } else { Err(error) }
                })?;
                vec![MateEvent::MessageSent {
                    text: crate::text::normalize_newlines(&text).trim().to_owned(),
                    files,
                }]
            }
            Command::SendSuggestion(id) => {
                let pending = self
                    .suggestions
                    .iter()
                    .find(|pending| pending.id == id)
                    .ok_or(CommandError::NotPending(id))?;
                vec![
                    MateEvent::SuggestionSent { id },
                    MateEvent::MessageSent { text: pending.item.prompt.clone(), files: Vec::new() },
                ]
            }
            Command::ResolveProposal { id, is_accepted, answer } => {
                let proposal = self
                    .proposals
                    .iter()
                    .find(|pending| pending.id == id)
                    .ok_or(CommandError::NotPending(id))?
                    .item
                    .clone();
                if let Some(answer) = &answer {
                    validate_text(answer)?;
                }
                vec![MateEvent::ProposalResolved { id, proposal, is_accepted, answer }]
            }
            Command::Interrupt => {
                emit_if(self.turn.is_some() && !self.is_stopping, MateEvent::MateInterrupted {})
            }
            Command::Resume => {
                emit_if(self.pause.is_some() || self.failure.is_some(), MateEvent::MateResumed {})
            }
            Command::Compact => emit_if(
                self.conversation.is_some() && !self.is_compaction_requested,
                MateEvent::CompactionRequested {},
            ),
            Command::Clear => vec![MateEvent::ChatCleared {}],
            Command::Suggest(Suggestion { label, prompt }) => {
                validate_proposal_text(&label)?;
                validate_proposal_text(&prompt)?;
                let label = truncate_chars(&normalize_whitespace(&label).replace("::", ":"), 80);
                let suggestion = Suggestion { label, prompt: normalize_whitespace(&prompt) };
                emit_if(
                    self.suggestions.iter().all(|pending| pending.item != suggestion),
                    MateEvent::Suggested(suggestion),
                )
            }
            Command::Propose(proposal) => {
                let choices = if let Proposal::Question { choices, .. } = &proposal {
                    choices.concat()
                } else {
                    String::new()
                };
                validate_proposal_text(&format!("{proposal}{choices}"))?;
                emit_if(
                    self.proposals.iter().all(|pending| pending.item != proposal),
                    MateEvent::Proposed(proposal),
                )
            }
            Command::StartTurn(mate_turn) => emit_if(
                self.turn.is_none() && mate_turn.run == self.last_run.next(),
                MateEvent::TurnStarted(mate_turn),
            ),
            Command::Progress { run, offset, .. } if !is_current(run) || offset < self.offset => Vec::new(),
            Command::Progress { progress: Progress::Spawned { conversation, .. }, .. } => {
                vec![MateEvent::MateSpawned { conversation }]
            }
            // Any other progress shows that the harness has received the prompt.
            Command::Progress { .. } => vec![MateEvent::PromptAcknowledged {}],
            Command::EndTurn { run, turn } if is_current(run) => {
                let follow_up = self.follow_up_event(&turn);
                [MateEvent::Replied(turn)].into_iter().chain(follow_up).collect()
            }
            Command::EndTurn { .. } => Vec::new(),
            Command::Pause(pause) => {
                emit_if(self.pause.as_ref() != Some(&pause), MateEvent::MatePaused(pause))
            }
            Command::Fail(reason) => vec![MateEvent::MateFailed { reason }],
        })
    }

    /// Returns the event that the status of `turn` requires, if any: a proposal, a pause or a failure.
    fn follow_up_event(&self, turn: &TurnResult) -> Option<MateEvent> {
        let failure = |summary: &str| {
            Some(MateEvent::MateFailed {
                reason: format!("{summary}\n{}", turn.last_message).trim_end().to_owned(),
            })
        };
        match turn.status {
            _ if self.is_stopping => None,
            TurnStatus::Completed | TurnStatus::Stopped => None,
            TurnStatus::NeedsPermission => {
                Some(MateEvent::Proposed(Proposal::Permission { request: turn.last_message.clone() }))
            }
            // Another slot may have quota.
            TurnStatus::RateLimited
                if self.slot.is_some() && self.consecutive_failures < limits::MAX_RERUNS =>
            {
                None
            }
            TurnStatus::RateLimited => Some(MateEvent::MatePaused(Pause {
                until: turn.rate_limit.as_ref()?.until,
                reason: "it has hit a usage limit".into(),
            })),
            TurnStatus::Crashed | TurnStatus::Stalled | TurnStatus::ApiUnavailable
                if self.consecutive_failures < limits::MAX_RERUNS =>
            {
                None
            }
            TurnStatus::ApiUnavailable => failure("Its model's API keeps failing."),
            TurnStatus::Crashed | TurnStatus::Stalled => failure("Its harness keeps crashing or stalling."),
            TurnStatus::LoggedOut => failure("Its harness is logged out."),
            TurnStatus::TimedOut => failure("Its turn timed out."),
            TurnStatus::Failed => failure("Its harness failed."),
        }
    }
}

fn validate_proposal_text(text: &str) -> Result<(), CommandError> {
    if text.len() > limits::MAX_PROPOSAL_BYTES {
        Err(CommandError::ProposalTooLong)
    } else {
        validate_text(text)
    }
}
