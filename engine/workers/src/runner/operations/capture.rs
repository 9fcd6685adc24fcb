//! Commits a worktree's uncommitted changes, and bundles its new commits for the mirror.

use std::ffi::OsStr;
use std::fs::File;

use qd_core::names::{Branch, Commit};
use qd_core::run::result::{Abort, CommandStatus, WorktreeResult};
use qd_system::files::PathContext;
use qd_system::git::{Git, GitError};

use crate::error::Result;
use crate::protocol::RunOutcome;
use crate::protocol::run_spec::CaptureSpec;
use crate::runner::output::execute_command;
use crate::runner::run::Run;
use crate::worktree::leaks::{Leaks, find_leaks};
use crate::worktree::{lfs, submodules, unsaved_work};

/// The reason that the changes cannot be committed, phrased as instructions for a worker.
type RejectionReason = Option<String>;

pub(super) async fn capture(run: &Run, spec: &CaptureSpec) -> Result<RunOutcome> {
    let git = &run.worktree.git;
    let head_before = run.worktree.resolve_head().await?;
    if let Some(reason) = commit_all(run, spec).await? {
        return Ok(if run.stop_token.is_cancelled() {
            Abort::Stopped {}.into()
        } else {
            WorktreeResult::CommitRejected { reason }.into()
        });
    }
    let commit: Commit = git.run(&["rev-parse", "HEAD"]).await?.parse()?;
    let warnings = unsaved_work::find_unsaved_in_submodules(git).await?;
    if commit == spec.last_commit {
        // A task must not end as "no changes" while it has work outside its branch.
        let unsaved_work = if spec.is_first_change {
            unsaved_work::find_unsaved_work(git, &spec.known_commits).await?
        } else {
            Vec::new()
        };
        if !unsaved_work.is_empty() {
            let reason = format!(
                "The branch `{}` has no change, but there is work outside it:\n{}",
                spec.branch_context.branch,
                unsaved_work.join("\n")
            );
            return Ok(WorktreeResult::CommitRejected { reason }.into());
        }
        return Ok(WorktreeResult::Unchanged { warnings }.into());
    }
    let new_revisions: Vec<&OsStr> = ["HEAD", "--not"]
        .into_iter()
        .chain(spec.known_commits.iter().map(Commit::as_str))
        .map(OsStr::new)
        .collect();
    if let Some(reason) = find_private_files(git, &new_revisions, spec).await? {
        return Ok(WorktreeResult::CommitRejected { reason }.into());
    }
    if let Some(leaks) = find_leaks(&run.worktree, &new_revisions, spec).await? {
        if head_before.as_ref() != Some(&commit) {
            undo_commit(git, &leaks).await?;
        }
        return Ok(WorktreeResult::CommitRejected { reason: leaks.message }.into());
    }
    let is_bundled = !git
        .run(&[&["rev-list".as_ref(), "--max-count=1".as_ref()], &new_revisions[..]].concat())
        .await?
        .is_empty();
    if is_bundled {
        lfs::save_new_objects(&run.worktree, &spec.lfs_store)?;
        run.worktree.write_bundle(&run.runner.run_directory.bundle_path(run.id), &new_revisions).await?;
    }
    Ok(RunOutcome::Captured { commit, is_bundled, warnings })
}

async fn commit_all(run: &Run, spec: &CaptureSpec) -> Result<RejectionReason> {
    let git = &run.worktree.git;
    if ["rebase-merge", "rebase-apply"].iter().any(|name| git.directory().join(".git").join(name).exists()) {
        return Ok(Some(
            "A rebase is unfinished. `git rebase --continue` finishes it, once its conflicts are resolved."
                .into(),
        ));
    }
    let unmerged = git.run(&["diff", "--name-only", "--diff-filter=U"]).await?;
    if !unmerged.is_empty() {
        return Ok(Some(format!(
            "These files have conflicts that are not marked as resolved:\n{}",
            unmerged.text()
        )));
    }
    if let Some(rejection) = return_to_branch(git, &spec.branch_context.branch).await? {
        return Ok(Some(rejection));
    }
    submodules::update_submodules(git, &spec.branch_context.checkout).await?;

    let file = run.runner.run_directory.stdin_path(run.id);
    let mut messages = spec.commit_messages.iter();
    let mut message = messages.next();
    let mut rejection = None;
    let mut was_reformatted = false;
    while let Some(text) = message {
        std::fs::write(&file, text.replace('\0', "")).with_path(&file)?;
        match git.run(&["add", "--all"]).await {
            Err(GitError::Failed { message: error_message, .. }) => return Ok(Some(error_message)),
            added => drop(added?),
        }
        let is_merging = git.directory().join(".git/MERGE_HEAD").exists();
        if !is_merging
            && git
                .run_optional(&["diff-index", "--cached", "--quiet", "--ignore-submodules=none", "HEAD"])
                .await?
                .is_some()
        {
            return Ok(None);
        }
        // Hooks run git themselves, and expect pathspec patterns to work.
        let hook_git = git.clone().without_variables(["GIT_LITERAL_PATHSPECS"]);
        let build_command = || {
            let mut commit =
                hook_git.build_command(&["commit", "--quiet", "--cleanup=whitespace", "--file=-"]);
            commit.stdin(File::open(&file).with_path(&file)?);
            Ok(commit)
        };
        let finished = execute_command(run, build_command, "git commit").await?;
        if finished.status() == Some(CommandStatus::Ok) {
            return Ok(None);
        }
        rejection = Some(finished.summary());
        if finished.status() != Some(CommandStatus::Failed) {
            break;
        }
        // A formatting hook fixes the files and then fails. Retry once instead of starting a turn.
        let is_reformatted = git.run_optional(&["diff", "--quiet", "--ignore-submodules"]).await?.is_none();
        if is_reformatted && !was_reformatted {
            was_reformatted = true;
        } else {
            message = messages.next();
        }
    }
    Ok(rejection)
}

/// Undoes the commit that `commit_all` made, so that the worker only has to edit files. No file changes.
async fn undo_commit(git: &Git, leaks: &Leaks) -> Result<()> {
    let is_merge = git.resolve_commit::<Commit>("HEAD^2").await?.is_some();
    if is_merge {
        return Ok(());
    }
    git.run(&["reset", "--quiet", "--soft", "HEAD^"]).await?;
    if !leaks.paths.is_empty() {
        let paths: String = leaks.paths.iter().map(|path| format!("{path}\0")).collect();
        git.run_with_stdin(
            &["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"],
            paths.as_bytes(),
        )
        .await?;
    }
    Ok(())
}

/// Fast-forwards `branch` to `HEAD` and switches to it, if `HEAD` is detached or on another branch.
async fn return_to_branch(git: &Git, branch: &Branch) -> Result<RejectionReason> {
    let reference = format!("refs/heads/{branch}");
    let current = git.run_optional(&["symbolic-ref", "--quiet", "HEAD"]).await?;
    if current.is_some_and(|current| current.text() == reference) {
        return Ok(None);
    }
    let tip: Option<Commit> = git.resolve_commit(&reference).await?;
    let head: Option<Commit> = git.resolve_commit("HEAD").await?;
    let is_fast_forward = match (tip, head) {
        (Some(tip), Some(head)) => git.is_ancestor(tip.as_str(), head.as_str()).await?,
        (_, head) => head.is_some(),
    };
    if !is_fast_forward {
        return Ok(Some(format!(
            "HEAD has left the branch `{branch}` and lacks some of its commits. The work belongs on that branch."
        )));
    }
    git.run(&["update-ref", &reference, "HEAD"]).await?;
    git.run(&["symbolic-ref", "HEAD", &reference]).await?;
    Ok(None)
}

/// Rejects any new commit that contains a private file, even if a later commit removes the file.
async fn find_private_files(
    git: &Git,
    new_revisions: &[&OsStr],
    spec: &CaptureSpec,
) -> Result<RejectionReason> {
    if spec.private_files.is_empty() {
        return Ok(None);
    }
    // A subject could quote a secret, so only commit ids are listed.
    let mut args = [
        &["rev-list".as_ref(), "--full-history".as_ref(), "--abbrev-commit".as_ref()],
        new_revisions,
        &["--".as_ref()],
    ]
    .concat();
    args.extend(spec.private_files.iter().map(|path| path.as_os_str()));
    let commits = git.run(&args).await?;
    if commits.is_empty() {
        return Ok(None);
    }
    let files = qd_core::text::format_list(spec.private_files.iter().map(|path| path.display()));
    let rejection = format!(
        "These commits contain files that must never be committed ({files}), and need rewriting:\n{}",
        commits.text()
    );
    Ok(Some(rejection))
}
