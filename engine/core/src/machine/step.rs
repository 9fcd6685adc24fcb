//! Advances the step of a task's current state, once no rule takes precedence.

use super::prepare::next_preparation_job;
use super::runs::{start_run, with_reservation};
use super::transitions::complete_step;
use super::{agent, children, merge, raise_fault};
use crate::decision::Decision;
use crate::event::Transition;
use crate::run::job::{HostJob, WorktreeJob};
use crate::run::result::Fault;
use crate::task::Task;
use crate::template::{self, TemplateError};
use crate::text::Origin;
use crate::workflow::{Action, InvalidWakeTime, Step, WakeTime, Workflow, outcome};

pub(super) fn next_transition(task: &Task, workflow: &Workflow) -> Option<Transition> {
    match &workflow.states[&task.state].step {
        // The pull request's checks may never pass, so pending steers must not wait for them.
        Step::Wait if task.pr.is_some() && !task.crew.steers().is_empty() => {
            match merge::reject_to_worker(task, workflow) {
                transition @ Transition::Entered { .. } => Some(transition),
                _ => None,
            }
        }
        Step::Wait | Step::End(_) => None,
        Step::Agent { class, .. } => agent::next_transition(task, workflow, class.as_ref()),
        // A report delivers no commit, so the worktree is not captured.
        Step::Action(Action::Report) => merge::next_transition(task, workflow, Action::Report),
        Step::Command { .. } | Step::Action(_) if task.needs_host() => {
            with_reservation(task, task.worker_resource(), HostJob::ConnectHost)
        }
        Step::Command { .. } => {
            Some(start_run(task, next_preparation_job(task).unwrap_or(WorktreeJob::Command.into())))
        }
        Step::Action(action) => match next_preparation_job(task) {
            Some(job) => Some(start_run(task, job)),
            None if task.git_state.has_uncaptured_changes() => Some(start_run(task, WorktreeJob::Capture)),
            None => merge::next_transition(task, workflow, *action),
        },
        Step::Ask { question } => Some(raise_question(task, workflow, question)),
        Step::Sleep { .. } if task.step_state.has_slept() => {
            Some(complete_step(task, workflow, outcome::OK, Origin::Engine, ""))
        }
        Step::Sleep { until } => Some(match resolve_wake_time(task, workflow, until) {
            Ok(until) => Transition::SleepStarted { until },
            Err(error) => raise_fault(Fault::new("The sleep duration cannot be evaluated.", error)),
        }),
        Step::Children(step) => children::next_transition(task, workflow, step),
    }
}

/// Why the template of a `sleep` step yields no wake time.
#[derive(Debug, thiserror::Error)]
pub(super) enum SleepError {
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error(transparent)]
    InvalidTime(#[from] InvalidWakeTime),
}

pub(super) fn resolve_wake_time(
    task: &Task,
    workflow: &Workflow,
    until: &str,
) -> Result<WakeTime, SleepError> {
    let (text, _origin) = template::render_unquoted(until, &task.variables(workflow, &task.last))?;
    Ok(text.parse()?)
}

fn raise_question(task: &Task, workflow: &Workflow, question: &str) -> Transition {
    match template::render(question, &task.variables(workflow, &task.last)) {
        Ok(question) => {
            let choices = workflow.states[&task.state].choices().cloned().collect();
            Transition::DecisionRaised(Decision::Ask { question, choices })
        }
        Err(error) => raise_fault(Fault::new("The question cannot be rendered.", error)),
    }
}
