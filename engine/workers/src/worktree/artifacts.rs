//! Separates the artifacts of setup and checks from the worker's changes, without deleting them.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cap_std::fs::OpenOptions;
use qd_core::names::{Commit, RunId};
use qd_system::files::{self, PathContext};
use qd_system::git::Git;

use super::unsaved_work::MAX_LISTED_ITEMS;
use super::{Worktree, get_status, submodules};
use crate::error::Result;
use crate::transcript::{self, EntryKind};

pub(crate) const STASH_REF_PREFIX: &str = "refs/qd/set-aside";
/// The maximum number of ignore rules. Git matches every rule against every file.
const MAX_IGNORE_RULES: usize = 10_000;

/// Adds an ignore rule for each untracked file. New files in the same directories are not ignored.
pub(crate) async fn ignore_untracked(worktree: &Worktree) -> Result<()> {
    let outer = &worktree.git;
    for git in [outer.clone()].into_iter().chain(submodules::list_populated(outer).await?) {
        let untracked = git.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        if let Some(example) = untracked.fields().nth(MAX_IGNORE_RULES) {
            let example = git.directory().join(example);
            let message = format!(
                "setup created more than {MAX_IGNORE_RULES} files that git does not ignore, such as {}",
                example.display()
            );
            return Err(io::Error::other(message).into());
        }
        append_path_rules(worktree, &git, "exclude", untracked.fields().map(Path::new), "").await?;
    }
    Ok(())
}

/// Appends a rule that matches exactly each of `paths` to `file` in the repository's `info` directory.
pub(super) async fn append_path_rules<'a>(
    worktree: &Worktree,
    git: &Git,
    file: &str,
    paths: impl Iterator<Item = &'a Path>,
    suffix: &str,
) -> Result<()> {
    let mut rules = Vec::new();
    for path in paths {
        rules.extend(b"\n/");
        for byte in path.as_os_str().as_bytes() {
            match byte {
                b'\\' | b'*' | b'?' | b'[' => rules.extend([b'\\', *byte]),
                _ if byte.is_ascii_whitespace() => rules.extend(b"[[:space:]]"),
                _ => rules.push(*byte),
            }
        }
        rules.extend(suffix.bytes().chain(*b"\n"));
    }
    if !rules.is_empty() {
        let info = git.directory().join(git.run(&["rev-parse", "--git-path", "info"]).await?.text());
        let root = worktree.open_directory()?;
        let canonical_root = worktree.directory().canonicalize()?;
        let relative_path = info
            .strip_prefix(worktree.directory())
            .or_else(|_| info.strip_prefix(canonical_root))
            .map_err(io::Error::other)
            .with_path(&info)?;
        let append = || {
            root.create_dir_all(relative_path)?;
            root.open_with(relative_path.join(file), OpenOptions::new().create(true).append(true))?
                .write_all(&rules)
        };
        append().with_path(&info)?;
    }
    Ok(())
}

/// Records that later changes belong to a check. The marker survives a runner crash during the check.
pub(crate) fn mark_check_started(worktree: &Worktree) -> io::Result<()> {
    files::write_atomic(&worktree.run_directory.checking_marker(), b"")
}

/// Returns whether a check has started whose artifacts have not been stashed.
pub(crate) fn has_interrupted_check(worktree: &Worktree) -> bool {
    worktree.run_directory.checking_marker().exists()
}

/// Stashes all changes under a dedicated ref, and returns the tracked files among them.
pub(crate) async fn stash_artifacts(
    worktree: &Worktree,
    run_id: RunId,
    transcript: &transcript::Writer,
) -> Result<Vec<String>> {
    worktree.clear_stale_lock().await?;
    // `git stash` cleans up with an internal pathspec, which must not be treated as a literal.
    let git = worktree.git.clone().without_variables(["GIT_LITERAL_PATHSPECS"]);
    let changed = get_status(&git).await?;
    if !changed.is_empty() {
        let previous_stash: Option<Commit> = git.resolve_commit("refs/stash").await?;
        git.run(&["stash", "push", "--quiet", "--include-untracked"]).await?;
        if let Some(stash) = git
            .resolve_commit::<Commit>("refs/stash")
            .await?
            .filter(|stash| Some(stash) != previous_stash.as_ref())
        {
            let name = format!("{STASH_REF_PREFIX}/{run_id}");
            git.run(&["update-ref", &name, stash.as_str()]).await?;
            git.run(&["stash", "drop", "--quiet"]).await?;
            let note = format!(
                "These changes were stashed. `git stash apply {name}` restores them.\n{}",
                changed.text()
            );
            transcript.write(EntryKind::Note, &note);
        }
    }
    files::ignore_not_found(std::fs::remove_file(worktree.run_directory.checking_marker()))?;
    let tracked = changed.lines().into_iter().filter(|line| !line.starts_with("??"));
    Ok(tracked.filter_map(|line| Some(line.get(3..)?.to_owned())).take(MAX_LISTED_ITEMS).collect())
}
