//! Applies events to a task. This needs no workflow and makes no decisions.
//!
//! Each component changes its own state. These modules route an event to the components that it affects.

mod input;
mod resets;
mod run_result;
mod transition;

use super::{ChildrenState, Crew, EventPosition, GitState, Phase, Placement, ServicesState, StepState, Task};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::cause::Cause;
use crate::event::{Event, EventEnvelope, Input};
use crate::forge::PrSnapshot;
use crate::names::{RunId, Seq};
use crate::run::result::Usage;
use crate::task_spec::Fork;

impl Task {
    /// Applies `envelope` to `task`, or creates the task if it is `None`.
    pub fn fold(task: &mut Option<Self>, envelope: &EventEnvelope) {
        match task {
            Some(task) => task.apply(envelope),
            None => *task = Self::from_briefed_event(envelope),
        }
    }

    /// Creates a task from a `Briefed` event. Returns `None` for any other event.
    pub(crate) fn from_briefed_event(envelope: &EventEnvelope) -> Option<Self> {
        let Event::Input(Input::Briefed(spec)) = &envelope.event else { return None };
        let position = EventPosition { seq: envelope.seq, at: envelope.at };
        let mut task = Self {
            id: envelope.task.clone()?,
            spec: Arc::clone(spec),
            author: spec.author.clone().unwrap_or_else(|| (&envelope.actor).into()),
            settings: Arc::default(),
            created: position,
            updated: position,
            phase: Phase::Pending(spec.after.iter().map(|task| (task.clone(), None)).collect()),
            state: spec.start.clone(),
            visits: BTreeMap::new(),
            last: Cause::Start,
            entered_at: envelope.at,
            previous_state: None,
            results: BTreeMap::new(),
            held: spec.held,
            archived: false,
            signals: Vec::new(),
            step_state: StepState::default(),
            decision: None,
            decision_seq: Seq::default(),
            reservation: None,
            lock: None,
            run: None,
            last_run: RunId::default(),
            turn_count: 0,
            stdout_run: None,
            crew: Crew::new(spec.plan.clone()),
            last_message: None,
            git_state: GitState::default(),
            pr: None,
            pause: None,
            services: ServicesState::default(),
            children: ChildrenState::default(),
            budget_baseline: Usage::default(),
            placement: Placement::default(),
            remote_status: None,
        };
        if let Some(fork) = &spec.fork {
            task.apply_fork(fork);
        }
        Some(task)
    }

    pub fn apply(&mut self, envelope: &EventEnvelope) {
        if self.step_state.timeout().is_some() && self.is_waiting() {
            // A backward clock change adds no elapsed time.
            let elapsed = envelope.at.duration_since(self.updated.at).try_into().unwrap_or(Duration::ZERO);
            self.step_state.add_elapsed(elapsed);
        }
        self.updated = EventPosition { seq: envelope.seq, at: envelope.at };
        match &envelope.event {
            Event::Input(input) => self.apply_input(input, &envelope.actor),
            Event::Progress(progress) => self.apply_progress(progress),
            Event::RunResult(result) => self.apply_run_result(result),
            Event::Transition(transition) => self.apply_transition(transition),
            // These events do not change a task.
            Event::Home(_) | Event::Note(_) | Event::Mate(_) => {}
        }
    }

    fn apply_fork(&mut self, fork: &Fork) {
        self.last = fork.last.clone();
        self.visits = fork.visits.clone();
        self.results = fork.results.clone();
        self.git_state = GitState::new(fork.branch_state.clone());
        if let Some(note) = &fork.note {
            self.crew.add_steer(self.created.seq, note.clone());
        }
    }

    fn apply_pr_snapshot(&mut self, snapshot: &PrSnapshot) {
        let Some(pr) = &mut self.pr else { return };
        pr.apply_snapshot(snapshot, self.settings.ignored_checks(), self.updated.at);
        // The forge is responding again. A pause in an agent step has another cause, so it is kept.
        if !self.step_state.is_agent_step() {
            self.pause = None;
        }
    }
}
