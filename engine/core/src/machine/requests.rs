//! Authorizes and validates requests.

use std::collections::BTreeSet;

use crate::authorization::{Permission, authorize};
use crate::command::{Request, validate_text};
use crate::decision::{Choice, Decision};
use crate::error::CommandError;
use crate::event::{Input, Signal};
use crate::limits;
use crate::names::{Commit, Effort, HarnessName, Model, TaskId};
use crate::principal::Principal;
use crate::routing::WorkerProfile;
use crate::task::{Phase, Task};
use crate::text::truncate_chars;
use crate::workflow::{Step, Workflow};

/// Converts `request` into input events. Returns none if the task is already in the requested state.
pub(super) fn accept_request(
    task: &Task,
    workflow: &Workflow,
    actor: &Principal,
    request: Request,
) -> Result<Vec<Input>, CommandError> {
    authorize(actor, find_required_permission(&request, task))?;
    let status = task.status();
    let is_for_ended_tasks = matches!(request, Request::Archive | Request::Clean { .. });
    match (task.terminal_status().is_some(), is_for_ended_tasks) {
        (true, false) => return Err(CommandError::Ended(status)),
        (false, true) => return Err(CommandError::NotEnded(status)),
        (true, true) | (false, false) => {}
    }
    if let Some(delegation) = &task.spec.delegation
        && !is_handled_locally(task, &request)
    {
        return Err(CommandError::NotDelegated(delegation.mate.clone()));
    }
    let input = match request {
        Request::Relaunch { note } => {
            require_agent_step(task)?;
            let note = note.map(|text| accept_steer(task, workflow, text)).transpose()?;
            return Ok(note.into_iter().chain([Input::Relaunched {}]).collect());
        }
        Request::Steer { text }
            if task.step_state.is_agent_step()
                && matches!(
                    task.decision,
                    Some(Decision::Question { .. } | Decision::Unhandled { .. } | Decision::Fault(_))
                ) =>
        {
            Some(accept_answer(task, &text)?)
        }
        Request::Steer { text } => Some(accept_steer(task, workflow, text)?),
        Request::Interrupt => {
            require_agent_step(task)?;
            (!task.crew.is_interrupted()).then_some(Input::Interrupted {})
        }
        Request::Resume => {
            (task.crew.is_interrupted() || task.pause.is_some() || task.step_state.wake_at().is_some())
                .then_some(Input::ResumeRequested {})
        }
        Request::Failover { harness, model, effort } => {
            Some(accept_failover(task, actor, harness, model, effort)?)
        }
        Request::OverrideLimit if matches!(task.decision, Some(Decision::Budget { .. })) => {
            Some(accept_answer(task, Choice::GoAhead.as_str())?)
        }
        Request::AddDependencies { after } => accept_dependencies(task, after)?,
        Request::OverrideLimit => (!task.crew.may_use_reserve()).then_some(Input::LimitOverridden {}),
        Request::Signal(signal) => Some(accept_signal(task, workflow, signal)?),
        Request::Approve { commit } => {
            Some(Input::Approved { commit: resolve_approved_commit(task, commit)? })
        }
        Request::Revise { text }
            if matches!(
                task.decision,
                Some(Decision::Merge { .. } | Decision::Fault(_) | Decision::Unhandled { .. })
            ) && matches!(workflow.states[&task.state].step, Step::Action(_))
                && task.phase == Phase::Active =>
        {
            validate_text(&text)?;
            Some(Input::Revised { text })
        }
        // A waiting pull request can be approved, so it can also be revised.
        Request::Revise { text } if task.decision.is_none() && task.approvable_commit().is_some() => {
            Some(accept_steer(task, workflow, text)?)
        }
        Request::Answer { decision_seq: Some(decision_seq), .. } if decision_seq != task.decision_seq => {
            return Err(CommandError::StaleDecision);
        }
        Request::Revise { text } | Request::Answer { text, .. } => Some(accept_answer(task, &text)?),
        Request::Hold | Request::Cancel if task.is_merging() => return Err(CommandError::Merging),
        Request::Hold => (!task.held).then_some(Input::Held {}),
        Request::Release { capture_worktree } => task.held.then_some(Input::Released { capture_worktree }),
        Request::Cancel => Some(Input::Cancelled {}),
        Request::Archive => (!task.archived).then_some(Input::Archived {}),
        Request::Clean { .. } if let Some(host) = task.abandoned_worktree_host() => {
            return Err(CommandError::WorktreeOnAbandonedHost(host.clone()));
        }
        // A worktree that is still being created is not `is_present` yet.
        Request::Clean { discard } => {
            (task.last_run.0 > 0 && !task.git_state.is_cleaned()).then_some(Input::CleanRequested { discard })
        }
    };
    Ok(Vec::from_iter(input))
}

/// The home that handles a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestRoute {
    Local,
    /// The home of the task's second mate.
    Forward,
}

/// Returns which home handles `request`. [`decide`](super::decide) rejects a request that must be forwarded.
pub fn route_request(task: &Task, request: &Request) -> RequestRoute {
    if task.spec.delegation.is_none() || is_handled_locally(task, request) {
        RequestRoute::Local
    } else {
        RequestRoute::Forward
    }
}

/// Returns whether `request` applies to the local copy of a delegated task, rather than to the remote task.
fn is_handled_locally(task: &Task, request: &Request) -> bool {
    match request {
        Request::Archive | Request::AddDependencies { .. } => true,
        Request::Cancel => {
            // After a fault, such as a deleted home, the second mate may refuse every request.
            let is_unreachable =
                task.placement.outage().is_some() || matches!(task.decision, Some(Decision::Fault(_)));
            task.remote_status.is_none() || task.terminal_status().is_some() || is_unreachable
        }
        Request::Hold | Request::Clean { .. } => task.last_run.0 == 0,
        Request::Release { .. } => task.held,
        Request::Answer { .. } => {
            task.decision.as_ref().is_some_and(|decision| !matches!(decision, Decision::Remote { .. }))
        }
        Request::Signal(_)
        | Request::Approve { .. }
        | Request::Revise { .. }
        | Request::Steer { .. }
        | Request::Interrupt
        | Request::Resume
        | Request::Relaunch { .. }
        | Request::Failover { .. }
        | Request::OverrideLimit => false,
    }
}

/// Returns the permission that `request` requires in the current state of `task`.
fn find_required_permission(request: &Request, task: &Task) -> Permission {
    let is_worker_question = matches!(task.decision, Some(Decision::Question { .. }));
    let is_choice = |text: &str| task.decision.as_ref().is_some_and(|decision| decision.is_choice(text));
    match request {
        Request::Signal(_) => Permission::SignalTask,
        Request::Approve { .. } | Request::Revise { .. } => Permission::ResolveDecision,
        Request::Answer { .. } if !is_worker_question => Permission::ResolveDecision,
        // A steer that equals one of a decision's choices would answer it.
        Request::Steer { text } if !is_worker_question && is_choice(text) => Permission::ResolveDecision,
        Request::Release { .. } => Permission::ReleaseTask,
        Request::OverrideLimit => Permission::OverrideLimit,
        // Resuming a task that was not interrupted ends a pause early.
        Request::Resume if !task.crew.is_interrupted() => Permission::OverrideLimit,
        Request::Clean { discard: true } => Permission::DiscardWork,
        Request::Answer { .. }
        | Request::Steer { .. }
        | Request::Resume
        | Request::Clean { discard: false }
        | Request::Interrupt
        | Request::Relaunch { .. }
        | Request::Failover { .. }
        | Request::AddDependencies { .. }
        | Request::Hold
        | Request::Cancel
        | Request::Archive => Permission::ControlTask,
    }
}

fn accept_signal(task: &Task, workflow: &Workflow, signal: Signal) -> Result<Input, CommandError> {
    if workflow.is_reserved_event(&signal.name) {
        return Err(CommandError::ReservedSignal(signal.name));
    }
    let size = limits::checked_json_size(&signal.data).ok_or(CommandError::DataTooLarge)?;
    let buffered: usize =
        task.signals.iter().filter_map(|buffered| limits::checked_json_size(&buffered.data)).sum();
    let is_full = task.signals.len() >= limits::MAX_BUFFERED_SIGNALS
        || buffered + size > limits::MAX_BUFFERED_SIGNAL_BYTES;
    // A signal that the current state handles is accepted even if the buffer is full.
    let is_awaited = || {
        let cause = super::transitions::create_signal_cause(task.signals.len(), &signal);
        super::next_transition::can_handle_signals(task)
            && matches!(super::transitions::find_next_state(task, workflow, &cause), Ok(Some(_)))
    };
    if is_full && !is_awaited() {
        return Err(CommandError::TooManySignals);
    }
    Ok(Input::Signalled(signal))
}

/// Returns the commit that awaits approval. If `given` is set, it must be a prefix of that commit's hash.
pub fn resolve_approved_commit(task: &Task, given: Option<String>) -> Result<Commit, CommandError> {
    let Some(commit) = task.approvable_commit() else {
        return Err(CommandError::NothingToApprove(task.status()));
    };
    match given {
        Some(given) if !commit.has_prefix(&given) => {
            Err(CommandError::CommitMismatch { open: commit.clone(), given: truncate_chars(&given, 64) })
        }
        _ => Ok(commit.clone()),
    }
}

fn accept_answer(task: &Task, text: &str) -> Result<Input, CommandError> {
    validate_text(text)?;
    let decision = task.decision.as_ref().ok_or_else(|| CommandError::NothingToAnswer(task.status()))?;
    let choices = decision.choices();
    let text = text.trim();
    // A candidate can be selected by its harness name alone.
    let is_match =
        |choice: &&String| choice.split(':').next().is_some_and(|name| name.eq_ignore_ascii_case(text));
    match choices.iter().find(|choice| *choice == text).or_else(|| choices.iter().find(is_match)) {
        Some(_)
            if matches!(decision, Decision::Reserve { .. })
                && text.eq_ignore_ascii_case(Choice::GoAhead.as_str()) =>
        {
            Ok(Input::LimitOverridden {})
        }
        Some(choice) => Ok(Input::Answered { text: choice.clone() }),
        None if matches!(decision, Decision::Merge { .. }) => Err(CommandError::AnswerToMerge),
        None if task.accepts_free_text() => Ok(Input::Answered { text: text.to_owned() }),
        None => Err(CommandError::UnknownChoice { given: truncate_chars(text, 80), choices }),
    }
}

fn accept_dependencies(task: &Task, after: Vec<TaskId>) -> Result<Option<Input>, CommandError> {
    let after: Vec<_> =
        BTreeSet::from_iter(after).into_iter().filter(|other| !task.spec.after.contains(other)).collect();
    match task.phase {
        _ if after.is_empty() => Ok(None),
        _ if after.len() + task.spec.after.len() > limits::MAX_DEPENDENCIES => {
            Err(CommandError::TooManyDependencies)
        }
        Phase::Pending(_) => Ok(Some(Input::DependenciesAdded { after })),
        Phase::Active | Phase::Ended(_) => Err(CommandError::AlreadyStarted),
    }
}

fn require_agent_step(task: &Task) -> Result<(), CommandError> {
    task.step_state.is_agent_step().ok_or(CommandError::NotInAgentStep)
}

fn accept_steer(task: &Task, workflow: &Workflow, text: String) -> Result<Input, CommandError> {
    validate_text(&text)?;
    match task.crew.steers().len() {
        _ if !workflow.needs_worker() => Err(CommandError::NoWorker),
        _ if task.is_merging() => Err(CommandError::Merging),
        limits::MAX_PENDING_STEERS.. => Err(CommandError::TooManySteers),
        _ => Ok(Input::Steered { text }),
    }
}

/// Selects the worker to fail over to. A `harness` in the rule inherits the rule's model and effort.
///
/// Only the captain may select a worker outside the rule.
fn accept_failover(
    task: &Task,
    actor: &Principal,
    harness: Option<HarnessName>,
    model: Option<Model>,
    effort: Option<Effort>,
) -> Result<Input, CommandError> {
    let session = task.crew.current_session().ok_or(CommandError::NoWorker)?;
    let is_named = |worker: &WorkerProfile| {
        harness.as_ref().is_none_or(|name| *name == worker.harness)
            && (model.is_none() || model == worker.model)
    };
    let current_worker = session.current_worker();
    let mut alternatives = session.alternatives_to(current_worker);
    // Order the candidates starting after the current worker, with those on another harness first.
    alternatives.rotate_left(
        session.plan.candidates.iter().position(|candidate| candidate == current_worker).unwrap_or(0),
    );
    alternatives.sort_by_key(|other| other.harness == current_worker.harness);
    let listed =
        alternatives.into_iter().chain(harness.is_some().then(|| current_worker.clone())).find(is_named);
    let base = listed.or_else(|| harness.map(WorkerProfile::new)).ok_or(CommandError::NoOtherCandidate)?;
    let to = WorkerProfile { model: model.or(base.model), effort: effort.or(base.effort), ..base };
    if !session.plan.candidates.contains(&to) {
        authorize(actor, Permission::FailOverOutsideRule)?;
    }
    Ok(Input::FailedOver { to })
}
