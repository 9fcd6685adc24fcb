//! Recovers an abandoned host assignment once the host is reachable: stops the worker and saves its work.

use std::sync::Arc;
use std::time::Duration;

use qd_core::command::InternalCommand;
use qd_core::names::{Branch, Commit};
use qd_core::policy::recovery::{RecoveryPlan, plan_recovery};
use qd_core::policy::target::RunTarget;
use qd_core::run::job::WorktreeJob;
use qd_core::run::result::{Abort, RunnerResult, WorktreeResult};
use qd_core::task::{AbandonedAssignment, RecoveryResult, Run};
use qd_system::clock;
use qd_system::retry::Backoff;
use qd_workers::RunOutcome;
use tokio::time::Instant;

use super::active_runs::RunControl;
use super::context::{ExecutorError, JobContext};
use super::runner::{self, WorktreeContext};
use super::{Executor, submit_command};
use crate::machine::run_follower::FinishedRun;
use crate::machine::{Machine, RemoteMachine};
use crate::store::TaskUpdate;
use crate::{ErrorKind, Result};

/// The delay between attempts to reach the abandoned host.
const RECOVERY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_mins(5));
/// How many times a recovery job is started when its run is lost.
const MAX_RUN_ATTEMPTS: usize = 10;

/// One attempt at recovering `abandoned`, on one connection to its host.
struct RecoveryAttempt<'a> {
    executor: &'a Executor,
    update: &'a TaskUpdate,
    abandoned: &'a AbandonedAssignment,
    plan: &'a RecoveryPlan,
    host: RemoteMachine,
    target: RunTarget,
    /// The last run. Ids continue from the assignment's, so a repeated attempt finds the same journals.
    run: Run,
    control: RunControl,
}

pub(super) async fn recover_host(
    executor: Arc<Executor>,
    update: TaskUpdate,
    abandoned: AbandonedAssignment,
) {
    let task = &update.task;
    let assignment = &abandoned.assignment;
    let plan = plan_recovery(task, &abandoned);
    let started_at = Instant::now();
    let mut recovery = RecoveryResult::new(assignment.host.clone());
    loop {
        let result = match RecoveryAttempt::connect(&executor, &update, &abandoned, &plan).await {
            Ok(attempt) => attempt.recover(&mut recovery).await,
            Err(error) => Err(error),
        };
        let Err(error) = result else { break };
        if error.kind != ErrorKind::Unreachable || clock::now() >= plan.deadline {
            recovery.cleanup_blockers.push(error.message.replace('\n', ": "));
            break;
        }
        RECOVERY_BACKOFF.sleep_after(started_at.elapsed()).await;
    }

    let paths = executor.home.assignment_paths(task, Some(assignment));
    let is_cleaned = recovery.cleanup_blockers.is_empty();
    if !is_cleaned {
        recovery.cleanup_blockers.push(format!("its worktree there is {}", paths.worktree.display()));
    }
    let command = InternalCommand::HostRecovered { assignment_id: assignment.id, recovery };
    submit_command(&executor.writer, &task.id, command).await;
    // Delete the journals only after the result is logged, because a second attempt would need them.
    if is_cleaned && let Ok(host) = executor.machines.connect(&task.id, assignment).await {
        drop(host.release_run_directory(&paths.run_directory).await);
    }
}

impl<'a> RecoveryAttempt<'a> {
    async fn connect(
        executor: &'a Executor,
        update: &'a TaskUpdate,
        abandoned: &'a AbandonedAssignment,
        plan: &'a RecoveryPlan,
    ) -> Result<Self> {
        Ok(Self {
            executor,
            update,
            abandoned,
            plan,
            host: executor.machines.connect(&update.task.id, &abandoned.assignment).await?,
            target: RunTarget::from_abandoned(abandoned),
            run: Run {
                id: abandoned.last_run,
                job: WorktreeJob::Capture.into(),
                resources: Vec::new(),
                offset: 0,
                cancel_reason: None,
            },
            control: RunControl::default(),
        })
    }

    /// Recovers the worktree, then stops the services even if that failed.
    async fn recover(mut self, recovery: &mut RecoveryResult) -> Result<()> {
        let worktree_result = self.recover_worktree(recovery).await;
        let is_unreachable =
            worktree_result.as_ref().is_err_and(|error| error.kind == ErrorKind::Unreachable);
        if self.target.services.is_some() && !is_unreachable {
            recovery.service_errors = list_errors(self.run_job(&WorktreeJob::StopServices).await?.outcome);
        }
        worktree_result
    }

    async fn recover_worktree(&mut self, recovery: &mut RecoveryResult) -> Result<()> {
        if self.plan.should_capture
            && let Some(commit) = self.capture_changes().await?
        {
            recovery.branch = Some(self.export_side_branch(&commit).await?);
            if let Some(branch_state) = &mut self.target.branch_state {
                branch_state.head.commit = commit;
            }
        }
        if recovery.branch.is_none()
            && let Some(commit) = &self.plan.undelivered_commit
        {
            recovery.branch = Some(self.export_side_branch(commit).await?);
        }
        let clean = WorktreeJob::Clean { discard: self.plan.should_discard };
        recovery.cleanup_blockers = list_errors(self.run_job(&clean).await?.outcome);
        Ok(())
    }

    /// Commits the worktree's changes and imports them into the mirror. Returns `None` if there are none.
    async fn capture_changes(&mut self) -> Result<Option<Commit>> {
        let FinishedRun { outcome: RunOutcome::Captured { commit, .. }, bundle: Some(bundle) } =
            self.run_job(&WorktreeJob::Capture).await?
        else {
            return Ok(None);
        };
        let mirror = self.create_context().git.mirror()?;
        mirror.import_recovered_bundle(&self.update.task.id, self.abandoned.assignment.id, &bundle).await?;
        Ok(Some(commit))
    }

    async fn export_side_branch(&self, commit: &Commit) -> Result<Branch> {
        let context = self.create_context();
        context.download_lfs_objects(commit).await?;
        let task_branch = &context.job.delivery_target()?.branch;
        let branch = format!("{task_branch}-late-{}", self.abandoned.assignment.id).parse()?;
        let mirror = context.git.mirror()?;
        context.git.open_checkout().await?.export_branch(&mirror, &branch, None, commit).await?;
        Ok(branch)
    }

    /// Runs `job`, and retries it if the run is lost. The first run terminates the abandoned run.
    async fn run_job(&mut self, job: &WorktreeJob) -> Result<FinishedRun> {
        self.run.job = job.clone().into();
        for _ in 0..MAX_RUN_ATTEMPTS {
            self.run.id = self.run.id.next();
            let finished = runner::run_to_completion(&self.create_context(), job).await?;
            if !matches!(get_result(&finished.outcome), Some(RunnerResult::Aborted(Abort::Lost {}))) {
                return Ok(finished);
            }
        }
        Err(ExecutorError::RunnerLost {
            task_id: self.update.task.id.clone(),
            job: self.run.job.clone().into(),
            attempt_count: MAX_RUN_ATTEMPTS,
        }
        .into())
    }

    fn create_context(&self) -> WorktreeContext<'_> {
        let job = JobContext {
            home: &self.executor.home,
            task: &self.update.task,
            workflow: &self.update.workflow,
            run: &self.run,
            target: &self.target,
        };
        self.executor.create_worktree_context(job, &self.host, &self.control)
    }
}

fn get_result(outcome: &RunOutcome) -> Option<&RunnerResult> {
    if let RunOutcome::Finished(result) = outcome { Some(result) } else { None }
}

/// Returns the reasons why a `Clean` or `StopServices` run did not succeed.
fn list_errors(outcome: RunOutcome) -> Vec<String> {
    let RunOutcome::Finished(result) = outcome else { return Vec::new() };
    match *result {
        RunnerResult::Completed(WorktreeResult::CleanupSkipped { reasons }) => reasons,
        RunnerResult::Completed(WorktreeResult::ServicesStopped { error: Some(error) }) => vec![error],
        RunnerResult::Aborted(Abort::Failed(fault)) => vec![format!("{} {}", fault.summary, fault.detail)],
        RunnerResult::Completed(_) | RunnerResult::Aborted(_) => Vec::new(),
    }
}
