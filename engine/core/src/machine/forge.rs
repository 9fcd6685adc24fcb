//! Derives forge events, and the runs that must precede them, from the state of a pull request.

use serde_json::Value;

use super::runs::start_run;
use super::transitions::{self, complete_step};
use super::{Context, raise_fault};
use crate::cause::{Cause, WorkflowEvent};
use crate::decision::Decision;
use crate::event::{Event, Input, Note, Transition};
use crate::forge::{
    self, BlockReason, CheckWaitPhase, CiStatus, CommentKind, MergeReadiness, MergeStatus, PrObservation,
    PrRef,
};
use crate::limits;
use crate::names::EventName;
use crate::run::job::{ForgeJob, Job, PrFailureKind};
use crate::run::result::Fault;
use crate::task::{PullRequestState, Task};
use crate::text::{Origin, Text, abridge_bytes};
use crate::workflow::{Action, Step, Workflow, outcome};

/// Returns the events for `observation` of the task's pull request, or none if nothing has changed.
pub(super) fn accept_observation(
    task: &Task,
    address: &PrRef,
    observation: PrObservation,
    context: &Context<'_>,
) -> Vec<Event> {
    let Some(pr) = task.pr.as_ref().filter(|pr| pr.address == *address && task.is_live()) else {
        return Vec::new();
    };
    let (input, summary) = match observation {
        PrObservation::Deleted if pr.is_deleted() => return Vec::new(),
        PrObservation::Deleted => (Input::PrDeleted {}, Some(forge::describe_deletion(&pr.address))),
        PrObservation::Unreadable { reason } if pr.poll_error() == Some(reason.as_str()) => {
            return Vec::new();
        }
        PrObservation::Unreadable { reason } => (Input::PrUnreadable { reason }, None),
        PrObservation::Found { mut snapshot, mut comments } => {
            comments.retain(|comment| !pr.seen_comment_ids().contains(&comment.id));
            // The forge briefly reports a conflicting pull request as unknown whenever the target moves.
            if pr.snapshot().is_some_and(|last| {
                last.head == snapshot.head && last.merge_status == MergeStatus::Conflicting
            }) && snapshot.merge_status == MergeStatus::Unknown
            {
                snapshot.merge_status = MergeStatus::Conflicting;
            }
            let grace_period =
                context.settings.project.as_ref().map_or_default(|project| project.pr.ci_grace_period);
            let phase = pr.check_wait_phase_at(context.now, grace_period);
            if comments.is_empty()
                && pr.snapshot() == Some(&snapshot)
                && pr.check_wait_phase() == phase
                && pr.poll_error().is_none()
                && !pr.has_unfetched_history()
            {
                return Vec::new();
            }
            let summary = forge::describe_changes(
                &pr.address,
                pr.snapshot(),
                &snapshot,
                &comments,
                context.settings.ignored_checks(),
            );
            (Input::PrObserved { snapshot, check_wait_phase: phase, comments }, summary)
        }
    };
    [Event::Input(input)].into_iter().chain(summary.map(Note::info)).collect()
}

/// Returns the transition that records a merge, or that dequeues a merge that is no longer authorized.
pub(super) fn reconcile_pull_request(task: &Task, workflow: &Workflow) -> Option<Transition> {
    if task.is_merging() {
        return None;
    }
    let pr = task.pr.as_ref()?;
    if task.merge_readiness()? == MergeReadiness::Merged && task.git_state.merged().is_none() {
        let commit = pr.snapshot()?.head.clone();
        let target = task.spec.destination.as_ref()?.target.clone();
        return Some(Transition::Merged { commit, target });
    }
    let is_required = task.terminal_status().is_none()
        && !task.held
        && task.crew.steers().is_empty()
        && workflow.states[&task.state].step == Step::Action(Action::Merge)
        && super::merge::is_merge_authorized(task)
        && task.git_state.pushed() == task.git_state.head()
        && !matches!(
            task.merge_readiness()?,
            MergeReadiness::HeadMoved
                | MergeReadiness::ChecksFailed
                | MergeReadiness::Waiting(BlockReason::Retargeted)
        );
    (pr.is_queued() && !is_required && task.run.is_none() && task.pause.is_none())
        .then(|| start_run(task, ForgeJob::Dequeue))
}

/// Returns the transition for the current forge event, or starts the run that fetches the event's details.
pub(super) fn next_transition(task: &Task, workflow: &Workflow) -> Option<Transition> {
    if task.is_merging() {
        return None;
    }
    let pr = task.pr.as_ref()?;
    let step = &workflow.states[&task.state].step;
    let is_merge_step = *step == Step::Action(Action::Merge);
    let is_wait = *step == Step::Wait;
    let resolver = PrEventResolver { task, workflow, pr };
    let readiness = task.merge_readiness()?;
    let terminal_event = match readiness {
        MergeReadiness::Merged if is_merge_step => {
            let merged = complete_step(task, workflow, outcome::OK, Origin::Forge, "");
            let is_raised = matches!(&merged, Transition::DecisionRaised(decision) if task.decision.as_ref() == Some(decision));
            return (!is_raised).then_some(merged);
        }
        MergeReadiness::Merged => Some(outcome::PR_MERGED),
        MergeReadiness::Closed => Some(outcome::PR_CLOSED),
        _ => None,
    };
    if let Some(name) = terminal_event {
        // No further forge events will occur, so a task that waits for one would never continue.
        let is_stuck = (is_wait || is_merge_step)
            && !pr.raised_events().contains(name)
            && !matches!(task.decision, Some(Decision::Unhandled { .. }));
        let unhandled = || {
            Transition::DecisionRaised(Decision::Unhandled {
                outcome: EventName::builtin(name),
                output: Text::new(Origin::Forge, ""),
                data: Value::Null,
            })
        };
        return resolver.resolve_event(name, "").or_else(|| is_stuck.then(unhandled));
    }
    // Other events apply only while the task waits, so no worker is interrupted. A newer commit discards
    // them.
    if !(is_wait || is_merge_step) || task.run.is_some() {
        return None;
    }
    if readiness == MergeReadiness::HeadMoved {
        return resolver.resolve_event(outcome::HEAD_MOVED, "");
    }
    if let Some(transition) = resolver.resolve_comments() {
        return Some(transition);
    }
    if task.git_state.pushed() != task.git_state.head() {
        return None;
    }
    let may_run = task.pause.is_none() && matches!(task.decision, None | Some(Decision::Merge { .. }));
    let is_required = |name| may_run && (is_merge_step || resolver.should_handle(name));
    let job = match readiness {
        MergeReadiness::Conflicting if is_required(outcome::CONFLICT) => {
            Job::Forge(ForgeJob::FetchPrFailure { failure_kind: PrFailureKind::Conflict })
        }
        MergeReadiness::ChecksFailed
            if is_required(outcome::CHECKS_FAILED) && pr.rerun_job_ids().is_none() =>
        {
            Job::Forge(ForgeJob::RerunChecks)
        }
        MergeReadiness::ChecksFailed if is_required(outcome::CHECKS_FAILED) => {
            Job::Forge(ForgeJob::FetchPrFailure { failure_kind: PrFailureKind::Checks })
        }
        MergeReadiness::Waiting(reason)
            if reason.is_transient()
                && pr.check_wait_phase() == CheckWaitPhase::TimedOut
                && task.decision.is_none()
                && !resolver.have_checks_passed() =>
        {
            return Some(raise_fault(Fault::new(
                "The pull request's checks have not finished in six hours.",
                &pr.address,
            )));
        }
        MergeReadiness::Conflicting => return None,
        _ if is_wait && resolver.have_checks_passed() => {
            return resolver.resolve_event(outcome::CHECKS_PASSED, "");
        }
        _ => return None,
    };
    Some(start_run(task, job))
}

struct PrEventResolver<'a> {
    task: &'a Task,
    workflow: &'a Workflow,
    pr: &'a PullRequestState,
}

impl PrEventResolver<'_> {
    fn have_checks_passed(&self) -> bool {
        matches!(self.task.ci_status(), Some(CiStatus::Passed | CiStatus::Absent))
    }

    /// Returns whether the current state handles the event `name`. An event that has already caused a
    /// transition is handled again only by a wait state that has its own route for it and was not entered by
    /// it.
    fn should_handle(&self, name: &str) -> bool {
        let state = &self.workflow.states[&self.task.state];
        let is_state_route = state.on.contains_key(name);
        if !self.pr.raised_events().contains(name) {
            return is_state_route || self.workflow.on.contains_key(name);
        }
        is_state_route
            && state.step == Step::Wait
            && self.task.last.name().is_none_or(|last| last.as_str() != name)
    }

    fn resolve_event(&self, name: &'static str, output: &str) -> Option<Transition> {
        if !self.should_handle(name) {
            return None;
        }
        let cause = Cause::Forge(create_forge_event(name, output));
        match transitions::find_next_state(self.task, self.workflow, &cause) {
            Ok(state) => Some(transitions::enter_state(self.task, self.workflow, state?, cause)),
            Err(fault) if self.task.decision.is_none() && self.task.run.is_none() => Some(raise_fault(fault)),
            Err(_) => None,
        }
    }

    fn resolve_comments(&self) -> Option<Transition> {
        let comments = self.pr.pending_comments();
        if comments.is_empty() {
            return None;
        }
        let output = abridge_bytes(
            &comments.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"),
            limits::MAX_TEXT_BYTES,
        );
        let requests_changes = comments.iter().any(|comment| comment.kind == CommentKind::ChangesRequested);
        if requests_changes && let Some(transition) = self.resolve_event(outcome::CHANGES_REQUESTED, &output)
        {
            return Some(transition);
        }
        self.resolve_event(outcome::COMMENTED, &output)
    }
}

pub(super) fn create_forge_event(name: &'static str, output: &str) -> WorkflowEvent {
    WorkflowEvent {
        name: EventName::builtin(name),
        output: Text::new(Origin::Forge, output),
        data: Value::Null,
    }
}
