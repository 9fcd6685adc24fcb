//! Applies the progress and the result of the task's run.

use crate::decision::Decision;
use crate::run::job::{ForgeJob, Job, WorktreeJob};
use crate::run::result::{
    DelegationResult, ForgeResult, GitResult, HostResult, Progress, RemoteTaskStatus, ReportStatus,
    RoutingResult, RunResult, TurnResult, WorktreeResult,
};
use crate::task::{PullRequestState, Run, Task};

impl Task {
    pub(super) fn apply_progress(&mut self, progress: &Progress) {
        let Some(run) = &mut self.run else { return };
        run.offset += 1;
        match progress {
            // The conversation of a superseded run is discarded, with all messages delivered to it.
            Progress::Spawned { .. } if run.is_superseded() => {}
            Progress::Spawned { conversation, .. } => self.crew.on_worker_spawned(conversation.as_ref()),
            Progress::Delivered { steer } => {
                let was_pending = self.crew.deliver_steer(*steer);
                if was_pending {
                    self.step_state.on_steer_delivered();
                }
            }
            Progress::Reported { text, .. } => self.last_message = Some(text.clone()),
        }
    }

    pub(super) fn apply_run_result(&mut self, result: &RunResult) {
        let Some(run) = self.run.take() else { return };
        self.apply_external_effects(&run, result);
        self.git_state.apply_run_result(&run.job, result);
        self.services.apply_run_result(&run.job, result);
        self.step_state.on_run_ended(result);
        self.on_connection_restored();
        if !run.is_superseded() && self.terminal_status().is_none() {
            self.apply_step_result(&run, result);
        }
    }

    /// Records what `run` has changed or observed, even if it was superseded. `git_state` does not include
    /// `result` yet.
    fn apply_external_effects(&mut self, run: &Run, result: &RunResult) {
        match result {
            RunResult::Worktree(WorktreeResult::WorktreeMissing {}) => {
                self.on_worktree_lost(self.is_capturing_step_output(run));
            }
            RunResult::Worktree(WorktreeResult::TurnEnded(turn)) => self.crew.apply_turn_result(run, turn),
            // `git_state` and `services` apply the other results.
            RunResult::Worktree(_)
            | RunResult::Host(HostResult::Leased(_))
            | RunResult::Task(_)
            | RunResult::Aborted(_) => {}
            RunResult::Git(result) => self.apply_git_result_to_pr(result),
            RunResult::Forge(result) => self.apply_forge_result(result),
            RunResult::Routing(_) if run.is_superseded() => {}
            RunResult::Routing(result) => self.apply_routing_result(result),
            RunResult::Host(HostResult::HostConnected(paths)) => self.placement.on_host_connected(paths),
            RunResult::Delegation(DelegationResult::RemoteStatusChanged(status)) => {
                self.apply_remote_status(status);
            }
            RunResult::Deferred(pause) => {
                // `Dequeue` is retried in any state, so it must back off even if it was superseded.
                if !run.is_superseded() || run.job == Job::Forge(ForgeJob::Dequeue) {
                    self.pause_until(pause.until, &pause.reason);
                }
            }
        }
    }

    /// Applies the `result` of a `run` that the current step started.
    fn apply_step_result(&mut self, run: &Run, result: &RunResult) {
        if let RunResult::Worktree(WorktreeResult::TurnEnded(turn)) = result {
            self.record_turn_messages(&run.job, turn);
        }
        if matches!(result, RunResult::Worktree(result) if result.has_stdout()) {
            self.stdout_run = Some(run.id);
        }
        if matches!(result, RunResult::Git(GitResult::Committed { .. })) {
            self.decision.take_if(|decision| matches!(decision, Decision::Merge { .. }));
        }
        self.step_state.apply_run_result(&run.job, result);
    }

    fn record_turn_messages(&mut self, job: &Job, turn: &TurnResult) {
        let message = turn.report.as_ref().map_or(&turn.last_message, |report| &report.text);
        if message.is_empty() {
            self.last_message = None;
            return;
        }
        self.last_message = Some(message.clone());
        let is_author = matches!(job, Job::Worktree(WorktreeJob::Turn { class: None, .. }));
        if is_author && turn.report.as_ref().is_some_and(|report| report.status == ReportStatus::Done) {
            self.git_state.record_summary(message);
        }
    }

    fn apply_git_result_to_pr(&mut self, result: &GitResult) {
        let Some(pr) = &mut self.pr else { return };
        if let GitResult::Pushed { commit, .. } = result {
            pr.on_pushed(self.settings.ignored_checks());
            if self.git_state.pushed() != Some(commit) {
                pr.on_head_changed(self.updated.at);
            }
        } else if let GitResult::RemoteCommitsMerged { .. } = result {
            pr.on_head_changed(self.updated.at);
        }
    }

    fn apply_forge_result(&mut self, result: &ForgeResult) {
        let at = self.updated.at;
        if let ForgeResult::PrOpened { pr, was_open, .. } = result {
            let uses_existing_branch =
                self.spec.destination.as_ref().is_some_and(|target| target.uses_existing_branch);
            self.pr = Some(if *was_open && uses_existing_branch {
                PullRequestState::with_history(pr.clone(), at)
            } else {
                PullRequestState::new(pr.clone(), at)
            });
        } else if let ForgeResult::PrRead(snapshot) = result {
            self.apply_pr_snapshot(snapshot);
        } else if let Some(pr) = &mut self.pr {
            pr.apply_forge_result(result, at);
        }
    }

    fn apply_routing_result(&mut self, result: &RoutingResult) {
        self.crew.apply_routing_result(result);
        if matches!(result, RoutingResult::Dispatched { .. }) && self.crew.current_session().is_some() {
            self.step_state.set_dispatched(true);
        }
        if let RoutingResult::QuotaPaused { pause, recheck_at } = result {
            self.pause_until(*recheck_at, &pause.reason);
        }
    }

    fn apply_remote_status(&mut self, status: &RemoteTaskStatus) {
        if let Some(Decision::Remote { decision }) = &self.decision
            && status.decision.as_ref() != Some(&**decision)
        {
            self.decision = None;
        }
        self.git_state.set_report(status.report.clone());
        self.remote_status = Some(Box::new(status.clone()));
    }
}
