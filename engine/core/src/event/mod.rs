//! The events stored in the log.

mod home;
mod input;
mod mate;
mod note;
mod placement;
mod transition;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use strum::{EnumString, IntoStaticStr, VariantNames};

pub use self::home::HomeEvent;
pub use self::input::{Input, Signal};
pub use self::mate::{MateEvent, MateTurn, Proposal, Suggestion, TurnPurpose};
pub use self::note::Note;
pub use self::placement::{Outage, RecoveryResult};
pub use self::transition::{RerunReason, Resource, Transition};
pub use crate::cause::{Cause, WorkflowEvent};
use crate::names::{Seq, TaskId};
use crate::principal::Principal;
use crate::run::result::{Progress, RunResult};
pub use crate::task_spec::{DeliveryTarget, ForgeRemotes, TaskSpec};

/// An event with its sequence number, time, task and actor.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EventEnvelope {
    pub seq: Seq,
    pub at: Timestamp,
    pub task: Option<TaskId>,
    pub actor: Principal,
    #[serde(flatten)]
    pub event: Event,
}

/// An event, serialized as `{"type": …, "data": {…}}`. Kinds that share a type also share its data.
///
/// Inputs, progress and run results originate outside the state machine. Transitions are derived only from
/// those events and the workflow.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Event {
    Input(Input),
    Progress(Progress),
    RunResult(RunResult),
    Transition(Transition),
    Home(HomeEvent),
    Note(Note),
    Mate(MateEvent),
}

impl EventEnvelope {
    /// Returns the id of the task that this event creates, if it is a `Briefed` event.
    pub fn created_task_id(&self) -> Option<&TaskId> {
        match self.event {
            Event::Input(Input::Briefed(_)) => self.task.as_ref(),
            _ => None,
        }
    }
}

/// The group of an event, as stored in the `kind` column of the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    Input,
    Progress,
    #[strum(serialize = "finding")]
    RunResult,
    Transition,
    Home,
    Note,
    Mate,
}

impl Event {
    /// Decodes the stored `body` of an event of the given `kind`.
    pub fn from_json(kind: EventKind, body: &str) -> serde_json::Result<Self> {
        match kind {
            EventKind::Input => serde_json::from_str(body).map(Self::Input),
            EventKind::Progress => serde_json::from_str(body).map(Self::Progress),
            EventKind::RunResult => serde_json::from_str(body).map(Self::RunResult),
            EventKind::Transition => serde_json::from_str(body).map(Self::Transition),
            EventKind::Home => serde_json::from_str(body).map(Self::Home),
            EventKind::Note => serde_json::from_str(body).map(Self::Note),
            EventKind::Mate => serde_json::from_str(body).map(Self::Mate),
        }
    }

    pub fn kind(&self) -> EventKind {
        match self {
            Self::Input(_) => EventKind::Input,
            Self::Progress(_) => EventKind::Progress,
            Self::RunResult(_) => EventKind::RunResult,
            Self::Transition(_) => EventKind::Transition,
            Self::Home(_) => EventKind::Home,
            Self::Note(_) => EventKind::Note,
            Self::Mate(_) => EventKind::Mate,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Input(event) => event.into(),
            Self::Progress(event) => event.into(),
            Self::RunResult(result) => result.type_name(),
            Self::Transition(event) => event.into(),
            Self::Home(event) => event.into(),
            Self::Note(event) => event.into(),
            Self::Mate(event) => event.into(),
        }
    }

    pub fn type_names() -> impl Iterator<Item = &'static str> {
        let kinds = [
            Input::VARIANTS,
            Progress::VARIANTS,
            Transition::VARIANTS,
            HomeEvent::VARIANTS,
            Note::VARIANTS,
            MateEvent::VARIANTS,
        ];
        kinds.into_iter().flatten().copied().chain(RunResult::type_names())
    }
}
