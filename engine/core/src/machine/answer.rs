//! Converts the answer to a decision into a transition.

use super::transitions::{complete_step, resolve_with_retry};
use super::{agent, placement};
use crate::cause::Cause;
use crate::decision::{Choice, Decision};
use crate::event::{RerunReason, Transition};
use crate::status::TerminalStatus;
use crate::task::Task;
use crate::text::{Origin, Text};
use crate::workflow::{Action, Step, Workflow, outcome};

pub(super) fn handle_answer(
    task: &Task,
    workflow: &Workflow,
    decision: &Decision,
    answer: &Text,
) -> Transition {
    let text = answer.body.as_str();
    let rerun = |reason| Transition::RerunScheduled { reason };
    match (decision, Choice::parse(text)) {
        (Decision::Merge { .. }, _) => {
            complete_step(task, workflow, outcome::REJECTED, answer.origin.clone(), text)
        }
        (Decision::Ask { choices, .. }, _) => {
            let name = choices.iter().find(|choice| choice.as_str() == text).unwrap_or(&choices[0]).clone();
            resolve_with_retry(task, workflow, Cause::Choice, task.last.with_name(name))
        }
        (_, Some(Choice::GiveUp)) => Transition::Ended { status: TerminalStatus::Failed },
        (Decision::Unreachable { .. }, Some(Choice::Wait)) => Transition::Retried {},
        (Decision::Unreachable { .. }, _) => placement::move_to_host(task, text),
        (Decision::Budget { .. }, _) => Transition::BudgetRenewed {},
        (Decision::Class { .. }, Some(Choice::Retry)) => Transition::Retried {},
        (Decision::Class { .. }, _) => Transition::RuleSelected { rule: text.to_owned() },
        (Decision::Harness { alternatives, .. }, _) => {
            match alternatives.iter().find(|alternative| alternative.to_string() == text) {
                Some(alternative) => Transition::Reassigned { to: alternative.clone() },
                None if task.step_state.turn().is_some() => rerun(RerunReason::Retry),
                None => Transition::Retried {},
            }
        }
        (Decision::Permission { request }, Some(Choice::Allow)) => {
            Transition::PermissionGranted { request: Some(request.clone()) }
        }
        (Decision::Permission { .. }, Some(Choice::AllowAll)) => {
            Transition::PermissionGranted { request: None }
        }
        (Decision::Permission { request }, Some(Choice::Deny)) => rerun(RerunReason::PermissionDecided {
            request: Text::new(Origin::Worker, request),
            is_allowed: false,
        }),
        (Decision::Dependency { task, .. }, _) => Transition::DependencyWaived { task: task.clone() },
        (Decision::UnknownOutcome {}, Some(Choice::Done)) => {
            complete_step(task, workflow, outcome::OK, Origin::Engine, "")
        }
        (Decision::Question { message }, Some(Choice::Done)) => {
            complete_step(task, workflow, outcome::DONE, Origin::Worker, &message.body)
        }
        // Retrying a fault that the worker did not cause needs no new turn.
        (Decision::Fault(_), Some(Choice::Retry)) if !agent::needs_another_turn(task) => {
            Transition::Retried {}
        }
        (
            Decision::Unhandled { .. } | Decision::Fault(_) | Decision::UnknownOutcome {},
            Some(Choice::Retry),
        ) => rerun(RerunReason::Retry),
        _ => forward_to_worker(task, workflow, answer),
    }
}

/// Sends free text to the worker. Outside an agent step, it gets there through the workflow's transitions.
fn forward_to_worker(task: &Task, workflow: &Workflow, answer: &Text) -> Transition {
    let complete = |name| complete_step(task, workflow, name, answer.origin.clone(), &answer.body);
    match workflow.states[&task.state].step {
        Step::Action(Action::Check) => complete(outcome::FAILED),
        Step::Action(_) => complete(outcome::REJECTED),
        _ => Transition::RerunScheduled { reason: RerunReason::Answer { text: answer.clone() } },
    }
}
