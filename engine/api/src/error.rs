//! The body of an error response: what failed, why, and a hint.

use std::fmt;

use jiff::Timestamp;
use qd_core::error::CommandError;
use qd_core::principal::Principal;
use qd_core::schema::TimestampSchema;
use qd_core::text::format_list;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorBody {
    pub kind: ErrorKind,
    #[serde(rename = "error")]
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The earliest time at which a retry can succeed, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub retry_at: Option<Timestamp>,
    /// For an invalid file: each diagnostic, with its line number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problems: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The request, or a file that it depends on, is invalid.
    Invalid,
    TooLarge,
    Unauthorized,
    Forbidden,
    NotFound,
    /// The request is valid, but conflicts with the current state.
    Conflict,
    /// The daemon, a git remote or a forge could not be reached. This may be transient.
    Unavailable,
    /// A host or a second mate could not be reached. A run retries this without limit.
    #[serde(rename = "out-of-reach")]
    Unreachable,
    /// A local failure, such as of the disk, the log or git.
    Internal,
}

impl ErrorBody {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), hint: None, retry_at: None, problems: None }
    }

    /// Describes a rejected command. `task` is the id to use in the commands of the hint.
    pub fn from_command_error(error: &CommandError, task: &dyn fmt::Display) -> Self {
        Self { hint: suggest_fix(error, task), ..Self::new(classify_error(error), error) }
    }

    /// Returns the message, followed by the hint on a separate line.
    pub fn format_with_hint(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}\n{hint}", self.message),
            None => self.message.clone(),
        }
    }
}

fn classify_error(error: &CommandError) -> ErrorKind {
    match error {
        CommandError::Forbidden(_) => ErrorKind::Forbidden,
        CommandError::TextTooLong
        | CommandError::ProposalTooLong
        | CommandError::DataTooLarge
        | CommandError::InputTooLarge(_) => ErrorKind::TooLarge,
        CommandError::EmptyText
        | CommandError::TooManyDependencies
        | CommandError::UnknownInput { .. }
        | CommandError::MissingInput(_)
        | CommandError::InvalidInputType(..)
        | CommandError::ReservedSignal(_)
        | CommandError::UnknownChoice { .. } => ErrorKind::Invalid,
        CommandError::NotFollowed | CommandError::NotPending(_) => ErrorKind::NotFound,
        CommandError::DependencyCycle(_)
        | CommandError::AlreadyStarted
        | CommandError::NotDelegated(_)
        | CommandError::WorktreeOnAbandonedHost(_)
        | CommandError::UnsafeUpgrade(_)
        | CommandError::TooManySignals
        | CommandError::NoWorker
        | CommandError::NotInAgentStep
        | CommandError::TooManySteers
        | CommandError::NoOtherCandidate
        | CommandError::WatchIsRunning
        | CommandError::Ended(_)
        | CommandError::NotEnded(_)
        | CommandError::Merging
        | CommandError::NothingToApprove(_)
        | CommandError::CommitMismatch { .. }
        | CommandError::StaleDecision
        | CommandError::NothingToAnswer(_)
        | CommandError::AnswerToMerge => ErrorKind::Conflict,
    }
}

/// Returns a suggestion for resolving `error`, whose commands refer to `task`.
fn suggest_fix(error: &CommandError, task: &dyn fmt::Display) -> Option<String> {
    Some(match error {
        CommandError::Forbidden(Principal::Captain) => "only the engine or one of its watches can".into(),
        CommandError::Forbidden(_) => "only the captain can".into(),
        CommandError::TextTooLong | CommandError::DataTooLarge | CommandError::InputTooLarge(_) => {
            "put the content in a file, and refer to its path".into()
        }
        CommandError::UnknownInput { suggestion, .. } => {
            suggestion.clone().unwrap_or_else(|| "it takes none; leave `--input` out".into())
        }
        CommandError::EmptyText => "say what should be done".into(),
        CommandError::MissingInput(name) => format!("pass the input with `--input {name}=…`"),
        CommandError::ReservedSignal(_) => {
            format!(
                "use another name; decisions are resolved with `qd approve {task}` and `qd answer {task}`"
            )
        }
        CommandError::NotEnded(_) => {
            format!("wait for the task to end, or cancel it with `qd cancel {task}`")
        }
        CommandError::TooManySignals
        | CommandError::NotDelegated(_)
        | CommandError::WorktreeOnAbandonedHost(_)
        | CommandError::NothingToApprove(_)
        | CommandError::NothingToAnswer(_)
        | CommandError::Merging => {
            format!("see its status with `qd show {task}`")
        }
        CommandError::AlreadyStarted => format!("`qd hold {task}` stops it until you release it"),
        CommandError::NotInAgentStep => format!("`qd hold {task}` stops a task in any step"),
        CommandError::NoOtherCandidate => "specify a worker with `--harness`".into(),
        CommandError::CommitMismatch { .. } => format!("read the current change with `qd diff {task}`"),
        CommandError::StaleDecision => format!("read the current decision with `qd show {task}`"),
        CommandError::AnswerToMerge => format!("use `qd approve {task}` or `qd revise {task} TEXT`"),
        CommandError::UnknownChoice { choices, .. } => format!("choose from {}", format_list(choices)),
        CommandError::ProposalTooLong
        | CommandError::NotPending(_)
        | CommandError::DependencyCycle(_)
        | CommandError::UnsafeUpgrade(_)
        | CommandError::NoWorker
        | CommandError::TooManySteers
        | CommandError::WatchIsRunning
        | CommandError::NotFollowed
        | CommandError::TooManyDependencies
        | CommandError::InvalidInputType(..)
        | CommandError::Ended(_) => {
            return None;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captain_is_not_referred_to_the_captain() {
        let hint = suggest_fix(&CommandError::Forbidden(Principal::Captain), &"ID");
        assert_eq!(hint.as_deref(), Some("only the engine or one of its watches can"));
    }

    #[test]
    fn hint_names_the_task() {
        let hint = suggest_fix(&CommandError::AnswerToMerge, &"fix-login");
        assert_eq!(hint.as_deref(), Some("use `qd approve fix-login` or `qd revise fix-login TEXT`"));
    }
}
