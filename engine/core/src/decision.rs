//! Decisions that only the captain may resolve.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, IntoStaticStr};

use crate::names::{Commit, EventName, HostName, TaskId};
use crate::routing::WorkerProfile;
pub use crate::run::result::{DecisionKind, RemoteDecision};
use crate::run::result::{Fault, Usage};
use crate::status::{Status, TerminalStatus};
use crate::text::Text;

/// A predefined answer to a decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Choice {
    /// Retries the step.
    Retry,
    /// Ends the task as failed and keeps its work.
    GiveUp,
    /// Starts a task even though a dependency did not succeed.
    Proceed,
    Allow,
    /// Allows this and all later permission requests of the task's workers.
    AllowAll,
    Deny,
    GoAhead,
    /// Keeps retrying the connection to a host or second mate.
    Wait,
    /// Treats the step as successful.
    Done,
}

impl Choice {
    /// Returns the choice that is spelled exactly `answer`, if there is one.
    pub fn parse(answer: &str) -> Option<Self> {
        answer.parse().ok()
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Decision {
    /// `commit` needs approval before it is merged.
    Merge { commit: Commit },
    /// A workflow's `ask` step.
    Ask { question: String, choices: Vec<EventName> },
    /// A worker asked a question, or stopped without a change.
    Question {
        #[serde(rename = "said")]
        message: Text,
    },
    /// A step had an outcome that the workflow has no transition for.
    Unhandled {
        outcome: EventName,
        output: Text,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        data: Value,
    },
    /// The engine cannot continue without intervention.
    Fault(Fault),
    /// A command was interrupted, and whether it took effect is unknown.
    UnknownOutcome {},
    /// No routing rule could be selected for the task.
    Class { reason: String, rules: Vec<String> },
    /// The worker's harness is missing or logged out.
    Harness {
        worker: WorkerProfile,
        reason: String,
        #[serde(rename = "offers")]
        alternatives: Vec<WorkerProfile>,
    },
    /// New Claude work would use the pool's reserve.
    Reserve { percent: u8 },
    /// The task has exhausted its budget.
    Budget {
        #[serde(rename = "spent")]
        usage: Usage,
    },
    /// A worker requests a permission.
    Permission { request: String },
    /// A dependency failed or was cancelled.
    Dependency {
        task: TaskId,
        #[serde(rename = "ending")]
        status: TerminalStatus,
    },
    /// A host or second mate remains unreachable. The decision is withdrawn on reconnection.
    #[serde(rename = "away")]
    Unreachable {
        #[serde(rename = "who")]
        peer: String,
        reason: String,
        #[serde(rename = "offers")]
        alternatives: Vec<HostName>,
    },
    /// A decision that is open in a second mate's home and is resolved there.
    #[serde(rename = "relayed")]
    Remote {
        #[serde(rename = "theirs")]
        decision: Box<RemoteDecision>,
    },
}

impl Decision {
    pub fn kind(&self) -> DecisionKind {
        match self {
            Self::Merge { .. } => DecisionKind::Merge,
            Self::Ask { .. } => DecisionKind::Ask,
            Self::Question { .. } => DecisionKind::Question,
            Self::Unhandled { .. } => DecisionKind::Unhandled,
            Self::Fault(_) => DecisionKind::Fault,
            Self::UnknownOutcome {} => DecisionKind::UnknownOutcome,
            Self::Class { .. } => DecisionKind::Class,
            Self::Harness { .. } => DecisionKind::Harness,
            Self::Reserve { .. } => DecisionKind::Reserve,
            Self::Budget { .. } => DecisionKind::Budget,
            Self::Permission { .. } => DecisionKind::Permission,
            Self::Dependency { .. } => DecisionKind::Dependency,
            Self::Unreachable { .. } => DecisionKind::Unreachable,
            Self::Remote { decision } => decision.kind,
        }
    }

    /// Returns the answers that the captain can select: those specific to this decision, then the predefined.
    pub fn choices(&self) -> Vec<String> {
        let mut choices = self.specific_choices();
        choices.extend(self.predefined_choices().iter().map(|choice| choice.as_str().to_owned()));
        choices
    }

    fn specific_choices(&self) -> Vec<String> {
        match self {
            Self::Ask { choices, .. } => choices.iter().map(ToString::to_string).collect(),
            Self::Class { rules, .. } => rules.clone(),
            Self::Harness { alternatives, .. } => alternatives.iter().map(ToString::to_string).collect(),
            Self::Unreachable { alternatives, .. } => alternatives.iter().map(ToString::to_string).collect(),
            Self::Remote { decision } => decision.choices.clone(),
            _ => Vec::new(),
        }
    }

    fn predefined_choices(&self) -> &'static [Choice] {
        match self {
            Self::Merge { .. } | Self::Ask { .. } | Self::Remote { .. } => &[],
            Self::Class { .. } | Self::Harness { .. } | Self::Unhandled { .. } | Self::Fault(_) => {
                &[Choice::Retry, Choice::GiveUp]
            }
            Self::Unreachable { .. } => &[Choice::Wait, Choice::GiveUp],
            Self::Question { .. } => &[Choice::Done, Choice::GiveUp],
            Self::UnknownOutcome {} => &[Choice::Retry, Choice::Done, Choice::GiveUp],
            Self::Reserve { .. } | Self::Budget { .. } => &[Choice::GoAhead, Choice::GiveUp],
            Self::Permission { .. } => &[Choice::Allow, Choice::AllowAll, Choice::Deny, Choice::GiveUp],
            Self::Dependency { .. } => &[Choice::Proceed, Choice::GiveUp],
        }
    }

    /// Returns whether `answer` matches one of `choices`, ignoring case and surrounding whitespace.
    pub(crate) fn is_choice(&self, answer: &str) -> bool {
        self.choices().iter().any(|choice| choice.eq_ignore_ascii_case(answer.trim()))
    }

    /// Returns whether, in an agent step, an answer that is not a choice is sent to the worker.
    pub fn accepts_free_text(&self) -> bool {
        matches!(
            self,
            Self::Question { .. } | Self::Unhandled { .. } | Self::Fault(_) | Self::Permission { .. }
        )
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merge { commit } => write!(f, "Merge {}?", commit.short()),
            Self::Ask { question, .. } => f.write_str(question),
            Self::Question { .. } => f.write_str("The worker needs your input."),
            Self::Unhandled { outcome, .. } => {
                write!(f, "The step ended with `{outcome}`, and the workflow has no transition for that.")
            }
            Self::Fault(fault) => f.write_str(&fault.summary),
            Self::UnknownOutcome {} => f.write_str("The command was interrupted, so its outcome is unknown."),
            Self::Class { .. } => {
                f.write_str("Which class of work is this? No rule could be applied automatically.")
            }
            Self::Harness { worker, .. } => {
                write!(f, "The harness `{}` is unavailable.", worker.harness)
            }
            Self::Reserve { percent } => {
                write!(f, "The Claude pool is down to {percent}%, which is below its reserve. Go ahead?")
            }
            Self::Budget { usage } => {
                let cost = usage.format_cost().map_or_default(|cost| format!(" and {cost}"));
                write!(
                    f,
                    "The task has spent its budget, with {} tokens{cost} so far. Renew the budget?",
                    usage.budgeted_tokens()
                )
            }
            Self::Unreachable { peer, .. } => write!(f, "The {peer} is unreachable."),
            Self::Remote { decision: remote_decision } => f.write_str(&remote_decision.question),
            Self::Permission { .. } => f.write_str("The worker asks for permission."),
            Self::Dependency { task, status } => {
                write!(f, "This task waits for `{task}`, which ended as {}.", Status::from(*status))
            }
        }
    }
}
