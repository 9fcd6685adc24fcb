//! Notes: external messages for the captain. They are never parsed and cause no transition.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::event::Note;
use crate::event::{Event, HomeEvent, Input, Transition};
use crate::mate::MateEvent;
use crate::quota::PoolLevel;
use crate::run::result::{GitResult, RoutingResult, RunResult, WorktreeResult};
use crate::status::TerminalStatus;

/// The kinds of event that the captain can be notified of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Decisions,
    Merges,
    Failures,
    Quota,
    Notes,
}

impl Topic {
    pub fn from_event(event: &Event) -> Option<Self> {
        match event {
            Event::Transition(Transition::DecisionRaised(_)) | Event::Mate(MateEvent::Proposed(_)) => {
                Some(Self::Decisions)
            }
            Event::RunResult(RunResult::Git(GitResult::Merged { .. }))
            | Event::Transition(Transition::Merged { .. }) => Some(Self::Merges),
            Event::Transition(Transition::Ended { status: TerminalStatus::Failed })
            | Event::RunResult(RunResult::Worktree(WorktreeResult::ServicesStopped { error: Some(_) }))
            | Event::Mate(MateEvent::MateFailed { .. })
            | Event::Note(Note::Noted { is_failure: true, .. }) => Some(Self::Failures),
            Event::RunResult(
                RunResult::Routing(RoutingResult::QuotaPaused { .. })
                | RunResult::Routing(RoutingResult::Dispatched { explanation: Some(_), .. }),
            )
            | Event::Home(HomeEvent::PoolChanged { level: PoolLevel::BelowReserve | PoolLevel::Exhausted }) => {
                Some(Self::Quota)
            }
            Event::Note(_) => Some(Self::Notes),
            Event::Input(Input::HostRecovered { recovery, .. }) => {
                recovery.is_reportable().then_some(Self::Failures)
            }
            _ => None,
        }
    }
}

impl std::fmt::Display for Topic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
