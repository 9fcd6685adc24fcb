//! Finds and describes the work that exists only in a worktree.

use std::io;
use std::path::{Path, PathBuf};

use qd_core::names::Commit;
use qd_system::files;
use qd_system::git::Git;

use super::{get_status, submodules};
use crate::error::Result;

/// The maximum number of files or commits of each kind that are listed.
pub(crate) const MAX_LISTED_ITEMS: usize = 20;

/// Describes all work that is not reachable from the commits in `saved`.
pub(crate) async fn find_unsaved_work(git: &Git, saved: &[Commit]) -> Result<Vec<String>> {
    let worktree_list = git.run(&["worktree", "list", "--porcelain", "-z"]).await?;
    let values = |key| worktree_list.fields().filter_map(move |field| field.to_str()?.strip_prefix(key));

    // Agents add their own linked worktrees, often in an ignored directory.
    let heads = values("HEAD ").filter(|head| head.bytes().any(|digit| digit != b'0'));
    let mut rev_list_args: Vec<_> = ["rev-list", "--oneline", "--branches"]
        .into_iter()
        .chain(heads)
        .chain(["--not", "--remotes"])
        .collect();
    rev_list_args.extend(saved.iter().map(Commit::as_str));
    let commits = git.run(&rev_list_args).await?.lines();
    let mut found: Vec<_> = commits
        .iter()
        .take(MAX_LISTED_ITEMS)
        .map(|commit| format!("commit {commit} has not landed"))
        .collect();

    for (index, directory) in
        values("worktree ").map(Path::new).enumerate().filter(|(_, directory)| directory.exists())
    {
        let location = if index == 0 { String::new() } else { format!(" in {}", directory.display()) };
        let files = get_status(&git.with_directory(directory)).await?.lines();
        found.extend(
            files
                .iter()
                .take(MAX_LISTED_ITEMS)
                .map(|line| format!("`{}`{location} is not committed", line.get(3..).unwrap_or(line))),
        );
    }
    let stashes = git.run(&["stash", "list"]).await?.lines();
    found.extend(stashes.iter().take(MAX_LISTED_ITEMS).map(|stash| format!("{stash} is stashed")));
    found.extend(find_unsaved_in_submodules(git).await?);
    Ok(found)
}

/// Describes the work in submodules and nested repositories, which the task's commits do not contain.
pub(crate) async fn find_unsaved_in_submodules(git: &Git) -> Result<Vec<String>> {
    let mut found = Vec::new();
    let mut repositories = Vec::new();
    // A submodule's repository remains in this directory after the submodule is removed or deinitialized.
    let modules = git.directory().join(".git/modules");
    find_repositories(&modules, &mut repositories)?;
    let name = |path: &Path| {
        path.strip_prefix(&modules)
            .or_else(|_| path.strip_prefix(git.directory()))
            .unwrap_or(path)
            .display()
            .to_string()
    };
    let mut repositories: Vec<_> = repositories.into_iter().map(|path| (name(&path), path)).collect();

    for inner in submodules::list_populated(git).await? {
        if !get_status(&inner).await?.is_empty() {
            found.push(format!("`{}` has uncommitted changes", name(inner.directory())));
        }
        let git_directory = inner.directory().join(".git");
        if git_directory.is_dir() {
            repositories.push((name(inner.directory()), git_directory));
        }
    }
    for (name, path) in repositories {
        let inner = git.clone().with_variable("GIT_DIR", &path).with_variable("GIT_WORK_TREE", &path);
        let rev_list_args = [
            "rev-list",
            "--max-count=3",
            "--oneline",
            "--ignore-missing",
            "--reflog",
            "--branches",
            "HEAD",
            "--not",
            "--remotes",
        ];
        for commit in inner.run(&rev_list_args).await?.lines() {
            found.push(format!(
                "commit {commit} in `{name}` exists only in the worktree; until it is pushed or fetched from {}, \
                 nobody can check out a commit that points to it",
                path.display()
            ));
        }
    }
    Ok(found)
}

fn find_repositories(directory: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    if directory.join("HEAD").is_file() && directory.join("objects").is_dir() {
        found.push(directory.to_owned());
        return find_repositories(&directory.join("modules"), found);
    }
    for entry in files::ignore_not_found(directory.read_dir())?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            find_repositories(&entry.path(), found)?;
        }
    }
    Ok(())
}
