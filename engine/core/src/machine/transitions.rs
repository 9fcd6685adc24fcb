//! Resolves workflow events to transitions.

use serde_json::Value;

use super::raise_fault;
use crate::cause::{Cause, WorkflowEvent};
use crate::decision::Decision;
use crate::event::{Signal, Transition};
use crate::names::{EventName, StateName};
use crate::run::result::Fault;
use crate::task::{Phase, Task};
use crate::template;
use crate::text::{Origin, Text};
use crate::workflow::{State, Step, Workflow};

/// Returns the target of the first route whose guard is true. The state's routes precede those in `[on]`.
pub(super) fn find_next_state<'a>(
    task: &Task,
    workflow: &'a Workflow,
    cause: &Cause,
) -> Result<Option<&'a StateName>, Fault> {
    let Some(name) = cause.name() else { return Ok(Some(&workflow.start)) };
    let state = &workflow.states[&task.state];
    let is_choice = state.choices().any(|choice| choice == name);
    if matches!(cause, Cause::Signal { .. } | Cause::Forge(_)) && is_choice {
        return Ok(None);
    }
    let variables = std::cell::LazyCell::new(|| task.guard_variables(workflow, cause));
    for route in workflow.routes(&task.state, name) {
        let Some(guard) = &route.guard else { return Ok(Some(&route.to)) };
        let guard_fault = |error| Fault::new(format!("The guard `{guard}` cannot be evaluated."), error);
        if template::evaluate_guard(guard, &variables).map_err(guard_fault)? {
            return Ok(Some(&route.to));
        }
    }
    Ok(None)
}

pub(super) fn enter_state(task: &Task, workflow: &Workflow, state: &StateName, cause: Cause) -> Transition {
    let State { step, timeout, lock, .. } = &workflow.states[state];
    let result = match task.phase {
        Phase::Active => cause.result_name(&workflow.states[&task.state]).cloned(),
        Phase::Pending(_) | Phase::Ended(_) => None,
    };
    Transition::Entered {
        state: state.clone(),
        result,
        cause,
        timeout: *timeout,
        lock: lock.clone(),
        is_agent_step: matches!(step, Step::Agent { .. }),
        class: if let Step::Agent { class, .. } = step { class.clone() } else { None },
    }
}

/// Resolves an outcome or choice, applying the state's `retry` first. An event with no route raises a
/// decision.
pub(super) fn resolve_with_retry(
    task: &Task,
    workflow: &Workflow,
    create_cause: fn(WorkflowEvent) -> Cause,
    event: WorkflowEvent,
) -> Transition {
    if !event.output.origin.is_trusted()
        && let Some(retry) = &workflow.states[&task.state].retry
        && let Some(delay) = retry.delay_after(&event.name, task.step_state.retry_count())
    {
        return Transition::RetryScheduled { outcome: event.name, delay };
    }
    resolve_transition(task, workflow, create_cause(event))
}

pub(super) fn resolve_transition(task: &Task, workflow: &Workflow, cause: Cause) -> Transition {
    match (find_next_state(task, workflow, &cause), cause.to_workflow_event()) {
        (Ok(Some(state)), _) => enter_state(task, workflow, state, cause),
        (Ok(None), Some(WorkflowEvent { name, output, data })) => {
            Transition::DecisionRaised(Decision::Unhandled { outcome: name, output, data })
        }
        (Ok(None), None) => unreachable!("`Cause::Start` always resolves to the start state"),
        (Err(fault), _) => raise_fault(fault),
    }
}

/// Completes the step with the built-in outcome `name`.
pub(super) fn complete_step(
    task: &Task,
    workflow: &Workflow,
    name: &'static str,
    origin: Origin,
    output: &str,
) -> Transition {
    let event = WorkflowEvent {
        name: EventName::builtin(name),
        output: Text::new(origin, output),
        data: Value::Null,
    };
    resolve_with_retry(task, workflow, Cause::Outcome, event)
}

/// Returns the transition for the oldest buffered signal that the current state handles.
pub(super) fn handle_buffered_signal(task: &Task, workflow: &Workflow) -> Option<Transition> {
    let state = &workflow.states[&task.state];
    let has_route =
        |signal: &Signal| state.on.contains_key(&signal.name) || workflow.on.contains_key(&signal.name);
    let mut guard_fault = None;
    for (index, signal) in task.signals.iter().enumerate().filter(|(_, signal)| has_route(signal)) {
        let cause = create_signal_cause(index, signal);
        match find_next_state(task, workflow, &cause) {
            Ok(Some(state)) => return Some(enter_state(task, workflow, state, cause)),
            Ok(None) => {}
            Err(fault) => guard_fault = guard_fault.or(Some(fault)),
        }
    }
    // A guard error caused by a signal must not interrupt a step or replace another decision.
    let is_idle = task.decision.is_none() && task.run.is_none() && task.reservation.is_none();
    if is_idle && state.step == Step::Wait { guard_fault.map(raise_fault) } else { None }
}

pub(super) fn create_signal_cause(index: usize, signal: &Signal) -> Cause {
    Cause::Signal { index, name: signal.name.clone(), data: signal.data.clone() }
}
