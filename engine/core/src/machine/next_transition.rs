//! Computes the next transition of a task from an ordered list of rules.

use super::runs::start_run;
use super::transitions::{self, complete_step};
use super::{answer, delegation, forge, merge, placement, prepare, raise_fault, run_result, step};
use crate::cause::Cause;
use crate::decision::Decision;
use crate::event::{Resource, Transition};
use crate::limits;
use crate::run::job::{DelegationJob, WorktreeJob};
use crate::run::result::Fault;
use crate::task::{CleanupMode, PendingInput, Phase, Task};
use crate::text::Origin;
use crate::workflow::{Step, Workflow, outcome};

/// The rules in order of precedence. Each may assume that all earlier rules were skipped.
const RULES: &[fn(&Task, &Workflow) -> RuleOutcome] = &[
    // These apply even if the task is held or has ended.
    record_remote_merge,
    handle_outage,
    reconcile_pull_request,
    tear_down_ended_task,
    wait_while_held,
    // These apply even while a run or a decision is in progress.
    end_in_terminal_state,
    handle_pending_input,
    start_pending_task,
    synchronize_delegated_task,
    handle_buffered_signal,
    handle_forge_event,
    capture_manual_changes,
    reconsider_merge_decision,
    wait_while_busy,
    // These must be satisfied before the step can advance.
    enforce_run_limit,
    acquire_lock,
    capture_command_changes,
];

enum RuleOutcome {
    /// This is the task's next transition.
    Emit(Box<Transition>),
    /// The task must wait, whatever the later rules would do.
    Wait,
    /// The rule does not apply.
    Skip,
}

impl RuleOutcome {
    fn emit(transition: Transition) -> Self {
        Self::Emit(Box::new(transition))
    }

    fn emit_or_wait(transition: Option<Transition>) -> Self {
        transition.map_or(Self::Wait, Self::emit)
    }

    fn emit_or_skip(transition: Option<Transition>) -> Self {
        transition.map_or(Self::Skip, Self::emit)
    }
}

/// Returns the next transition of `task`, or `None` if it has to wait.
pub(super) fn next_transition(task: &Task, workflow: &Workflow) -> Option<Transition> {
    for rule in RULES {
        match rule(task, workflow) {
            RuleOutcome::Emit(transition) => return Some(*transition),
            RuleOutcome::Wait => return None,
            RuleOutcome::Skip => {}
        }
    }
    step::next_transition(task, workflow)
}

pub(super) fn can_handle_signals(task: &Task) -> bool {
    task.phase == Phase::Active && !task.held && !task.is_merging()
}

fn record_remote_merge(task: &Task, _: &Workflow) -> RuleOutcome {
    RuleOutcome::emit_or_skip(delegation::record_remote_merge(task))
}

fn handle_outage(task: &Task, _: &Workflow) -> RuleOutcome {
    RuleOutcome::emit_or_skip(placement::handle_outage(task))
}

fn reconcile_pull_request(task: &Task, workflow: &Workflow) -> RuleOutcome {
    RuleOutcome::emit_or_skip(forge::reconcile_pull_request(task, workflow))
}

fn tear_down_ended_task(task: &Task, _: &Workflow) -> RuleOutcome {
    if task.terminal_status().is_none() {
        return RuleOutcome::Skip;
    }
    if task.run.is_some() {
        return RuleOutcome::Wait;
    }
    // The cleanup comes first, because the project's teardown may need the services.
    if let Some(mode) = task.git_state.pending_cleanup() {
        let discard = mode == CleanupMode::DiscardWork;
        RuleOutcome::emit(start_run(task, WorktreeJob::Clean { discard }))
    } else if task.services.running().is_some() {
        RuleOutcome::emit(start_run(task, WorktreeJob::StopServices))
    } else if delegation::needs_cancellation(task) {
        RuleOutcome::emit(start_run(task, DelegationJob::CancelDelegate))
    } else {
        RuleOutcome::Wait
    }
}

fn wait_while_held(task: &Task, _: &Workflow) -> RuleOutcome {
    if task.held { RuleOutcome::Wait } else { RuleOutcome::Skip }
}

fn end_in_terminal_state(task: &Task, workflow: &Workflow) -> RuleOutcome {
    match workflow.states[&task.state].step {
        Step::End(status) if task.phase == Phase::Active => RuleOutcome::emit(Transition::Ended { status }),
        _ => RuleOutcome::Skip,
    }
}

fn handle_pending_input(task: &Task, workflow: &Workflow) -> RuleOutcome {
    match task.step_state.pending_input() {
        None => RuleOutcome::Skip,
        Some(PendingInput::TimedOut) => {
            RuleOutcome::emit(complete_step(task, workflow, outcome::TIMEOUT, Origin::Engine, ""))
        }
        Some(PendingInput::Unhandled(event)) => {
            RuleOutcome::emit(transitions::resolve_transition(task, workflow, Cause::Outcome(event.clone())))
        }
        Some(PendingInput::DecisionResolved(decision, text)) => {
            RuleOutcome::emit(answer::handle_answer(task, workflow, decision, text))
        }
        Some(PendingInput::RunFinished(job, result)) => {
            RuleOutcome::emit_or_skip(run_result::handle_run_result(task, workflow, job, result))
        }
    }
}

/// Enters the first state once all dependencies have succeeded, and raises a decision for one that has not.
fn start_pending_task(task: &Task, workflow: &Workflow) -> RuleOutcome {
    let Phase::Pending(dependencies) = &task.phase else { return RuleOutcome::Skip };
    if dependencies.is_empty() {
        return RuleOutcome::emit(transitions::enter_state(task, workflow, &task.state, task.last.clone()));
    }
    if task.decision.is_some() {
        return RuleOutcome::Wait;
    }
    let decision = dependencies.iter().find_map(|(dependency, status)| {
        status.map(|status| Decision::Dependency { task: dependency.clone(), status })
    });
    RuleOutcome::emit_or_wait(decision.map(Transition::DecisionRaised))
}

fn synchronize_delegated_task(task: &Task, _: &Workflow) -> RuleOutcome {
    if task.spec.delegation.is_none() {
        return RuleOutcome::Skip;
    }
    RuleOutcome::emit_or_wait(delegation::next_transition(task))
}

fn handle_buffered_signal(task: &Task, workflow: &Workflow) -> RuleOutcome {
    if !can_handle_signals(task) {
        return RuleOutcome::Skip;
    }
    RuleOutcome::emit_or_skip(transitions::handle_buffered_signal(task, workflow))
}

fn handle_forge_event(task: &Task, workflow: &Workflow) -> RuleOutcome {
    match forge::next_transition(task, workflow) {
        Some(Transition::Started { .. }) if has_reached_run_limit(task) => RuleOutcome::Skip,
        transition => RuleOutcome::emit_or_skip(transition),
    }
}

/// Captures the changes with which the captain released the worktree during an agent step.
fn capture_manual_changes(task: &Task, _: &Workflow) -> RuleOutcome {
    if task.run.is_none() && task.step_state.needs_capture() && task.step_state.is_agent_step() {
        return RuleOutcome::emit(start_run(task, WorktreeJob::Capture));
    }
    RuleOutcome::Skip
}

/// Prevents the approval of a commit that predates a steer, or that lacks the captain's manual edits.
fn reconsider_merge_decision(task: &Task, workflow: &Workflow) -> RuleOutcome {
    if task.run.is_some() || !matches!(task.decision, Some(Decision::Merge { .. })) {
        return RuleOutcome::Skip;
    }
    if !task.crew.steers().is_empty() {
        return RuleOutcome::emit(merge::reject_to_worker(task, workflow));
    }
    if task.git_state.has_uncaptured_changes() && task.git_state.is_present() {
        return RuleOutcome::emit(start_run(task, WorktreeJob::Capture));
    }
    RuleOutcome::Skip
}

fn wait_while_busy(task: &Task, _: &Workflow) -> RuleOutcome {
    let has_timer = task.pause.is_some() || task.step_state.wake_at().is_some();
    if task.run.is_some() || task.decision.is_some() || has_timer {
        RuleOutcome::Wait
    } else {
        RuleOutcome::Skip
    }
}

fn enforce_run_limit(task: &Task, _: &Workflow) -> RuleOutcome {
    if !has_reached_run_limit(task) {
        return RuleOutcome::Skip;
    }
    let summary = "This step has reached its run limit: the worktree or the target keeps changing.";
    RuleOutcome::emit(raise_fault(Fault::new(summary, "")))
}

fn acquire_lock(task: &Task, workflow: &Workflow) -> RuleOutcome {
    let Some(name) = &workflow.states[&task.state].lock else { return RuleOutcome::Skip };
    match &task.lock {
        Some(reservation) if reservation.is_admitted => RuleOutcome::Skip,
        Some(_) => RuleOutcome::Wait,
        None if task.crew.is_interrupted() => RuleOutcome::Wait,
        None => RuleOutcome::emit(Transition::Queued { resource: Resource::Lock(name.clone()) }),
    }
}

/// Captures the changes of the preceding command, if the current step could otherwise lose them.
fn capture_command_changes(task: &Task, workflow: &Workflow) -> RuleOutcome {
    let is_at_risk = match workflow.states[&task.state].step {
        // A fork or a backup that is made during the wait must have the changes.
        Step::Wait | Step::Ask { .. } | Step::Sleep { .. } | Step::Children(_) => true,
        // If the host is lost, the task would continue elsewhere without the changes.
        Step::Command { .. } | Step::Agent { .. } => task.placement.assignment().is_some(),
        // An action captures for itself.
        Step::Action(_) | Step::End(_) => false,
    };
    if is_at_risk && prepare::has_uncaptured_command_changes(task, workflow) {
        return RuleOutcome::emit(start_run(task, WorktreeJob::Capture));
    }
    RuleOutcome::Skip
}

fn has_reached_run_limit(task: &Task) -> bool {
    task.step_state.run_count() >= limits::MAX_RUNS_PER_STEP
}
