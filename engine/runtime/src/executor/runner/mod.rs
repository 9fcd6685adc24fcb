//! Executes the jobs that access the worktree, by sending them to the task's runner.

pub(crate) mod environment;
mod prompt;
mod run_spec;
mod transfer;

use std::path::Path;

use qd_core::command::InternalCommand;
use qd_core::names::Commit;
use qd_core::policy::target::RunTarget;
use qd_core::run::job::WorktreeJob;
use qd_core::run::result::{Abort, GitResult, RunResult, RunnerResult, WorktreeResult};
use qd_workers::RunOutcome;

use self::transfer::FileTransfer;
use super::active_runs::RunControl;
use super::context::{ExecutorError, JobContext};
use super::git::GitContext;
use super::submit_command;
use crate::catalog::builtins::Builtins;
use crate::config::ConfigFile;
use crate::home::HomeGuard;
use crate::machine::run_follower::{FinishedRun, ForgeProxy, RunFollower, RunRequest};
use crate::machine::{Machine, MirrorPair, RunnerAddress};
use crate::store::{Queries, Writer};
use crate::{ErrorKind, Result};

pub(super) struct WorktreeContext<'a> {
    pub job: JobContext<'a>,
    pub git: GitContext<'a>,
    pub machine: &'a dyn Machine,
    pub control: &'a RunControl,
    pub config: &'a ConfigFile,
    pub builtins: &'a Builtins,
    pub home_guard: &'a HomeGuard,
    pub queries: &'a Queries,
    pub writer: &'a Writer,
}

pub(super) async fn execute(context: &WorktreeContext<'_>, job: &WorktreeJob) -> Result<RunResult> {
    let FinishedRun { outcome, bundle } = run_to_completion(context, job).await?;
    match outcome {
        RunOutcome::Finished(result) => Ok((*result).into()),
        RunOutcome::Captured { commit, warnings, .. } if *job == WorktreeJob::Capture => {
            import_commit(context, &commit, bundle.as_deref(), warnings).await
        }
        RunOutcome::Captured { .. } | RunOutcome::WatchFinished(_) => Err(ExecutorError::UnexpectedOutcome {
            task_id: context.job.task.id.clone(),
            run_id: context.job.run.id,
            job: context.job.run.job.clone().into(),
        }
        .into()),
    }
}

/// Starts or resumes the run on the runner, follows it until it finishes, and downloads its output files.
pub(super) async fn run_to_completion(
    context: &WorktreeContext<'_>,
    job: &WorktreeJob,
) -> Result<FinishedRun> {
    let JobContext { home, task, run, target, .. } = context.job;
    let transfer = FileTransfer {
        machine: context.machine,
        target,
        run: run.id,
        local_directory: home.run_directory(task),
        run_directory: context.job.paths().run_directory,
    };
    let forge = task.spec.destination.as_ref().and_then(|destination| destination.forge.as_ref());
    let follower = RunFollower {
        machine: context.machine,
        address: get_runner_address(&transfer, job),
        run: run.id,
        offset: run.offset,
        cancellation: &context.control.cancellation,
        steers: matches!(job, WorktreeJob::Turn { .. }).then(|| context.control.steers.subscribe()),
        is_at_most_once: *job == WorktreeJob::Command,
        forge: forge.map(|forge| ForgeProxy { repo: &forge.repo, cache_directory: home.forge_cache_dir() }),
    };
    let build_request = || build_run_request(context, job, &transfer);
    let log_progress = |offset, progress| {
        submit_command(context.writer, &task.id, InternalCommand::Progress { run: run.id, offset, progress })
    };
    let finished = follower.follow_run(build_request, log_progress).await?;
    if let RunOutcome::Finished(result) = &finished.outcome
        && let RunnerResult::Completed(result) = &**result
    {
        transfer.download_outputs(result).await?;
        transfer.release_unused_directory(job, result, task.git_state.is_cleaned()).await?;
    }
    Ok(finished)
}

/// Converts the `result` of `StopServices` so that a failure does not block the task. The failure is
/// reported only if the task has ended.
pub(super) fn tolerate_stop_failure(result: Result<RunResult>, target: &RunTarget) -> Result<RunResult> {
    let error = match result {
        Ok(RunResult::Worktree(WorktreeResult::ServicesStopped { error })) => error,
        Ok(RunResult::Aborted(Abort::Failed(fault))) => {
            Some(format!("The services were not stopped.\n{}", fault.detail))
        }
        Err(error) if error.kind != ErrorKind::Unreachable => {
            Some(format!("The services were not stopped.\n{error}"))
        }
        interrupted => return interrupted,
    };
    Ok(WorktreeResult::ServicesStopped { error: if target.is_final() { error } else { None } }.into())
}

impl WorktreeContext<'_> {
    /// Downloads the LFS objects of `commit`, which is in the mirror, before any step depends on them.
    pub async fn download_lfs_objects(&self, commit: &Commit) -> Result<()> {
        let base = &self.job.branch_state()?.checked_out;
        self.machine.download_lfs_objects(&self.mirror_pair()?, base, commit).await
    }

    fn mirror_pair(&self) -> Result<MirrorPair> {
        Ok(MirrorPair {
            local: self.git.mirror()?,
            remote_path: self.job.paths().home.mirror_path(self.job.delivery_target()?.mirror_name()),
            temp_directory: self.job.home.state_dir(),
        })
    }
}

/// Returns the runner of `job`. Services have their own runner, which has no transcript.
fn get_runner_address(transfer: &FileTransfer<'_>, job: &WorktreeJob) -> RunnerAddress {
    let FileTransfer { target, run_directory, local_directory, .. } = transfer;
    if matches!(job, WorktreeJob::StartServices | WorktreeJob::StopServices) {
        return RunnerAddress {
            run_directory: run_directory.services_directory(),
            local_directory: local_directory.services_directory(),
            transcript_assignment: None,
        };
    }
    RunnerAddress {
        run_directory: run_directory.clone(),
        local_directory: local_directory.clone(),
        transcript_assignment: match &target.assignment {
            Some(assignment) if !target.is_abandoned() => Some(assignment.id),
            _ => None,
        },
    }
}

/// Builds the request that starts the run, and uploads the files and commits that it refers to.
async fn build_run_request(
    context: &WorktreeContext<'_>,
    job: &WorktreeJob,
    transfer: &FileTransfer<'_>,
) -> Result<RunRequest> {
    // No process starts under the default settings while the settings file is invalid.
    context.config.require_last_valid()?;
    context.home_guard.verify()?;
    let mut request = run_spec::build_request(context, job).await?;
    transfer.upload_stdin(&mut request.spec.operation).await?;
    if context.job.task.spec.destination.is_some() {
        transfer.upload_commits(&context.mirror_pair()?, &request.spec.operation).await?;
    }
    Ok(request)
}

/// Imports the captured `commit` into the mirror, which is the trusted source for its content.
async fn import_commit(
    context: &WorktreeContext<'_>,
    commit: &Commit,
    bundle: Option<&Path>,
    warnings: Vec<String>,
) -> Result<RunResult> {
    let task_id = &context.job.task.id;
    let mirror = context.git.mirror()?;
    match bundle {
        Some(bundle) => mirror.import_bundle(task_id, bundle).await?,
        None => mirror.update_task_ref(task_id, commit).await?,
    }
    context.download_lfs_objects(commit).await?;
    let checkout = context.git.open_checkout().await?;
    let base_candidates = context.job.branch_state()?.base_candidates();
    if let Some(range) = mirror.find_commit_range(&checkout, commit, &base_candidates).await? {
        return Ok(GitResult::Committed { range, warnings }.into());
    }
    let reason = format!("The branch shares no history with `{}`.", context.job.delivery_target()?.target);
    Ok(WorktreeResult::CommitRejected { reason }.into())
}
