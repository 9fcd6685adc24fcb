//! Applies the events that the state machine derives.

use crate::cause::Cause;
use crate::decision::Decision;
use crate::event::{RerunReason, Resource, Transition};
use crate::names::{EventName, LockName, RunId, StateName};
use crate::run::job::{ForgeJob, Job};
use crate::task::{EventPosition, Grant, PendingInput, Phase, Reservation, Run, StepState, Task};
use crate::text::{Origin, Text};
use crate::workflow::{WakeTime, outcome};

impl Task {
    pub(super) fn apply_transition(&mut self, transition: &Transition) {
        self.consume_pending_input(transition);
        let EventPosition { seq, at } = self.updated;
        match transition {
            Transition::Entered { state, cause, timeout, is_agent_step, class, lock, result } => {
                if let (Some(name), Some(event)) = (result, cause.to_workflow_event()) {
                    self.results.insert(name.clone(), event);
                }
                self.release_lock_unless_declared(lock.as_ref());
                self.crew.on_state_entered(*is_agent_step, class.as_ref());
                self.apply_cause_to_pr(cause);
                self.leave_state();
                self.enter_state(state, cause);
                self.step_state = StepState::new(*timeout, *is_agent_step, self.stdout_run);
            }
            Transition::SleepStarted { until } => self.step_state.start_sleep(until.resolve(at)),
            Transition::RetryScheduled { delay, .. } => {
                self.record_delivered_answer();
                self.release_reservations();
                self.detach_live_children();
                self.step_state.schedule_retry(WakeTime::After(*delay).resolve(at));
            }
            Transition::ChildrenPlanned { children } => {
                self.step_state.start_child_group(self.children.plan_group(seq, children));
                self.stdout_run = None;
            }
            Transition::BudgetRenewed {} => self.budget_baseline = self.total_usage(),
            Transition::Queued { resource } => self.add_reservation(resource),
            Transition::QuotaResumed {} => {
                self.crew.on_quota_resumed();
                self.step_state.on_quota_resumed();
            }
            Transition::PermissionGranted { request } => {
                self.crew.add_grant(request.clone().map_or(Grant::AllRequests, Grant::Request));
                let request =
                    Text::new(Origin::Worker, self.step_state.turn().map_or("", |turn| &turn.last_message));
                self.schedule_rerun(RerunReason::PermissionDecided { request, is_allowed: true });
            }
            Transition::RuleSelected { rule } => self.step_state.select_rule(rule),
            Transition::Reassigned { to } => self.restart_session(Some(to)),
            Transition::HostAbandoned { to } => self.on_host_abandoned(to.as_ref()),
            Transition::ReservationReleased {} => self.reservation = None,
            Transition::Merged { commit, .. } => self.git_state.record_merge(commit),
            Transition::Started { run, job } => self.start_run(*run, job),
            Transition::RerunScheduled { reason } => self.schedule_rerun(reason.clone()),
            Transition::Retried {} => {
                self.step_state.reset_run_counts();
                if let Some(pr) = &mut self.pr {
                    pr.on_retried(at);
                }
            }
            Transition::DecisionRaised(decision) => {
                // An `ask` under a lock concerns the locked resource, and a run on an unreachable host may
                // still be active. Both therefore keep their reservations.
                if !matches!(decision, Decision::Ask { .. } | Decision::Unreachable { .. }) {
                    self.release_reservations();
                }
                self.decision = Some(decision.clone());
                self.decision_seq = seq;
            }
            Transition::DependencyWaived { task } => self.phase.remove_dependency(task),
            Transition::Ended { status } => self.end(*status),
        }
    }

    fn consume_pending_input(&mut self, transition: &Transition) {
        // These two transitions leave the pending input unhandled, so it must be kept.
        if matches!(
            transition,
            Transition::Merged { .. } | Transition::Started { job: Job::Forge(ForgeJob::Dequeue), .. }
        ) {
            return;
        }
        // The workflow has no transition back to a worker, and the captain has chosen to continue regardless.
        if let Some(PendingInput::DecisionResolved(Decision::Unhandled { outcome: name, .. }, _)) =
            self.step_state.take_pending_input()
            && name.as_str() == outcome::REJECTED
            && matches!(transition, Transition::RerunScheduled { .. })
        {
            self.crew.discard_steers();
        }
    }

    /// Releases the lock unless it is `next_lock`, so that consecutive states hold a lock continuously.
    fn release_lock_unless_declared(&mut self, next_lock: Option<&LockName>) {
        let next_resource = next_lock.cloned().map(Resource::Lock);
        self.lock.take_if(|reservation| Some(&reservation.resource) != next_resource.as_ref());
    }

    /// Updates the pull request's state before the task leaves its workflow state because of `cause`.
    fn apply_cause_to_pr(&mut self, cause: &Cause) {
        let Some(pr) = &mut self.pr else { return };
        if self.step_state.is_agent_step() {
            pr.write_reply(self.updated.seq, self.last_message.as_deref());
        }
        if self.git_state.merged().is_some() {
            pr.on_event_handled(&EventName::builtin(outcome::PR_MERGED));
        }
        if let Cause::Forge(event) = cause {
            pr.on_event_handled(&event.name);
        }
    }

    fn enter_state(&mut self, state: &StateName, cause: &Cause) {
        match cause {
            Cause::Choice(_) => self.visits.clear(),
            Cause::Signal { index, .. } if *index < self.signals.len() => {
                self.signals.remove(*index);
            }
            Cause::Signal { .. } | Cause::Start | Cause::Outcome(_) | Cause::Forge(_) => {}
        }
        *self.visits.entry(state.clone()).or_default() += 1;
        self.previous_state = match self.phase {
            Phase::Active => Some(self.state.clone()),
            Phase::Pending(_) | Phase::Ended(_) => None,
        };
        self.phase = Phase::Active;
        self.state = state.clone();
        self.last = cause.clone();
        self.entered_at = self.updated.at;
        self.git_state.on_state_entered();
    }

    fn add_reservation(&mut self, resource: &Resource) {
        let reservation =
            Reservation { resource: resource.clone(), queued_seq: self.updated.seq, is_admitted: false };
        match resource {
            Resource::Lock(_) => self.lock = Some(reservation),
            Resource::Workers | Resource::Host(_) | Resource::Landing(_) => {
                self.reservation = Some(reservation);
            }
        }
    }

    fn start_run(&mut self, id: RunId, job: &Job) {
        let admitted = self.reservations().filter(|reservation| reservation.is_admitted);
        let resources = admitted.map(|reservation| reservation.resource.clone()).collect();
        self.run = Some(Run { id, job: job.clone(), resources, offset: 0, cancel_reason: None });
        self.last_run = id;
        if job.is_turn() {
            self.turn_count += 1;
        }
        self.git_state.on_run_started(job);
        self.services.on_run_started(job, &self.settings);
        self.step_state.on_run_started(job);
    }

    fn schedule_rerun(&mut self, reason: RerunReason) {
        self.record_delivered_answer();
        if matches!(reason, RerunReason::Retry | RerunReason::Answer { .. }) {
            self.detach_live_children();
        }
        if reason == RerunReason::ApiUnavailable {
            let until = WakeTime::After(self.step_state.api_retry_delay()).resolve(self.updated.at);
            self.pause_until(until, "the model's API is failing");
        }
        self.step_state.schedule_rerun(reason);
    }
}
