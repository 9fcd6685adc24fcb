//! A task's run, and the reservations that it needs.

use serde::{Deserialize, Serialize};

use crate::event::Resource;
use crate::names::{RunId, Seq};
use crate::run::job::Job;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub job: Job,
    /// The resources that are held until this run ends, even if the task has left the state.
    #[serde(default)]
    pub resources: Vec<Resource>,
    /// The number of lines of the run's journal that are in the log.
    pub offset: u32,
    pub cancel_reason: Option<CancelReason>,
}

/// Why a run should end early.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CancelReason {
    Held,
    /// The task has left the state that started the run, so its result causes no transition.
    Superseded,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub resource: Resource,
    pub queued_seq: Seq,
    pub is_admitted: bool,
}

impl Run {
    pub fn is_superseded(&self) -> bool {
        self.cancel_reason == Some(CancelReason::Superseded)
    }

    pub(crate) fn holds_lock(&self) -> bool {
        self.resources.iter().any(|resource| matches!(resource, Resource::Lock(_)))
    }
}
