//! Keeps commits that were dropped from the target, as by a reset or a force-push, from being delivered with a
//! task that started on them. The task's diff does not show them.

use std::collections::HashSet;
use std::time::Duration;

use qd_core::names::{Branch, Commit};
use qd_core::run::result::{CommitRange, GitResult};
use qd_core::task::BranchState;
use qd_system::git::Git;

use super::{Mirror, Target};
use crate::checkout::Checkout;
use crate::error::Result;

/// How long a local delivery waits for the remote to confirm commits that the local target lacks.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

impl Mirror {
    /// Rebases a change whose history has commits that were dropped from the target, and returns the result.
    /// Returns `None` if the change can be delivered as it is.
    pub async fn remove_dropped_commits(
        &self,
        checkout: &Checkout,
        target: Target<'_>,
        branch_state: &BranchState,
    ) -> Result<Option<GitResult>> {
        let tip = match target.remote {
            Some(remote) => self.read_remote_target(checkout, remote, target.branch).await?.tip,
            None => Some(self.fetch_target(checkout, target).await?),
        };
        // The forge gives a pull request another target when its own is deleted.
        let Some(tip) = tip else { return Ok(None) };
        let Some(dropped) = self.find_dropped_commit(target, branch_state, &tip).await? else {
            return Ok(None);
        };
        if target.remote.is_none()
            && !self.was_on_local_target(checkout, target.branch, &tip, &dropped).await?
        {
            // Exporting a branch does not change the target, so the remote-tracking ref is sufficient if the
            // remote is unreachable.
            let upstream = match self.read_upstream(checkout, target.branch, CONFIRMATION_TIMEOUT).await {
                Ok(snapshot) => snapshot.tip,
                Err(_) => self.fetch_tracking_tip(checkout, target.branch).await?,
            };
            if let Some(upstream) = upstream
                && self.find_dropped_base(branch_state, &upstream).await?.is_none()
            {
                return Ok(None);
            }
        }
        self.move_onto(checkout, target, branch_state, tip).await.map(Some)
    }

    /// Returns a commit that the task took from `target`, and that is in the task's history but not in that of `tip`.
    pub(super) async fn find_dropped_commit(
        &self,
        target: Target<'_>,
        branch_state: &BranchState,
        tip: &Commit,
    ) -> Result<Option<Commit>> {
        if let Some(dropped) = self.find_dropped_base(branch_state, tip).await? {
            return Ok(Some(dropped));
        }
        // A base between `start` and the current one is not recorded, and only a merge keeps it in the history.
        let change = &branch_state.head;
        if change.base == branch_state.start || !self.has_merge_commits(change).await? {
            return Ok(None);
        }
        let former_tips: HashSet<_> =
            read_reflog(&self.git, &target.format_mirror_ref()).await?.into_iter().collect();
        let mut args = vec!["rev-list", "--topo-order", change.commit.as_str(), "--not", tip.as_str()];
        // A continued branch may have a commit that was moved to it from the target.
        args.extend(branch_state.external_commit.as_ref().map(Commit::as_str));
        let commits = self.git.run(&args).await?.lines();
        Ok(commits.iter().find(|commit| former_tips.contains(*commit)).and_then(|commit| commit.parse().ok()))
    }

    /// Returns the task's base or start commit, if it is in the task's history but not in that of `tip`.
    async fn find_dropped_base(&self, branch_state: &BranchState, tip: &Commit) -> Result<Option<Commit>> {
        let CommitRange { commit, base, .. } = &branch_state.head;
        if !self.git.is_ancestor(base.as_str(), tip.as_str()).await? {
            return Ok(Some(base.clone()));
        }
        // A worker that merges the rewritten target gets a new `base`, and keeps `start` in its history.
        let is_start_dropped = branch_state.start != *base
            && !self.git.is_ancestor(branch_state.start.as_str(), tip.as_str()).await?
            && self.git.is_ancestor(branch_state.start.as_str(), commit.as_str()).await?;
        Ok(is_start_dropped.then(|| branch_state.start.clone()))
    }

    /// Returns whether a fast-forward from `tip` would bring in, besides the change, only commits that upstream has now.
    pub(super) async fn adds_only_upstream_commits(
        &self,
        checkout: &Checkout,
        target: &Branch,
        tip: &Commit,
        branch_state: &BranchState,
    ) -> Result<bool> {
        let base = &branch_state.head.base;
        if !self.git.is_ancestor(tip.as_str(), base.as_str()).await?
            || self.was_on_local_target(checkout, target, tip, base).await?
        {
            return Ok(false);
        }
        let snapshot = self.read_upstream(checkout, target, CONFIRMATION_TIMEOUT).await;
        match snapshot.ok().and_then(|snapshot| snapshot.tip) {
            Some(upstream) => Ok(self.find_dropped_base(branch_state, &upstream).await?.is_none()),
            None => Ok(false),
        }
    }

    /// Returns whether the checkout's reflog shows that `target` once had a commit of the range `tip..commit`.
    async fn was_on_local_target(
        &self,
        checkout: &Checkout,
        target: &Branch,
        tip: &Commit,
        commit: &Commit,
    ) -> Result<bool> {
        let reference = format!("refs/heads/{target}");
        let former_tips = read_reflog(&checkout.git, &reference).await?.join("\n");
        let revisions = format!("^{tip}\n{former_tips}\n");
        let removed =
            checkout.git.run_with_stdin(&["rev-list", "--ignore-missing", "--stdin"], revisions.as_bytes());
        let removed: HashSet<_> = removed.await?.lines().into_iter().collect();
        let range = self.git.run(&["rev-list", &format!("{tip}..{commit}")]).await?.lines();
        Ok(range.iter().any(|commit| removed.contains(commit)))
    }
}

/// Returns the commits that `reference` has pointed to, or none if it does not exist.
async fn read_reflog(git: &Git, reference: &str) -> Result<Vec<String>> {
    Ok(git.run(&["rev-list", "--walk-reflogs", "--ignore-missing", reference, "--"]).await?.lines())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fetch::fetch_objects;

    async fn commit_file(git: &Git, name: &str) -> Commit {
        std::fs::write(git.directory().join(name), name).unwrap();
        git.run(&["add", name]).await.unwrap();
        git.run(&["commit", "--quiet", "--message", name]).await.unwrap();
        git.resolve_commit("HEAD").await.unwrap().unwrap()
    }

    /// The task was rebased onto `purged`, the target dropped that commit, and the worker merged the new target.
    #[tokio::test]
    async fn rebase_omits_dropped_intermediate_base() {
        let repository = tempfile::tempdir().unwrap();
        let mirror_parent = tempfile::tempdir().unwrap();
        let git = Git::in_directory(repository.path()).with_variable("GIT_CONFIG_GLOBAL", "/dev/null");
        git.run(&["init", "--quiet", "--initial-branch=main"]).await.unwrap();
        git.run(&["config", "user.name", "Captain"]).await.unwrap();
        git.run(&["config", "user.email", "captain@example.com"]).await.unwrap();
        let checkout = Checkout::open(repository.path()).await.unwrap();
        let mirror = Mirror::new(mirror_parent.path().join("app.git"));
        let branch: Branch = "main".parse().unwrap();
        let target = Target { branch: &branch, remote: None };

        let start = commit_file(&git, "start").await;
        let purged = commit_file(&git, "purged").await;
        mirror.fetch_target(&checkout, target).await.unwrap();
        let work = commit_file(&git, "work").await;
        git.run(&["reset", "--quiet", "--hard", start.as_str()]).await.unwrap();
        let tip = commit_file(&git, "newer").await;
        git.run(&["checkout", "--quiet", "-b", "task", work.as_str()]).await.unwrap();
        git.run(&["merge", "--quiet", "--message=Merge", "main"]).await.unwrap();
        let commit: Commit = git.resolve_commit("HEAD").await.unwrap().unwrap();
        fetch_objects(&mirror.git, repository.path(), [commit.as_str()]).await.unwrap();
        let branch_state = BranchState {
            head: CommitRange {
                commit: commit.clone(),
                base: tip.clone(),
                is_empty: false,
                needs_signing: false,
            },
            start,
            target_tip: tip,
            checked_out: commit,
            signed: None,
            external_commit: None,
            conflicting_commit: None,
        };

        let result = mirror.rebase_onto_target(&checkout, target, &branch_state).await.unwrap();

        let GitResult::Rebased { range, .. } = result else { panic!("expected `Rebased`, got {result:?}") };
        assert!(!mirror.git.is_ancestor(purged.as_str(), range.commit.as_str()).await.unwrap());
        let messages = mirror.git.run(&["log", "--format=%B", range.commit.as_str()]).await.unwrap().text();
        assert!(!messages.contains("purged"), "{messages}");
    }
}
