//! Removes a worktree, unless that would lose work.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use qd_core::names::Commit;
use qd_core::run::result::{CommandStatus, RunnerResult, WorktreeResult};
use qd_system::files::{self, PathContext};

use crate::error::Result;
use crate::protocol::run_spec::CleanSpec;
use crate::runner::output::execute_command;
use crate::runner::run::Run;
use crate::worktree::artifacts::STASH_REF_PREFIX;
use crate::worktree::unsaved_work::{self, MAX_LISTED_ITEMS};

pub(super) async fn clean(run: &Run, spec: &CleanSpec) -> Result<RunnerResult> {
    let directory = run.worktree.directory();
    let mut trash = PathBuf::from(directory);
    // No task id has this suffix.
    trash.as_mut_os_string().push("~removed");
    if directory.exists() {
        // A worktree whose preparation never finished contains no work.
        let is_prepared = !run.runner.run_directory.preparing_marker().exists();
        let reasons = if is_prepared { prepare_removal(run, spec).await? } else { Vec::new() };
        if !reasons.is_empty() {
            return Ok(WorktreeResult::CleanupSkipped { reasons }.into());
        }
        // Rename atomically, so that a crash cannot leave a partial worktree that looks like deleted files.
        files::remove_directory(&trash)?;
        std::fs::rename(directory, &trash).with_path(directory)?;
    }
    files::remove_directory(&trash)?;
    files::remove_directory(&run.runner.run_directory.sandbox_directory())?;
    Ok(WorktreeResult::Cleaned {}.into())
}

/// Runs the steps that precede removal. Returns the reasons, if any, to keep the worktree.
async fn prepare_removal(run: &Run, spec: &CleanSpec) -> Result<Vec<String>> {
    let git = &run.worktree.git;
    let unsaved = match &spec.saved_commits {
        _ if spec.discard => Vec::new(),
        Some(saved) => unsaved_work::find_unsaved_work(git, saved).await?,
        None => list_scratch_files(git.directory())?,
    };
    if !unsaved.is_empty() {
        return Ok(unsaved);
    }
    if let Some(teardown) = &spec.teardown {
        let finished =
            execute_command(run, || Ok(run.worktree.build_command(teardown)), &teardown.to_string()).await?;
        if finished.status() != Some(CommandStatus::Ok) && !spec.discard {
            return Ok(vec![format!("the project's teardown, `{teardown}`, failed: {}", finished.summary())]);
        }
    }
    if !spec.discard
        && let Some(saved) = &spec.saved_commits
        && !git.run(&["for-each-ref", "--count=1", STASH_REF_PREFIX]).await?.is_empty()
    {
        // The stashes may contain edits that were made while a check ran.
        let glob = format!("--glob={STASH_REF_PREFIX}");
        let revisions = [glob.as_str(), "--not"].into_iter().chain(saved.iter().map(Commit::as_str));
        run.worktree
            .write_bundle(
                &run.runner.run_directory.stash_bundle_path(),
                &revisions.map(OsStr::new).collect::<Vec<_>>(),
            )
            .await?;
    }
    Ok(Vec::new())
}

fn list_scratch_files(directory: &Path) -> std::io::Result<Vec<String>> {
    let entries = directory.read_dir().with_path(directory)?.take(MAX_LISTED_ITEMS);
    entries.map(|entry| Ok(format!("`{}` exists only here", entry?.file_name().display()))).collect()
}
