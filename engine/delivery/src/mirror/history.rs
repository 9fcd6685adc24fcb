//! Queries the commit graph of the mirror.

use qd_core::names::Commit;
use qd_core::run::result::CommitRange;

use super::Mirror;
use crate::checkout::Checkout;
use crate::error::Result;

impl Mirror {
    /// Returns the range from the nearest merge base with `base_candidates` to `commit`, or `None` if there
    /// is none.
    pub async fn find_commit_range(
        &self,
        checkout: &Checkout,
        commit: &Commit,
        base_candidates: &[&Commit],
    ) -> Result<Option<CommitRange>> {
        let args: Vec<_> = ["merge-base", commit.as_str()]
            .into_iter()
            .chain(base_candidates.iter().map(|candidate| candidate.as_str()))
            .collect();
        match self.git.run_optional(&args).await? {
            Some(base) => self.build_commit_range(checkout, base.parse()?, commit.clone()).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn build_commit_range(
        &self,
        checkout: &Checkout,
        base: Commit,
        commit: Commit,
    ) -> Result<CommitRange> {
        let trees = self
            .git
            .run(&["rev-parse", &format!("{base}^{{tree}}"), &format!("{commit}^{{tree}}")])
            .await?
            .lines();
        let is_empty = trees.first() == trees.last();
        Ok(CommitRange { commit, base, is_empty, needs_signing: !is_empty && checkout.signs_commits() })
    }

    pub(super) async fn has_merge_commits(&self, range: &CommitRange) -> Result<bool> {
        let revisions = format!("{}..{}", range.base, range.commit);
        Ok(!self.git.run(&["rev-list", "--merges", "--max-count=1", &revisions]).await?.is_empty())
    }

    /// Returns the root commits of `commit`, or none if the mirror lacks `commit`.
    pub async fn list_root_commits(&self, commit: &Commit) -> Result<Vec<Commit>> {
        if !self.has_commit(commit).await? {
            return Ok(Vec::new());
        }
        let lines = self.git.run(&["rev-list", "--max-parents=0", commit.as_str(), "--"]).await?.lines();
        Ok(lines.iter().filter_map(|line| line.parse().ok()).collect())
    }

    pub async fn has_commit(&self, commit: &Commit) -> Result<bool> {
        Ok(self.path().exists() && self.git.resolve_commit::<Commit>(commit.as_str()).await?.is_some())
    }
}
