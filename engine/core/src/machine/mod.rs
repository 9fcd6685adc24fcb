//! The task state machine, which converts a command into events.
//!
//! A command is validated and recorded as one event. Then [`next_transition::next_transition`] is called until it
//! returns `None`. Every transition therefore depends only on the task and its workflow, and a held or
//! restarted task continues on the next call.

mod agent;
mod answer;
mod children;
mod delegation;
mod forge;
mod internal_commands;
mod merge;
mod next_transition;
mod placement;
mod prepare;
mod replay;
mod requests;
mod run_result;
mod runs;
mod step;
mod transitions;
mod upgrade;
mod workflow_test;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::replay::{Divergence, ReplayComparison};
pub use self::requests::{RequestRoute, resolve_approved_commit, route_request};
pub use self::workflow_test::{TestResult, run_tests};
use crate::authorization::{Permission, authorize};
use crate::command::{Command, validate_text};
use crate::decision::Decision;
use crate::error::CommandError;
use crate::event::{Event, EventEnvelope, Input, Transition};
use crate::limits;
use crate::names::{Seq, TaskId};
use crate::principal::Principal;
use crate::run::result::Fault;
use crate::settings::Settings;
use crate::task::Task;
use crate::task_spec::TaskSpec;
use crate::workflow::Workflow;

/// The external inputs that a command needs.
pub struct Context<'a> {
    pub workflow: &'a Workflow,
    pub now: Timestamp,
    /// The sequence number of the last event in the log.
    pub head: Seq,
    /// The task's current settings. If they differ from `Task::settings`, the change is recorded.
    pub settings: &'a Arc<Settings>,
}

/// The events of an accepted command, and the task with those events applied.
#[derive(Debug)]
pub struct Accepted {
    pub task: Task,
    pub envelopes: Vec<EventEnvelope>,
}

/// Creates task `id` from `spec`.
pub fn create_task(
    id: TaskId,
    spec: TaskSpec,
    actor: Principal,
    context: &Context<'_>,
) -> Result<Accepted, CommandError> {
    authorize(&actor, Permission::AddTask)?;
    if spec.after.len() > limits::MAX_DEPENDENCIES {
        return Err(CommandError::TooManyDependencies);
    }
    validate_text(&spec.brief)?;
    if let Some(note) = spec.fork.as_ref().and_then(|fork| fork.note.as_ref()) {
        validate_text(&note.body)?;
        if !context.workflow.needs_worker() {
            return Err(CommandError::NoWorker);
        }
    }
    let event = Event::Input(Input::Briefed(Arc::new(spec)));
    let envelope = EventEnvelope { seq: context.head.next(), at: context.now, task: Some(id), actor, event };
    let task = Task::from_briefed_event(&envelope).expect("the event is `Briefed`");
    let mut accepted = Accepted { task, envelopes: vec![envelope] };
    accepted.advance(context);
    Ok(accepted)
}

/// Validates `command` and returns its events. A stale or no-op command has none.
pub fn decide(task: &Task, command: Command, context: &Context<'_>) -> Result<Accepted, CommandError> {
    let events = match command {
        Command::Request(actor, request) => {
            requests::accept_request(task, context.workflow, &actor, request)?
                .into_iter()
                .map(|input| (actor.clone(), Event::Input(input)))
                .collect()
        }
        Command::Upgrade(actor, old) => {
            match upgrade::accept_upgrade(task, &actor, &old, context.workflow)? {
                Some(input) => vec![(actor, Event::Input(input))],
                None => Vec::new(),
            }
        }
        Command::InternalCommand(command) => {
            internal_commands::accept_internal_command(task, command, context.now).into_iter().collect()
        }
        Command::ObservePr(actor, pr, observation) => {
            authorize(&actor, Permission::ObserveTaskPullRequest)?;
            forge::accept_observation(task, &pr, observation, context)
                .into_iter()
                .map(|event| (actor.clone(), event))
                .collect()
        }
    };
    let mut accepted = Accepted { task: task.clone(), envelopes: Vec::new() };
    let is_outdated =
        task.pr.is_some() && task.terminal_status().is_none() && task.settings != *context.settings;
    // A pull request can wait for days without an event, so every poll also refreshes the settings.
    if !events.is_empty() || is_outdated {
        for (actor, event) in events {
            accepted.append_event(actor, event, context);
        }
        accepted.advance(context);
    }
    Ok(accepted)
}

impl Accepted {
    fn append_event(&mut self, actor: Principal, event: Event, context: &Context<'_>) {
        let seq = self.envelopes.last().map_or(context.head, |last| last.seq).next();
        let envelope = EventEnvelope { seq, at: context.now, task: Some(self.task.id.clone()), actor, event };
        self.task.apply(&envelope);
        self.envelopes.push(envelope);
    }

    fn advance(&mut self, context: &Context<'_>) {
        if self.task.settings != *context.settings {
            let settings = Input::Reconfigured(Arc::clone(context.settings));
            self.append_event(Principal::Engine, Event::Input(settings), context);
        }
        for _ in 0..limits::MAX_TRANSITIONS_PER_COMMAND {
            let Some(transition) = next_transition::next_transition(&self.task, context.workflow) else {
                return;
            };
            self.append_event(Principal::Engine, Event::Transition(transition), context);
        }
        let fault = Fault::new("The workflow loops without running or waiting for anything.", "");
        self.append_event(Principal::Engine, Event::Transition(raise_fault(fault)), context);
    }
}

fn raise_fault(fault: Fault) -> Transition {
    Transition::DecisionRaised(Decision::Fault(fault))
}
