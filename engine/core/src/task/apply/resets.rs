//! The changes that reset several components of a task together.

use jiff::Timestamp;

use crate::decision::Decision;
use crate::event::{Outage, RerunReason, Resource};
use crate::names::HostName;
use crate::routing::WorkerProfile;
use crate::run::job::{HostJob, Job, RoutingJob, WorktreeJob};
use crate::run::result::{Abort, Fault, Pause};
use crate::status::TerminalStatus;
use crate::task::{
    AbandonedAssignment, CancelReason, CleanupMode, HostAssignment, PendingInput, Phase, Run, StepState, Task,
};

impl Task {
    /// Releases the task's reservations, and stops a running turn or check.
    pub(super) fn suspend(&mut self) {
        self.release_reservations();
        self.step_state.set_dispatched(false);
        if let Some(run) = &mut self.run
            && matches!(run.job, Job::Worktree(WorktreeJob::Turn { .. } | WorktreeJob::Check { .. }))
        {
            run.cancel_reason.get_or_insert(CancelReason::Held);
        }
    }

    /// Pauses the task. A paused task holds no reservation.
    pub(super) fn pause_until(&mut self, until: Timestamp, reason: &str) {
        self.release_reservations();
        self.pause = Some(Pause { until, reason: reason.to_owned() });
        self.step_state.on_paused();
    }

    pub(super) fn release_reservations(&mut self) {
        self.lock = None;
        self.reservation = None;
    }

    /// Discards everything that belongs to the current workflow state, except its lock.
    pub(super) fn leave_state(&mut self) {
        self.detach_live_children();
        self.step_state = StepState::default();
        self.crew.on_state_left();
        self.decision = None;
        self.reservation = None;
        self.pause = None;
        if let Some(run) = &mut self.run {
            run.cancel_reason = Some(CancelReason::Superseded);
        }
    }

    pub(super) fn end(&mut self, status: TerminalStatus) {
        self.leave_state();
        self.children.on_task_ended();
        self.phase = Phase::Ended(status);
        self.held = false;
        self.lock = None;
        self.signals.clear();
        let has_delivered = self.git_state.merged().is_some() || self.git_state.report().is_some();
        if status == TerminalStatus::Done && has_delivered && self.spec.delegation.is_none() {
            self.git_state.schedule_cleanup(CleanupMode::KeepWork);
        }
    }

    /// Restarts the current work in a new conversation, with worker `to` or else the same worker.
    pub(super) fn restart_session(&mut self, to: Option<&WorkerProfile>) {
        let has_started = self.turn_count > 0;
        self.crew.restart_session(to, has_started);
        // Changing the worker does not answer the previous worker's question.
        let keeps_question = to.is_some() && matches!(self.decision, Some(Decision::Question { .. }));
        if !self.step_state.is_agent_step() || keeps_question {
            return;
        }
        if let Some(run) = &mut self.run
            && matches!(
                run.job,
                Job::Worktree(WorktreeJob::Turn { .. }) | Job::Routing(RoutingJob::Dispatch { .. })
            )
        {
            run.cancel_reason = Some(CancelReason::Superseded);
        }
        let rerun_reason = match self.step_state.take_pending_input() {
            // The captain answered while the task was held, and no worker has received the answer.
            Some(PendingInput::DecisionResolved(decision, text)) if !decision.is_choice(&text.body) => {
                self.record_delivered_answer();
                Some(RerunReason::Answer { text })
            }
            _ if has_started && self.step_state.rerun_reason().is_none() => Some(RerunReason::Retry),
            _ => None,
        };
        self.step_state.on_session_restarted(rerun_reason);
        self.pause = None;
        if to.is_none() {
            self.crew.set_interrupted(false);
        }
        self.decision.take_if(|decision| !matches!(decision, Decision::Dependency { .. }));
    }

    /// Records the answer that the last turn received, before another rerun reason replaces it.
    pub(super) fn record_delivered_answer(&mut self) {
        if let Some(RerunReason::Answer { text }) = self.step_state.rerun_reason() {
            self.crew.record_delivered(text);
        }
    }

    /// Records `outage`, and releases the landing reservation so that other tasks can land.
    ///
    /// A lock is kept, as is the host reservation if a process may be running on the host.
    pub(super) fn on_connection_lost(&mut self, outage: &Outage) {
        self.placement.set_outage(Some(outage.clone()));
        let Some(run) = &mut self.run else { return };
        let has_remote_process =
            !matches!(run.job, Job::Host(HostJob::ConnectHost) | Job::Routing(RoutingJob::Dispatch { .. }));
        let should_release = |resource: &Resource| match resource {
            Resource::Landing(_) => true,
            Resource::Host(_) => !has_remote_process && !outage.is_queued,
            Resource::Workers | Resource::Lock(_) => false,
        };
        self.reservation.take_if(|reservation| should_release(&reservation.resource));
        run.resources.retain(|resource| !should_release(resource));
    }

    pub(super) fn on_connection_restored(&mut self) {
        self.placement.set_outage(None);
        self.decision.take_if(|decision| matches!(decision, Decision::Unreachable { .. }));
    }

    /// Returns whether `run` captures changes that no rerun would reproduce. Only a turn is rerun.
    pub(super) fn is_capturing_step_output(&self, run: &Run) -> bool {
        run.job == Job::Worktree(WorktreeJob::Capture) && self.step_state.turn().is_none()
    }

    /// Records that the worktree is gone. `has_lost_output` is whether the changes of the interrupted run
    /// cannot be reproduced.
    pub(super) fn on_worktree_lost(&mut self, has_lost_output: bool) {
        let host = self.placement.assigned_host().cloned().unwrap_or_else(HostName::local);
        self.git_state.on_worktree_lost(host, has_lost_output);
    }

    /// Leaves an unreachable host to recovery. The task continues on `to`, or has ended if that is `None`.
    pub(super) fn on_host_abandoned(&mut self, to: Option<&HostName>) {
        if let Some(abandoned) = self.detach_from_host(to.is_some()) {
            self.placement.schedule_recovery(abandoned);
        }
        self.placement.set_host_override(to.cloned());
    }

    /// Drops the assignment after a restore from a backup.
    ///
    /// The original home may still use the host, so its runs are neither attached to nor recovered, and its
    /// services keep their ports.
    pub(super) fn on_restored_from_backup(&mut self) {
        let Some(assignment) = self.placement.assignment() else { return };
        let fault = self.create_missing_files_fault(assignment);
        let earlier_input = self.step_state.take_pending_input();
        self.on_connection_restored();
        self.detach_from_host(self.terminal_status().is_none());
        self.services.release_lease();
        if let Some(fault) = fault {
            let failure = PendingInput::RunFinished(HostJob::ConnectHost.into(), Abort::Failed(fault).into());
            self.step_state.set_pending_input(Some(failure));
        } else if self.step_state.pending_input().is_none() {
            self.step_state.set_pending_input(earlier_input);
        }
    }

    /// Returns the fault of a live task that has no project, whose files on the host are in no backup.
    fn create_missing_files_fault(&self, assignment: &HostAssignment) -> Option<Fault> {
        let paths = assignment.paths.as_ref()?;
        let has_unversioned_files = self.git_state.is_present() && self.spec.destination.is_none();
        if !has_unversioned_files || self.terminal_status().is_some() {
            return None;
        }
        let was_in_command =
            self.run.as_ref().is_some_and(|run| run.job == Job::Worktree(WorktreeJob::Command));
        let rerun = if was_in_command { ", and reruns a command that may have completed" } else { "" };
        let summary = format!(
            "The backup lacks its files on `{}`. `retry` continues without them{rerun}.",
            assignment.host
        );
        Some(Fault::new(summary, format!("They are under {}", paths.directory.join("worktrees").display())))
    }

    /// Discards the run and all state that exists only on the task's host. If `will_continue`, the state
    /// machine handles the run as lost.
    ///
    /// Returns what recovery needs, unless the task never connected to the host.
    fn detach_from_host(&mut self, will_continue: bool) -> Option<AbandonedAssignment> {
        let run = self.run.take();
        let is_running = |job: WorktreeJob| run.as_ref().is_some_and(|run| run.job == Job::Worktree(job));
        let discard = self.git_state.pending_cleanup() == Some(CleanupMode::DiscardWork)
            || is_running(WorktreeJob::Clean { discard: true });
        // The captain may still decide that an interrupted command succeeded.
        let has_lost_output = is_running(WorktreeJob::Command)
            || run.as_ref().is_some_and(|run| self.is_capturing_step_output(run));
        self.on_worktree_lost(has_lost_output);
        self.git_state.on_host_abandoned();
        self.crew.on_host_abandoned(self.turn_count > 0);
        self.step_state.on_host_abandoned();
        self.step_state.set_pending_input(match run {
            Some(run) if will_continue && !run.is_superseded() => {
                Some(PendingInput::RunFinished(run.job, Abort::Lost {}.into()))
            }
            Some(_) | None => None,
        });
        self.placement.set_outage(None);
        self.reservation = None;
        let services = self.services.take_running();
        let assignment = self.placement.take_assignment().filter(|assignment| assignment.paths.is_some())?;
        Some(AbandonedAssignment {
            assignment,
            abandoned_at: self.updated.at,
            last_run: self.last_run,
            branch_state: self.git_state.branch_state().cloned(),
            services,
            discard,
        })
    }
}
