//! Builds the `RunSpec` that a runner executes.

use std::fs::File;

use qd_core::names::Commit;
use qd_core::policy::worktree::{list_commit_messages, select_timeout};
use qd_core::run::job::WorktreeJob;
use qd_core::run::result::CommitRange;
use qd_core::workflow::Step;
use qd_delivery::{Checkout, DeliveryError, StartCommit};
use qd_workers::protocol::run_spec::{
    BranchContext, CaptureSpec, CleanSpec, CommandSpec, Operation, PrePushSpec, PrepareSpec, RunSpec,
};

use super::environment::{EnvironmentBuilder, ProcessRole};
use super::{WorktreeContext, prompt};
use crate::Result;
use crate::executor::context::{ExecutorError, JobContext};
use crate::executor::git::GitContext;
use crate::machine::run_follower::RunRequest;

pub(super) async fn build_request(context: &WorktreeContext<'_>, job: &WorktreeJob) -> Result<RunRequest> {
    let JobContext { home, task, workflow, run, target } = context.job;
    let step = &workflow.states[&task.state].step;
    let unexpected_state = || ExecutorError::UnexpectedState {
        task_id: task.id.clone(),
        job: run.job.clone().into(),
        state: task.state.clone(),
    };
    let mut archive = None;
    let operation = match job {
        WorktreeJob::Prepare => {
            let (prepare, untracked_files) = build_prepare_spec(context).await?;
            archive = Some(untracked_files);
            Operation::Prepare(prepare)
        }
        WorktreeJob::Setup => {
            Operation::Setup(context.job.require(task.settings.setup(), "settings.project.setup")?.clone())
        }
        WorktreeJob::Turn { class, worker } => {
            let Step::Agent { prompt, .. } = step else { return Err(unexpected_state().into()) };
            Operation::Turn(prompt::build_turn_spec(context, prompt, class.as_ref(), worker).await?.into())
        }
        WorktreeJob::Command => {
            let Step::Command { command, output, .. } = step else { return Err(unexpected_state().into()) };
            Operation::Command(CommandSpec {
                command: command.clone(),
                output: *output,
                stdin: home.stdin_path(task),
                is_scratch: task.spec.destination.is_none(),
            })
        }
        WorktreeJob::Check { commit } => Operation::Check {
            command: context.job.require(task.settings.check(), "settings.project.check")?.clone(),
            commit: commit.clone(),
        },
        WorktreeJob::Capture => Operation::Capture(build_capture_spec(context)?),
        WorktreeJob::Checkout { commit } => build_checkout(&context.git, commit).await?,
        WorktreeJob::PrePush { commit } => {
            Operation::PrePush(build_pre_push_spec(&context.git, commit).await?)
        }
        WorktreeJob::Clean { discard } => Operation::Clean(build_clean_spec(&context.git, *discard).await?),
        WorktreeJob::StartServices => build_start_services(context).await?,
        WorktreeJob::StopServices => Operation::StopServices {
            command: context.job.require(target.services.as_ref(), "services")?.services.stop.clone(),
            is_final: target.is_final(),
        },
    };

    let role = match job {
        WorktreeJob::StartServices | WorktreeJob::StopServices => ProcessRole::Services,
        WorktreeJob::Setup => ProcessRole::Setup,
        _ => ProcessRole::Worktree,
    };
    let config = context.config.load_or_default();
    let environment = EnvironmentBuilder::new(home, &config, task, target).build(run.id, role)?;
    let needs_services =
        role != ProcessRole::Services && !matches!(job, WorktreeJob::Clean { .. }) && !target.is_abandoned();
    let services_boot_id = match &target.services {
        Some(services) if needs_services => services.boot_id.clone(),
        _ => None,
    };
    let timeout = select_timeout(task, step, job);
    Ok(RunRequest { spec: RunSpec { environment, services_boot_id, timeout, operation }, archive })
}

pub(super) fn build_branch_context(job: &JobContext<'_>, tip: &Commit) -> Result<BranchContext> {
    let delivery_target = job.delivery_target()?;
    Ok(BranchContext {
        branch: delivery_target.branch.clone(),
        target: delivery_target.target.clone(),
        tip: tip.clone(),
        checkout: job.paths().checkout_path(&job.project()?.path),
    })
}

/// Returns the spec that creates the worktree, and the archive of the untracked files to copy into it.
async fn build_prepare_spec(context: &WorktreeContext<'_>) -> Result<(PrepareSpec, File)> {
    let WorktreeContext { job, git, .. } = context;
    let checkout = git.open_checkout().await?;
    let mirror = git.mirror()?;
    let StartCommit { commit: start, warning: start_warning } =
        mirror.resolve_start_commit(&checkout, git.target_branch()?).await?;
    let inherited = fetch_inherited_commits(git, &checkout, &start).await?;
    let (tip, commit) = match (&job.target.branch_state, &inherited) {
        // A missing worktree is recreated from the task's last recorded commit.
        (Some(branch_state), _) => (&branch_state.target_tip, &branch_state.head.commit),
        (None, Some(range)) => (&start, &range.commit),
        (None, None) => (&start, &start),
    };
    if job.task.spec.fork.is_some() {
        mirror.update_task_ref(&job.task.id, commit).await?;
    }
    mirror.link_lfs_store(&checkout)?;

    let private_files = job.project()?.copy.clone();
    let untracked = checkout.archive_untracked_files(&private_files, &job.home.state_dir()).await?;
    let missing_file_warnings = untracked
        .missing
        .iter()
        .map(|path| format!("`{}` was not copied, since the checkout lacks it", path.display()));
    let prepare = PrepareSpec {
        branch_context: build_branch_context(job, tip)?,
        commit: commit.clone(),
        inherited: inherited.clone(),
        mirror: context.mirror_pair()?.remote_path,
        origin: checkout.get_origin_url(&job.delivery_target()?.target),
        git_config: checkout.worktree_settings()?,
        warnings: start_warning.into_iter().chain(missing_file_warnings).collect(),
        private_files,
    };
    Ok((prepare, untracked.archive))
}

/// Fetches the commits of the existing branch that a new task continues, if it continues one.
async fn fetch_inherited_commits(
    git: &GitContext<'_>,
    checkout: &Checkout,
    start: &Commit,
) -> Result<Option<CommitRange>> {
    let delivery_target = git.job.delivery_target()?;
    if !delivery_target.uses_existing_branch || git.job.target.branch_state.is_some() {
        return Ok(None);
    }
    let mirror = git.mirror()?;
    let commit =
        mirror.fetch_existing_branch(checkout, git.job.delivery_forge()?, &delivery_target.branch).await?;
    mirror.update_task_ref(&git.job.task.id, &commit).await?;
    let range = mirror.find_commit_range(checkout, &commit, &[start]).await?;
    Ok(Some(range.ok_or(DeliveryError::UnrelatedHistories)?))
}

fn build_capture_spec(context: &WorktreeContext<'_>) -> Result<CaptureSpec> {
    let job = &context.job;
    let branch_state = job.branch_state()?;
    Ok(CaptureSpec {
        branch_context: build_branch_context(job, &branch_state.target_tip)?,
        last_commit: branch_state.checked_out.clone(),
        known_commits: branch_state
            .base_candidates()
            .into_iter()
            .chain([&branch_state.checked_out])
            .chain(&branch_state.external_commit)
            .cloned()
            .collect(),
        is_first_change: branch_state.head.is_empty,
        commit_messages: list_commit_messages(job.task, branch_state),
        private_files: job.project()?.copy.clone(),
        lfs_store: context.mirror_pair()?.remote_lfs_directory(),
    })
}

async fn build_checkout(git: &GitContext<'_>, commit: &Commit) -> Result<Operation> {
    // The engine's new commit is already in the log, so the task's ref can be updated.
    git.mirror()?.update_task_ref(&git.job.task.id, commit).await?;
    let branch_state = git.job.branch_state()?;
    Ok(Operation::Checkout {
        from: branch_state.checked_out.clone(),
        to: commit.clone(),
        branch_context: build_branch_context(&git.job, &branch_state.target_tip)?,
    })
}

async fn build_pre_push_spec(git: &GitContext<'_>, commit: &Commit) -> Result<PrePushSpec> {
    let checkout = git.open_checkout().await?;
    Ok(PrePushSpec {
        commit: commit.clone(),
        branch: git.job.remote_branch()?.clone(),
        url: checkout.get_push_url(&git.job.forge_remotes()?.push_remote)?.to_owned(),
        remote_commit: git.job.task.git_state.pushed().cloned(),
    })
}

async fn build_start_services(context: &WorktreeContext<'_>) -> Result<Operation> {
    let job = &context.job;
    let command = job.require(job.target.services.as_ref(), "services")?.services.start.clone();
    if context.machine.is_local() {
        // The command runs in the checkout, outside the sandbox, so verify that it is the task's repository.
        context.git.open_checkout().await?;
        return Ok(Operation::StartServices(command));
    }
    Ok(Operation::StartServicesFrom {
        command,
        mirror: context.mirror_pair()?.remote_path,
        commit: job.branch_state()?.target_tip.clone(),
    })
}

async fn build_clean_spec(git: &GitContext<'_>, discard: bool) -> Result<CleanSpec> {
    let JobContext { task, target, .. } = git.job;
    let teardown = task.settings.project.as_ref().and_then(|project| project.teardown.clone());
    let Some(branch_state) = &target.branch_state else {
        return Ok(CleanSpec { discard, teardown, saved_commits: None });
    };
    let git_state = &task.git_state;
    let mut saved_commits: Vec<_> = branch_state.base_candidates().into_iter().cloned().collect();
    // A commit that was merged on the forge counts as saved, even if it was squashed.
    if let Some(pushed) = git_state.pushed()
        && git_state.merged() == Some(pushed)
    {
        saved_commits.push(pushed.clone());
    }
    let is_head_saved = if target.is_abandoned() {
        // The head is a commit that the task has recorded, or one that the recovery has exported.
        true
    } else if discard || git_state.has_landed() {
        false
    } else {
        // The captain's repository may already have the change, as a branch or from a manual merge.
        let checkout = git.open_checkout().await?;
        git.mirror()?.is_saved(&checkout, git.target_branch()?, &branch_state.head).await?
    };
    if is_head_saved {
        saved_commits.push(branch_state.head.commit.clone());
    }
    Ok(CleanSpec { discard, teardown, saved_commits: Some(saved_commits) })
}
