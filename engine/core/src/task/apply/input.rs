//! Applies the events that record accepted commands.

use std::sync::Arc;

use crate::cause::WorkflowEvent;
use crate::decision::Decision;
use crate::event::{Input, Resource};
use crate::forge::{CheckWaitPhase, Comment, PrSnapshot};
use crate::principal::Principal;
use crate::settings::Settings;
use crate::status::TerminalStatus;
use crate::task::{CleanupMode, PendingInput, Phase, Task};
use crate::text::Text;
use crate::workflow::outcome;

impl Task {
    pub(super) fn apply_input(&mut self, input: &Input, actor: &Principal) {
        match input {
            // `Briefed` is only ever a task's first event.
            Input::Briefed(_) => {}
            Input::Reconfigured(settings) => self.apply_settings(settings),
            Input::Signalled(signal) => self.signals.push(signal.clone()),
            Input::Approved { commit } => {
                self.git_state.approve(commit);
                self.decision = None;
            }
            Input::Revised { text } => {
                self.git_state.revoke_approval();
                self.resolve_decision(Text::new(actor.into(), text));
            }
            Input::Answered { text } => {
                // Free text from the captain may retract an approval.
                if self.decision.as_ref().is_some_and(|decision| !decision.is_choice(text)) {
                    self.git_state.revoke_approval();
                }
                self.resolve_decision(Text::new(actor.into(), text));
            }
            Input::Held {} => {
                self.held = true;
                self.suspend();
            }
            Input::Released { capture_worktree } => {
                self.held = false;
                self.git_state.on_released();
                self.step_state.set_needs_capture(*capture_worktree && self.git_state.is_present());
            }
            Input::Steered { text } => {
                // A steer may retract an approval.
                self.git_state.revoke_approval();
                self.crew.add_steer(self.updated.seq, Text::new(actor.into(), text));
            }
            Input::Interrupted {} => {
                self.crew.set_interrupted(true);
                self.suspend();
            }
            Input::ResumeRequested {} => self.resume(),
            Input::Relaunched {} => self.restart_session(None),
            Input::FailedOver { to } => self.restart_session(Some(to)),
            Input::LimitOverridden {} => {
                if *actor == Principal::Captain {
                    self.crew.allow_reserve();
                }
                self.decision.take_if(|decision| matches!(decision, Decision::Reserve { .. }));
            }
            Input::Cancelled {} => self.end(TerminalStatus::Cancelled),
            Input::Archived {} => self.archived = true,
            Input::CleanRequested { discard: true } => {
                self.git_state.schedule_cleanup(CleanupMode::DiscardWork);
            }
            Input::CleanRequested { discard: false } => {
                self.git_state.schedule_cleanup(CleanupMode::KeepWork);
            }
            Input::DependencyEnded { task, status: TerminalStatus::Done } => {
                self.phase.remove_dependency(task);
            }
            Input::DependencyEnded { task, status } => self.phase.set_dependency(task, Some(*status)),
            Input::DependenciesAdded { after } => {
                for task in after {
                    self.phase.set_dependency(task, None);
                }
                Arc::make_mut(&mut self.spec).after.extend_from_slice(after);
            }
            Input::ChildEnded { index, result } => self.apply_child_result(*index, result),
            Input::Upgraded { hash, state, inputs, timeout } => {
                let spec = Arc::make_mut(&mut self.spec);
                spec.workflow_hash = hash.clone();
                spec.inputs = inputs.clone();
                self.state = state.clone();
                self.step_state.set_timeout(if self.phase == Phase::Active { *timeout } else { None });
                self.reevaluate_decision();
            }
            Input::TimerFired {} => self.step_state.clear_timer(),
            Input::TimedOut {} => self.step_state.set_pending_input(Some(PendingInput::TimedOut)),
            Input::PauseExpired {} => self.pause = None,
            Input::Admitted {} => self.admit_next_reservation(),
            Input::HostAssigned { host } => {
                self.placement.assign_host(self.updated.seq, host);
                if let Some(reservation) = &mut self.reservation {
                    reservation.resource = Resource::Host(host.clone());
                    reservation.is_admitted = true;
                }
            }
            Input::ConnectionLost(outage) => self.on_connection_lost(outage),
            Input::ConnectionRestored {} => self.on_connection_restored(),
            Input::Restored {} => self.on_restored_from_backup(),
            Input::HostRecovered { assignment_id, recovery } => {
                self.placement.apply_recovery_result(*assignment_id, recovery);
            }
            Input::PrObserved { snapshot, check_wait_phase, comments } => {
                self.apply_pr_poll(snapshot, *check_wait_phase, comments);
            }
            Input::PrUnreadable { reason } => {
                if let Some(pr) = &mut self.pr {
                    pr.on_poll_failed(reason);
                }
            }
            Input::PrDeleted {} => {
                if let Some(pr) = &mut self.pr {
                    pr.on_deleted();
                }
            }
        }
    }

    fn apply_settings(&mut self, settings: &Arc<Settings>) {
        self.settings = Arc::clone(settings);
        if let Some(target) = settings.project.as_ref().and_then(|project| project.renamed_target.as_ref())
            && let Some(destination) = &mut Arc::make_mut(&mut self.spec).destination
        {
            destination.target = target.clone();
        }
    }

    fn resolve_decision(&mut self, answer: Text) {
        let decision = self.decision.take();
        if matches!(decision, Some(Decision::Unreachable { .. })) {
            self.placement.acknowledge_outage();
        }
        self.step_state
            .set_pending_input(decision.map(|decision| PendingInput::DecisionResolved(decision, answer)));
    }

    /// Ends an interrupt, or else a sleep or retry delay, or else a pause.
    fn resume(&mut self) {
        if self.crew.is_interrupted() {
            self.crew.resume();
        } else if self.step_state.wake_at().is_some() {
            self.step_state.clear_timer();
        } else {
            self.crew.resume();
            self.pause = None;
        }
    }

    /// Withdraws a decision that came from the old workflow, so that the new workflow evaluates the state
    /// again.
    fn reevaluate_decision(&mut self) {
        match self.decision.take() {
            Some(Decision::Unhandled { outcome: name, output, data })
                if !outcome::is_terminal_pr_event(&name) =>
            {
                self.step_state.set_pending_input(Some(PendingInput::Unhandled(WorkflowEvent {
                    name,
                    output,
                    data,
                })));
            }
            Some(Decision::Ask { .. } | Decision::Budget { .. }) => {}
            unaffected => self.decision = unaffected,
        }
    }

    fn admit_next_reservation(&mut self) {
        let mut reservations = self.lock.iter_mut().chain(&mut self.reservation);
        if let Some(reservation) = reservations.find(|reservation| !reservation.is_admitted) {
            reservation.is_admitted = true;
        }
    }

    fn apply_pr_poll(&mut self, snapshot: &PrSnapshot, phase: CheckWaitPhase, comments: &[Comment]) {
        let Some(pr) = &mut self.pr else { return };
        pr.set_check_wait_phase(phase);
        let requests_changes = pr.add_comments(comments);
        if requests_changes {
            // An approval overrides only the change requests that preceded it.
            self.git_state.revoke_approval();
        }
        self.apply_pr_snapshot(snapshot);
    }
}
