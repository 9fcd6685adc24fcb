//! Replays a task's recorded inputs under an edited workflow, to find the first divergence.

use std::sync::Arc;

use serde::Serialize;

use super::next_transition::next_transition;
use crate::decision::Decision;
use crate::error::CommandError;
use crate::event::{Event, EventEnvelope, Input, Transition};
use crate::names::{Seq, StateName};
use crate::run::result::{RunResult, TurnStatus, WorktreeResult};
use crate::task::Task;
use crate::workflow::Workflow;

pub struct ReplayComparison<'a> {
    edited: &'a Workflow,
    task: Option<Task>,
}

/// The first point at which the workflows diverge. Later events depend on the recorded path and are not
/// compared.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Divergence {
    pub seq: Seq,
    pub state: StateName,
    /// `None` if the task waited.
    pub recorded: Option<Event>,
    pub edited: Option<Event>,
}

impl<'a> ReplayComparison<'a> {
    pub fn new(edited: &'a Workflow) -> Self {
        Self { edited, task: None }
    }

    /// Replays the task's next event, and returns the divergence that it reveals, if any.
    pub fn replay_event(&mut self, envelope: &EventEnvelope) -> Result<Option<Divergence>, CommandError> {
        let Some(task) = &mut self.task else {
            self.task = Task::from_briefed_event(envelope).map(|task| self.adapt_task(task)).transpose()?;
            return Ok(None);
        };
        let compute_transition = || next_transition(task, self.edited).map(Event::Transition);
        let is_overdue = |deadline: jiff::Timestamp| deadline < envelope.at;
        let (recorded, edited) = match &envelope.event {
            Event::Input(Input::Upgraded { .. }) => return Ok(None),
            // These are recorded together with the preceding event, with no transition in between.
            Event::Input(Input::Reconfigured(_) | Input::Relaunched {})
            | Event::Note(_)
            | Event::Home(_)
            | Event::Mate(_) => (None, None),
            Event::Transition(_) => (Some(envelope.event.clone()), compute_transition()),
            Event::Input(Input::TimedOut {}) if task.deadline().is_none_or(|at| at > envelope.at) => {
                (Some(envelope.event.clone()), compute_transition())
            }
            Event::Input(Input::TimedOut {}) => (None, compute_transition()),
            Event::RunResult(RunResult::Worktree(WorktreeResult::TurnEnded(turn)))
                if task.step_state.remaining_time().is_some_and(|remaining| remaining < turn.duration)
                    && turn.status == TurnStatus::Completed =>
            {
                (None, Some(Event::Input(Input::TimedOut {})))
            }
            _ => (
                None,
                compute_transition().or_else(|| {
                    task.deadline().is_some_and(is_overdue).then_some(Event::Input(Input::TimedOut {}))
                }),
            ),
        };
        match (&recorded, &edited) {
            (None, None) => task.apply(envelope),
            (Some(recorded), Some(edited)) if is_same_transition(recorded, edited) => {
                task.apply(&EventEnvelope { event: edited.clone(), ..envelope.clone() });
            }
            _ => {
                let seq = if recorded.is_some() { envelope.seq } else { task.updated.seq };
                return Ok(Some(Divergence { seq, state: task.state.clone(), recorded, edited }));
            }
        }
        Ok(None)
    }

    /// Returns a divergence if the edited workflow has another transition after the last recorded event.
    pub fn finish(self) -> Option<Divergence> {
        let task = self.task?;
        let edited = Some(Event::Transition(next_transition(&task, self.edited)?));
        Some(Divergence { seq: task.updated.seq, state: task.state, recorded: None, edited })
    }

    fn adapt_task(&self, mut task: Task) -> Result<Task, CommandError> {
        let spec = Arc::make_mut(&mut task.spec);
        spec.inputs = self.edited.migrate_inputs(&spec.inputs)?;
        if spec.fork.is_none() || !self.edited.states.contains_key(&spec.start) {
            spec.start = self.edited.start.clone();
            task.state = self.edited.start.clone();
        }
        Ok(task)
    }
}

/// Returns whether two events are equivalent. State options such as `timeout` are ignored until they take
/// effect. The text of a fault is ignored, because its wording depends on the version that recorded it.
fn is_same_transition(recorded: &Event, edited: &Event) -> bool {
    match (recorded, edited) {
        (
            Event::Transition(Transition::Entered { state: a, cause: x, .. }),
            Event::Transition(Transition::Entered { state: b, cause: y, .. }),
        ) => (a, x) == (b, y),
        (
            Event::Transition(Transition::DecisionRaised(Decision::Fault(_))),
            Event::Transition(Transition::DecisionRaised(Decision::Fault(_))),
        ) => true,
        _ => recorded == edited,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::raise_fault;
    use crate::run::result::Fault;

    fn create_fault_event(summary: &str) -> Event {
        Event::Transition(raise_fault(Fault::new(summary, "")))
    }

    #[test]
    fn reworded_fault_is_the_same_transition() {
        assert!(is_same_transition(&create_fault_event("Old text."), &create_fault_event("New text.")));
    }

    #[test]
    fn fault_differs_from_another_decision() {
        let decision = Event::Transition(Transition::DecisionRaised(Decision::UnknownOutcome {}));
        assert!(!is_same_transition(&create_fault_event("Old text."), &decision));
    }
}
