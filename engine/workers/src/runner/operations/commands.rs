//! Runs a project's setup, check and pre-push hook, and a workflow's commands.

use std::fs::File;

use qd_core::limits;
use qd_core::names::Commit;
use qd_core::run::result::{Abort, CommandStatus, Fault, RunnerResult, WorktreeResult};
use qd_core::settings::CommandLine;
use qd_core::workflow::Output;
use qd_system::files::{self, PathContext};
use serde_json::Value;

use crate::error::Result;
use crate::protocol::run_spec::{CommandSpec, PrePushSpec};
use crate::runner::output::{OutputLoss, execute_command};
use crate::runner::run::Run;
use crate::worktree::artifacts;

/// The reason that a command's stdout cannot become the step's data.
#[derive(Debug, thiserror::Error)]
enum DataError<'a> {
    #[error("{0}")]
    Incomplete(&'a OutputLoss),
    #[error("stdout is not usable as JSON: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("stdout is not usable as JSON: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("stdout is not usable as JSON: the nesting is too deep")]
    TooDeep,
}

pub(super) async fn run_setup(run: &Run, setup: &CommandLine) -> Result<RunnerResult> {
    let finished = execute_command(run, || Ok(run.worktree.build_command(setup)), &setup.to_string()).await?;
    // Files that setup creates must be preserved, but are not part of the task's change.
    artifacts::ignore_untracked(&run.worktree).await?;
    run.stash_artifacts().await?;
    Ok(match finished.status() {
        None => Abort::Stopped {}.into(),
        Some(CommandStatus::Ok) => WorktreeResult::SetupFinished {}.into(),
        Some(CommandStatus::Failed | CommandStatus::TimedOut) => {
            Abort::Failed(Fault::new(format!("The project's setup, `{setup}`, failed."), finished.summary()))
                .into()
        }
    })
}

pub(super) async fn run_check(run: &Run, command: CommandLine, commit: Commit) -> Result<RunnerResult> {
    // The result applies to `commit`, so the worktree must match it exactly.
    if !run.worktree.is_clean_at(&commit).await? {
        return Ok(WorktreeResult::WorktreeModified {}.into());
    }
    artifacts::mark_check_started(&run.worktree)?;
    let finished =
        execute_command(run, || Ok(run.worktree.build_command(&command)), &command.to_string()).await?;
    let modified_files = run.stash_artifacts().await?;
    if run.worktree.resolve_head().await?.as_ref() != Some(&commit) {
        return Ok(WorktreeResult::WorktreeModified {}.into());
    }
    Ok(match finished.status() {
        None => Abort::Stopped {}.into(),
        Some(_) if finished.did_not_start() => {
            let summary = format!("The project's check, `{command}`, is broken: its command cannot be run.");
            Abort::Failed(Fault::new(summary, finished.summary())).into()
        }
        Some(status) => {
            WorktreeResult::Checked { commit, command, status, output: finished.summary(), modified_files }
                .into()
        }
    })
}

/// Runs the repository's pre-push hook as git would. The engine performs the push itself, from the mirror.
pub(super) async fn run_pre_push_hook(run: &Run, spec: PrePushSpec) -> Result<RunnerResult> {
    let PrePushSpec { commit, branch, url, remote_commit } = spec;
    let Some(hook) = run.worktree.find_hook("pre-push").await? else {
        return Ok(WorktreeResult::PrePushHookFinished {
            commit,
            status: CommandStatus::Ok,
            output: String::new(),
        }
        .into());
    };
    if !run.worktree.is_clean_at(&commit).await? {
        return Ok(WorktreeResult::WorktreeModified {}.into());
    }
    let input = run.runner.run_directory.stdin_path(run.id);
    let before = remote_commit.map_or_else(|| "0".repeat(commit.as_str().len()), |pushed| pushed.to_string());
    std::fs::write(&input, format!("refs/heads/{branch} {commit} refs/heads/{branch} {before}\n"))
        .with_path(&input)?;
    // Use a shell, because git also runs a hook that has no shebang.
    let build_command = || {
        let mut command = run.worktree.build_program_command("/bin/sh".as_ref());
        command
            .args(["-c", r#""$0" "$@""#])
            .arg(&hook)
            .args(["origin", &url])
            // The engine uploads LFS objects itself, with credentials that the hook lacks.
            .env("GIT_LFS_SKIP_PUSH", "1")
            .stdin(File::open(&input).with_path(&input)?);
        Ok(command)
    };
    artifacts::mark_check_started(&run.worktree)?;
    let finished = execute_command(run, build_command, "the pre-push hook").await?;
    run.stash_artifacts().await?;
    let output = format!("Output of the pre-push hook:\n{}", finished.summary());
    Ok(match finished.status() {
        None => Abort::Stopped {}.into(),
        Some(status) => WorktreeResult::PrePushHookFinished { commit, status, output }.into(),
    })
}

pub(super) async fn run_command(run: &Run, spec: &CommandSpec) -> Result<RunnerResult> {
    let build_command = || {
        let mut command = run.worktree.build_command(&spec.command);
        if let Some(path) = &spec.stdin {
            command.stdin(File::open(path).with_path(path)?);
        }
        Ok(command)
    };
    let finished = execute_command(run, build_command, &spec.command.to_string()).await?;
    let data = match (&finished.recorder.write_error, spec.output) {
        (Some(error @ OutputLoss::WriteFailed(_)), _) if finished.status().is_some() => {
            let summary = format!("The command `{}` ran, but its output was lost.", spec.command);
            return Ok(Abort::Failed(Fault::new(summary, error)).into());
        }
        (Some(error), _) => Err(DataError::Incomplete(error)),
        (None, Output::Text) => Ok(Value::Null),
        (None, Output::Json) => read_json_output(run),
    };
    Ok(match (finished.status(), data) {
        (None, _) => Abort::Stopped {}.into(),
        (Some(CommandStatus::Ok), Ok(data)) => WorktreeResult::CommandEnded {
            status: CommandStatus::Ok,
            output: finished.recorder.stdout.text(),
            data,
        }
        .into(),
        (Some(CommandStatus::Ok), Err(error)) => {
            let output = format!("{}\n[{error}]", finished.summary());
            WorktreeResult::CommandEnded { status: CommandStatus::Failed, output, data: Value::Null }.into()
        }
        (Some(status), data) => WorktreeResult::CommandEnded {
            status,
            output: finished.summary(),
            data: data.unwrap_or_default(),
        }
        .into(),
    })
}

fn read_json_output(run: &Run) -> std::result::Result<Value, DataError<'static>> {
    let file = File::open(run.runner.run_directory.stdout_path(run.id))?;
    let data: Value = serde_json::from_str(&files::read_limited(file, limits::MAX_DATA_BYTES)?)?;
    limits::checked_json_size(&data).ok_or(DataError::TooDeep)?;
    Ok(data)
}
