//! The effect of a runner's jobs on the simulated environment. Like a real runner, it keeps a journal.

use qd_core::command::InternalCommand;
use qd_core::run::job::WorktreeJob;
use qd_core::run::result::{
    Abort, CommandStatus, Fault, GitResult, Progress, RunResult, TurnResult, TurnStatus, WorktreeResult,
};
use qd_core::task::{Run, Task};

use super::Simulation;
use super::environment::{Journal, Worktree, WorktreeKey, create_commit_range};

/// The probability, in percent, that a turn or a check fails.
const JOB_FAULT_RATE: u8 = 20;
/// The probability, in percent, that the runner cannot execute a job.
const RUNNER_FAULT_RATE: u8 = 4;
const FAILED_TURN_STATUSES: [TurnStatus; 5] = [
    TurnStatus::Crashed,
    TurnStatus::ApiUnavailable,
    TurnStatus::RateLimited,
    TurnStatus::Stalled,
    TurnStatus::LoggedOut,
];

impl Simulation {
    /// Advances `run`. Returns `None` if it has only been started.
    pub(super) fn advance_runner_job(
        &mut self,
        task: &Task,
        run: &Run,
        job: &WorktreeJob,
    ) -> Option<RunResult> {
        let worktree_key: WorktreeKey =
            (task.id.clone(), task.placement.assignment().map(|assignment| assignment.id));
        let journal_key = (worktree_key.clone(), run.id);
        match self.environment.journals.get(&journal_key) {
            Some(Journal::Finished(result)) => Some(RunResult::clone(result)),
            Some(Journal::InProgress) => {
                let result = self.finish_runner_job(task, &worktree_key, run, job);
                self.environment.journals.insert(journal_key, Journal::Finished(result.clone().into()));
                Some(result)
            }
            None if run.cancel_reason.is_some() => Some(Abort::Stopped {}.into()),
            None => {
                self.check_start_invariants(task, &worktree_key, run);
                self.environment.journals.insert(journal_key, Journal::InProgress);
                None
            }
        }
    }

    fn finish_runner_job(
        &mut self,
        task: &Task,
        key: &WorktreeKey,
        run: &Run,
        job: &WorktreeJob,
    ) -> RunResult {
        let has_job_fault = self.should_inject_fault(JOB_FAULT_RATE);
        let has_runner_fault = self.should_inject_fault(RUNNER_FAULT_RATE);
        if matches!(job, WorktreeJob::Turn { .. }) && !has_job_fault {
            self.deliver_steers(task, run);
        }
        let new_commit = self.environment.create_commit();
        let tip = self.environment.tip();
        let environment = &mut self.environment;
        let result = match (job, environment.worktrees.get_mut(key)) {
            (WorktreeJob::Command, _) => WorktreeResult::CommandEnded {
                status: CommandStatus::Ok,
                output: String::new(),
                data: ().into(),
            },
            (WorktreeJob::Clean { discard: false }, Some(worktree)) if worktree.is_dirty => {
                WorktreeResult::CleanupSkipped { reasons: vec!["uncommitted changes".into()] }
            }
            (WorktreeJob::Clean { discard }, _) => {
                assert!(!discard, "a worktree was discarded without the captain's request");
                environment.worktrees.remove(key);
                WorktreeResult::Cleaned {}
            }
            _ if has_runner_fault => return Abort::Failed(Fault::new("The runner failed.", "")).into(),
            (WorktreeJob::Prepare, previous) => {
                assert!(
                    previous.is_none_or(|worktree| !worktree.is_dirty),
                    "a dirty worktree was overwritten"
                );
                let commit = task.git_state.head().cloned().unwrap_or(tip);
                environment.worktrees.insert(key.clone(), Worktree { head: commit.clone(), is_dirty: false });
                WorktreeResult::Prepared { commit, inherited: None, warnings: Vec::new() }
            }
            (_, None) => WorktreeResult::WorktreeMissing {},
            (WorktreeJob::Turn { .. }, Some(worktree)) => {
                worktree.is_dirty = true;
                WorktreeResult::TurnEnded(TurnResult::from_status(match run.cancel_reason {
                    Some(_) => TurnStatus::Stopped,
                    None if has_job_fault => self.rng.choice(FAILED_TURN_STATUSES).unwrap(),
                    None => TurnStatus::Completed,
                }))
            }
            (WorktreeJob::Capture, Some(worktree)) if !worktree.is_dirty => {
                WorktreeResult::Unchanged { warnings: Vec::new() }
            }
            (WorktreeJob::Capture, Some(worktree)) => {
                *worktree = Worktree { head: new_commit.clone(), is_dirty: false };
                let base = task.git_state.branch_state().unwrap().target_tip.clone();
                let range = create_commit_range(new_commit, base);
                return GitResult::Committed { range, warnings: Vec::new() }.into();
            }
            (_, Some(worktree)) if worktree.is_dirty => WorktreeResult::WorktreeModified {},
            (WorktreeJob::Checkout { commit }, Some(worktree)) => {
                worktree.head = commit.clone();
                WorktreeResult::CheckedOut { commit: commit.clone() }
            }
            (WorktreeJob::Check { commit } | WorktreeJob::PrePush { commit }, Some(worktree))
                if worktree.head != *commit =>
            {
                WorktreeResult::WorktreeModified {}
            }
            (WorktreeJob::PrePush { commit }, _) => WorktreeResult::PrePushHookFinished {
                commit: commit.clone(),
                status: CommandStatus::Ok,
                output: String::new(),
            },
            (WorktreeJob::Check { commit }, _) => {
                let status = if has_job_fault {
                    environment.passed_commits.remove(commit);
                    CommandStatus::Failed
                } else {
                    environment.passed_commits.insert(commit.clone());
                    CommandStatus::Ok
                };
                WorktreeResult::Checked {
                    commit: commit.clone(),
                    command: task.settings.check().unwrap().clone(),
                    status,
                    output: String::new(),
                    modified_files: Vec::new(),
                }
            }
            (WorktreeJob::Setup | WorktreeJob::StartServices | WorktreeJob::StopServices, _) => {
                unreachable!("the simulated project has no job {job:?}")
            }
        };
        result.into()
    }

    fn deliver_steers(&mut self, task: &Task, run: &Run) {
        for (steer, offset) in task.crew.deliverable_steers().iter().zip(run.offset..) {
            let progress = Progress::Delivered { steer: steer.id };
            self.send_internal_command(task, InternalCommand::Progress { run: run.id, offset, progress });
        }
    }
}
