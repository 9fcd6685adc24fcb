//! The worker and conversation for one class of work.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::names::{Class, Conversation, Slot};
use crate::routing::{RoutingPlan, WorkerProfile};
use crate::run::result::{TurnResult, TurnStatus};
use crate::settings::Harness;

/// The worker and conversation for one class of work in a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerSession {
    pub class: Option<Class>,
    pub plan: RoutingPlan,
    /// The worker that the last dispatch, or the captain, selected.
    pub worker: Option<WorkerProfile>,
    /// Whether `worker` overrides `plan`, because it has started or was selected manually.
    pub is_pinned: bool,
    pub harness: Option<Harness>,
    pub slot: Option<Slot>,
    pub conversation: Option<Conversation>,
    /// The conversation's cost as reported by its harness, in millionths of a dollar.
    pub cost: u64,
    /// Whether the next worker starts a new conversation on work in progress.
    pub is_restarted: bool,
    /// The end of the usage limit that the last turn hit.
    pub rate_limited_until: Option<Timestamp>,
    /// The number of consecutive turns that hit a usage limit.
    pub consecutive_rate_limits: u32,
}

impl WorkerSession {
    pub(super) fn new(class: Option<Class>, plan: RoutingPlan) -> Self {
        Self {
            class,
            plan,
            worker: None,
            is_pinned: false,
            harness: None,
            slot: None,
            conversation: None,
            cost: 0,
            is_restarted: false,
            rate_limited_until: None,
            consecutive_rate_limits: 0,
        }
    }

    /// Returns the selected worker, or the plan's first candidate if none is selected.
    pub fn current_worker(&self) -> &WorkerProfile {
        self.worker.as_ref().unwrap_or(&self.plan.candidates[0])
    }

    /// Returns the plan's candidates other than `worker`.
    pub fn alternatives_to(&self, worker: &WorkerProfile) -> Vec<WorkerProfile> {
        self.plan.candidates.iter().filter(|other| *other != worker).cloned().collect()
    }

    pub(super) fn start_turn(&mut self, conversation: Option<&Conversation>) {
        if self.conversation.as_ref() != conversation {
            self.conversation = conversation.cloned();
            self.cost = 0;
        }
        self.is_pinned = true;
    }

    pub(super) fn apply_turn_result(&mut self, turn: &TurnResult) {
        self.cost = turn.conversation_cost.unwrap_or(self.cost);
        if turn.status == TurnStatus::Completed {
            self.is_restarted = false;
        }
        if turn.status == TurnStatus::RateLimited {
            self.consecutive_rate_limits += 1;
        } else {
            self.consecutive_rate_limits = 0;
        }
        self.rate_limited_until = match self.slot {
            // The pool handles a slot's limit, because another slot may have quota.
            Some(_) => None,
            None => turn.rate_limit.as_ref().map(|limit| limit.until),
        };
    }

    /// Makes the next turn start a new conversation. `has_started` is whether the task has had any turn.
    pub(super) fn discard_conversation(&mut self, has_started: bool) {
        self.conversation = None;
        self.cost = 0;
        self.is_restarted = has_started;
    }

    pub(super) fn pin_worker(&mut self, worker: &WorkerProfile) {
        self.worker = Some(worker.clone());
        self.is_pinned = true;
        self.release_slot();
    }

    /// Clears the slot, and the usage limit of the account that the last turn used.
    pub(super) fn release_slot(&mut self) {
        self.slot = None;
        self.rate_limited_until = None;
    }
}
