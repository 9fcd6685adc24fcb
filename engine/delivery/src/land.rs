//! The only two changes that the engine makes to the captain's repository: landing and exporting a branch.
//!
//! Both are idempotent, so they can be repeated after a crash.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use qd_core::names::{Branch, Commit};
use qd_core::run::result::GitResult;
use qd_system::git::{Git, GitError};
use qd_system::git_refs::{RefMap, list_refs, update_refs};

use crate::checkout::Checkout;
use crate::error::{DeliveryError, Result};
use crate::fetch::FETCH_ARGS;
use crate::mirror::Mirror;

/// The namespace that records which commit each preview branch was exported at.
const PREVIEW_REFS: &str = "refs/qd/shown";
/// The delay before each retry. Editors and shell prompts briefly hold git's locks.
const RETRY_DELAYS_MS: [u64; 4] = [50, 150, 400, 900];

impl Checkout {
    /// Fast-forwards `target` from `onto` to `commit`.
    pub async fn land(
        &self,
        mirror: &Mirror,
        target: &Branch,
        onto: &Commit,
        commit: &Commit,
    ) -> Result<GitResult> {
        // A renamed target would resolve to its remote-tracking branch, and be recreated under the old name.
        if self.is_branch_renamed(target).await? {
            return Err(DeliveryError::TargetNotFound {
                path: self.root().to_owned(),
                target: target.clone(),
            });
        }
        self.fetch_commit(mirror, commit).await?;
        // The ref must be on disk before `Merged` is logged.
        let git = self.get_writing_git()?.with_config("core.fsync", "objects,reference,index");
        let mut delays = RETRY_DELAYS_MS.iter();
        let mut last_error = None;
        loop {
            let tip = self.resolve_tip(target).await?;
            if self.git.is_ancestor(commit.as_str(), tip.as_str()).await? {
                return Ok(GitResult::Merged { commit: commit.clone(), target: target.clone() });
            }
            if tip != *onto {
                return Ok(GitResult::TargetMoved {});
            }
            if let Some(source) = last_error.take() {
                let Some(delay) = delays.next() else {
                    return Err(DeliveryError::CannotLand {
                        path: self.root().to_owned(),
                        target: target.clone(),
                        source,
                    });
                };
                tokio::time::sleep(Duration::from_millis(*delay)).await;
                continue;
            }
            // Success is determined only by reading the target's tip on the next iteration.
            let not_moved_error =
                || GitError::Failed { subcommand: "merge".into(), message: "the target did not move".into() };
            last_error =
                Some(self.fast_forward(&git, target, commit).await.err().unwrap_or_else(not_moved_error));
        }
    }

    async fn fast_forward(&self, git: &Git, target: &Branch, commit: &Commit) -> Result<(), GitError> {
        match self.find_working_tree(target).await? {
            // Git refuses if this would overwrite an edit, or an untracked or ignored file.
            Some(directory) => {
                let merge = [
                    "merge",
                    "--quiet",
                    "--ff-only",
                    "--no-squash",
                    "--no-autostash",
                    "--no-overwrite-ignore",
                    commit.as_str(),
                ];
                git.with_directory(directory).run(&merge).await?
            }
            // Unlike `update-ref`, `fetch` rejects a branch that is being rebased or bisected.
            None => {
                git.run(&[&FETCH_ARGS[..], &[".", &format!("{commit}:refs/heads/{target}")]].concat()).await?
            }
        };
        Ok(())
    }

    async fn find_working_tree(&self, branch: &Branch) -> Result<Option<PathBuf>, GitError> {
        let reference = format!("refs/heads/{branch}");
        let lines =
            self.git.run(&["for-each-ref", "--format=%(refname) %(worktreepath)", &reference]).await?.lines();
        let directory = lines.iter().find_map(|line| line.strip_prefix(&reference)?.strip_prefix(' '));
        Ok(directory.filter(|directory| !directory.is_empty()).map(PathBuf::from))
    }

    /// Creates `branch` at `commit`, or moves it there from `previous_commit`, which the engine exported
    /// earlier.
    pub async fn export_branch(
        &self,
        mirror: &Mirror,
        branch: &Branch,
        previous_commit: Option<&Commit>,
        commit: &Commit,
    ) -> Result<GitResult> {
        let reference = format!("refs/heads/{branch}");
        let current: Option<Commit> = self.git.resolve_commit(&reference).await?;
        if current.as_ref() != Some(commit) {
            let preview_commit = self.git.resolve_commit(&format_preview_ref(branch)).await?;
            let is_at_exported_commit =
                [previous_commit, preview_commit.as_ref()].contains(&current.as_ref());
            if current.is_some()
                && (!is_at_exported_commit || self.find_working_tree(branch).await?.is_some())
            {
                return Err(DeliveryError::BranchExists(branch.clone()));
            }
            self.fetch_commit(mirror, commit).await?;
            self.get_writing_git()?
                .run(&[
                    "update-ref",
                    &reference,
                    commit.as_str(),
                    current.as_ref().map_or("", Commit::as_str),
                ])
                .await?;
        }
        Ok(GitResult::BranchExported { commit: commit.clone(), branch: branch.clone() })
    }

    /// Exports the `branch` of an unfinished task, and records `commit` so that a later export may move the
    /// branch.
    pub async fn export_preview_branch(
        &self,
        mirror: &Mirror,
        branch: &Branch,
        commit: &Commit,
    ) -> Result<()> {
        self.export_branch(mirror, branch, None, commit).await?;
        // A record outlives its branch. If its name conflicts with that of `branch`, as `a` does with `a/b`, then
        // its own branch no longer exists, and `update_refs` deletes it.
        let current = list_refs(&self.git, &[PREVIEW_REFS]).await?;
        let expected = RefMap::from([(format_preview_ref(branch), commit.to_string())]);
        Ok(update_refs(&self.get_writing_git()?, &current, &expected, |_| false).await?)
    }

    /// Fetches the objects of `commit` from `mirror` and syncs them to disk, without changing any ref.
    async fn fetch_commit(&self, mirror: &Mirror, commit: &Commit) -> Result<()> {
        let options = FETCH_ARGS.iter().chain(&["--no-tags", "--"]).map(OsStr::new);
        let args: Vec<_> = options.chain([mirror.path().as_os_str(), commit.as_str().as_ref()]).collect();
        Ok(self.get_writing_git()?.with_config("core.fsync", "objects").run(&args).await.map(drop)?)
    }
}

fn format_preview_ref(branch: &Branch) -> String {
    format!("{PREVIEW_REFS}/{branch}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Previews `first`, deletes its branch, previews `second`, and returns the names of the preview records.
    async fn preview_after_deleted_branch(first: &str, second: &str) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let git = Git::in_directory(directory.path())
            .with_variable("GIT_CONFIG_GLOBAL", "/dev/null")
            .with_config("user.name", "Captain")
            .with_config("user.email", "captain@example.com");
        git.run(&["init", "--quiet", "--initial-branch=main"]).await.unwrap();
        git.run(&["commit", "--quiet", "--allow-empty", "--message=Start"]).await.unwrap();
        let commit: Commit = git.resolve_commit("HEAD").await.unwrap().unwrap();
        let checkout = Checkout::open(directory.path()).await.unwrap();
        // Only objects are read from the mirror, so the repository itself can serve as one.
        let mirror = Mirror::new(directory.path().join(".git"));

        checkout.export_preview_branch(&mirror, &first.parse().unwrap(), &commit).await.unwrap();
        git.run(&["branch", "--quiet", "-D", first]).await.unwrap();
        checkout.export_preview_branch(&mirror, &second.parse().unwrap(), &commit).await.unwrap();

        list_refs(&git, &[PREVIEW_REFS]).await.unwrap().into_keys().collect()
    }

    #[tokio::test]
    async fn preview_replaces_record_of_parent_name() {
        assert_eq!(preview_after_deleted_branch("a", "a/b").await, ["refs/qd/shown/a/b"]);
    }

    #[tokio::test]
    async fn preview_replaces_record_of_child_name() {
        assert_eq!(preview_after_deleted_branch("a/b", "a").await, ["refs/qd/shown/a"]);
    }

    #[tokio::test]
    async fn preview_keeps_unrelated_record() {
        assert_eq!(preview_after_deleted_branch("a", "ab").await, ["refs/qd/shown/a", "refs/qd/shown/ab"]);
    }
}
