//! A task's workers: their sessions, delivered messages and usage.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Run, WorkerSession};
use crate::limits;
use crate::names::{Class, Conversation, Seq};
use crate::routing::{RoutingPlan, WorkerProfile};
use crate::run::job::{Job, WorktreeJob};
use crate::run::result::{QuotaPause, RoutingResult, TurnResult, Usage};
use crate::schema::DurationSchema;
use crate::text::{Text, abridge_bytes};

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Crew {
    sessions: Vec<WorkerSession>,
    /// The class of the current agent step, or the author's class outside an agent step.
    active_class: Option<Class>,
    /// The steers that have not been delivered to a worker, oldest first.
    steers: Vec<Steer>,
    /// The steers and answers delivered to earlier turns of this step, for a worker that may have missed
    /// them.
    delivered_messages: Vec<Text>,
    is_interrupted: bool,
    /// Set from `quota-paused` until `quota-resumed`.
    quota_pause: Option<QuotaPause>,
    /// Whether the captain has overridden the quota check for the next turn.
    is_forced: bool,
    /// Whether the task may use the pool's reserve.
    may_use_reserve: bool,
    grants: Vec<Grant>,
    usage_by_worker: Vec<WorkerUsage>,
}

/// A permission that the captain has given to a worker. It is encoded as the request, or as `null` for all.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Grant {
    AllRequests,
    Request(String),
}

impl Grant {
    pub fn allows(&self, request: &str) -> bool {
        match self {
            Self::AllRequests => true,
            Self::Request(granted) => granted == request,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Steer {
    /// The sequence number of the event that added the steer.
    pub id: Seq,
    pub text: Text,
    /// The class of the recipient.
    pub class: Option<Class>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerUsage {
    pub worker: WorkerProfile,
    #[serde(rename = "turns")]
    pub turn_count: u32,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationSchema")]
    #[serde(rename = "time")]
    pub duration: Duration,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Crew {
    /// Creates a crew. `plan` is the author's routing plan, if it is known at task creation.
    pub(super) fn new(plan: Option<RoutingPlan>) -> Self {
        let sessions = plan.into_iter().map(|plan| WorkerSession::new(None, plan)).collect();
        Self { sessions, ..Self::default() }
    }

    pub fn sessions(&self) -> &[WorkerSession] {
        &self.sessions
    }

    pub fn steers(&self) -> &[Steer] {
        &self.steers
    }

    pub fn delivered_messages(&self) -> &[Text] {
        &self.delivered_messages
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted
    }

    pub fn quota_pause(&self) -> Option<&QuotaPause> {
        self.quota_pause.as_ref()
    }

    pub fn is_forced(&self) -> bool {
        self.is_forced
    }

    pub fn may_use_reserve(&self) -> bool {
        self.may_use_reserve
    }

    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    pub fn usage_by_worker(&self) -> &[WorkerUsage] {
        &self.usage_by_worker
    }

    pub fn get_session(&self, class: Option<&Class>) -> Option<&WorkerSession> {
        self.sessions.iter().find(|session| session.class.as_ref() == class)
    }

    pub fn current_session(&self) -> Option<&WorkerSession> {
        self.get_session(self.active_class.as_ref()).or_else(|| self.get_session(None))
    }

    /// Returns the steers for the active class. A reviewer never receives steers for the author.
    pub fn deliverable_steers(&self) -> Vec<Steer> {
        let has_no_recipient = |steer: &Steer| {
            self.get_session(steer.class.as_ref()).is_none_or(|session| session.worker.is_none())
        };
        self.steers
            .iter()
            .filter(|steer| steer.class == self.active_class || has_no_recipient(steer))
            .cloned()
            .collect()
    }

    pub fn total_duration(&self) -> Duration {
        self.usage_by_worker.iter().map(|worker_usage| worker_usage.duration).sum()
    }

    /// Returns whether an interrupt or a quota pause prevents the next turn.
    pub(super) fn is_paused(&self) -> bool {
        self.is_interrupted || (self.quota_pause.is_some() && !self.is_forced)
    }

    /// Adds a steer for the active class. `id` is the sequence number of its event.
    pub(super) fn add_steer(&mut self, id: Seq, text: Text) {
        self.steers.push(Steer { id, text, class: self.active_class.clone() });
    }

    /// Marks the steer `id` as delivered. Returns whether it was pending.
    pub(super) fn deliver_steer(&mut self, id: Seq) -> bool {
        let Some(index) = self.steers.iter().position(|steer| steer.id == id) else { return false };
        let steer = self.steers.remove(index);
        self.record_delivered(&steer.text);
        true
    }

    pub(super) fn discard_steers(&mut self) {
        self.steers.clear();
    }

    pub(super) fn record_delivered(&mut self, text: &Text) {
        let body = abridge_bytes(&text.body, limits::MAX_OUTPUT_TAIL_BYTES);
        self.delivered_messages.push(Text::new(text.origin.clone(), body));
        let excess_count = self.delivered_messages.len().saturating_sub(limits::MAX_PENDING_STEERS);
        self.delivered_messages.drain(..excess_count);
    }

    pub(super) fn set_interrupted(&mut self, is_interrupted: bool) {
        self.is_interrupted = is_interrupted;
    }

    /// Ends an interrupt or, if there is none, overrides the quota check for the next turn.
    pub(super) fn resume(&mut self) {
        self.is_forced = !self.is_interrupted;
        self.is_interrupted = false;
    }

    pub(super) fn allow_reserve(&mut self) {
        self.may_use_reserve = true;
    }

    pub(super) fn add_grant(&mut self, grant: Grant) {
        self.grants.push(grant);
    }

    /// Restarts the current session in a new conversation, with worker `to` or else the same worker.
    pub(super) fn restart_session(&mut self, to: Option<&WorkerProfile>, has_started: bool) {
        let Some(session) = self.current_session_mut() else { return };
        session.discard_conversation(has_started);
        if let Some(worker) = to {
            session.pin_worker(worker);
        }
    }

    /// Starts a new step, of `class` if `is_agent_step`. Undelivered steers are readdressed to the author.
    pub(super) fn on_state_entered(&mut self, is_agent_step: bool, class: Option<&Class>) {
        let author_session = self.sessions.iter().find(|session| session.worker.is_some());
        let author_class = author_session.and_then(|session| session.class.clone());
        for steer in &mut self.steers {
            steer.class.clone_from(&author_class);
        }
        self.active_class = if is_agent_step { class.cloned() } else { author_class };
        self.delivered_messages.clear();
    }

    pub(super) fn on_state_left(&mut self) {
        self.is_interrupted = false;
        self.quota_pause = None;
        self.is_forced = false;
    }

    pub(super) fn on_quota_resumed(&mut self) {
        self.quota_pause = None;
    }

    pub(super) fn on_worker_spawned(&mut self, conversation: Option<&Conversation>) {
        if let Some(session) = self.current_session_mut() {
            session.start_turn(conversation);
        }
    }

    /// Discards the conversations and slots, which are specific to a host.
    pub(super) fn on_host_abandoned(&mut self, has_started: bool) {
        for session in &mut self.sessions {
            session.discard_conversation(has_started);
            session.release_slot();
        }
    }

    /// Applies the result of a `run` that has not been superseded.
    pub(super) fn apply_routing_result(&mut self, result: &RoutingResult) {
        match result {
            RoutingResult::Routed { class, plan, .. } => {
                self.sessions.push(WorkerSession::new(class.clone(), plan.clone()));
            }
            RoutingResult::Dispatched { worker, harness, slot, .. } => {
                let Some(session) = self.current_session_mut() else { return };
                session.worker = Some(worker.clone());
                session.harness = Some(harness.clone());
                session.slot = *slot;
                self.is_forced = false;
            }
            RoutingResult::QuotaPaused { pause, .. } => self.quota_pause = Some(pause.clone()),
            // These results raise a decision.
            RoutingResult::RoutingFailed { .. }
            | RoutingResult::ReserveReached { .. }
            | RoutingResult::HarnessUnavailable { .. } => {}
        }
    }

    /// Applies a finished `turn`. Its usage counts even if `run` was superseded.
    pub(super) fn apply_turn_result(&mut self, run: &Run, turn: &TurnResult) {
        if let Job::Worktree(WorktreeJob::Turn { worker, .. }) = &run.job {
            self.add_turn_usage(worker, turn);
        }
        if !run.is_superseded()
            && let Some(session) = self.current_session_mut()
        {
            session.apply_turn_result(turn);
        }
    }

    fn current_session_mut(&mut self) -> Option<&mut WorkerSession> {
        let class = self.current_session()?.class.clone();
        self.sessions.iter_mut().find(|session| session.class == class)
    }

    fn add_turn_usage(&mut self, worker: &WorkerProfile, turn: &TurnResult) {
        match self.usage_by_worker.iter_mut().find(|total| total.worker == *worker) {
            Some(total) => {
                total.turn_count += 1;
                total.duration += turn.duration;
                total.usage = total.usage + turn.usage;
            }
            None => self.usage_by_worker.push(WorkerUsage {
                worker: worker.clone(),
                turn_count: 1,
                duration: turn.duration,
                usage: turn.usage,
            }),
        }
    }
}
