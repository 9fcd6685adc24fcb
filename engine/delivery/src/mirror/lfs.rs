//! Git LFS support. Objects are stored only in the captain's LFS store, to which the mirror has a symlink.

use std::path::PathBuf;

use qd_core::names::Commit;
use qd_core::run::result::CommitRange;
use qd_system::files::{self, PathContext};
use qd_system::lfs::{is_object_id, object_path};

use super::Mirror;
use crate::checkout::Checkout;
use crate::error::{DeliveryError, Result};

impl Mirror {
    /// Returns the mirror's LFS directory. Git LFS also finds it from a worktree that uses the mirror's
    /// objects.
    pub fn lfs_directory(&self) -> PathBuf {
        self.path().join("lfs")
    }

    pub fn link_lfs_store(&self, checkout: &Checkout) -> Result<()> {
        let link = self.lfs_directory();
        let store = checkout.git_dir.join(checkout.get_setting("lfs.storage").unwrap_or("lfs"));
        if checkout.get_setting("filter.lfs.clean").is_some()
            && link.read_link().ok().as_ref() != Some(&store)
        {
            files::remove_directory(&link)?;
            std::os::unix::fs::symlink(store, &link).with_path(&link)?;
        }
        Ok(())
    }

    /// Returns the ids of the LFS objects that `commit` refers to.
    pub async fn list_lfs_objects(&self, commit: &Commit) -> Result<Vec<String>> {
        if !self.lfs_directory().join("objects").is_dir() {
            return Ok(Vec::new());
        }
        let lines = self.git.run(&["lfs", "ls-files", "--long", commit.as_str()]).await?.lines();
        Ok(lines
            .iter()
            .filter_map(|line| line.split(' ').next())
            .filter(|id| is_object_id(id))
            .map(Into::into)
            .collect())
    }

    /// Returns the ids of the LFS objects that any commit in `base..commit` adds.
    pub async fn list_lfs_objects_in_range(&self, base: &Commit, commit: &Commit) -> Result<Vec<String>> {
        if !self.lfs_directory().is_symlink() {
            return Ok(Vec::new());
        }
        let range = format!("{base}..{commit}");
        let args = ["log", "--format=", "--patch", "-m", "--text", "--no-textconv", "-G^oid sha256:", &range];
        let lines = self.git.run(&args).await?.lines();
        Ok(lines
            .iter()
            .filter_map(|line| line.strip_prefix("+oid sha256:"))
            .filter(|id| is_object_id(id))
            .map(Into::into)
            .collect())
    }

    /// Pushes the LFS objects of `range`. The pre-push hook cannot, because it has no credentials.
    pub(super) async fn push_lfs_objects(
        &self,
        checkout: &Checkout,
        url: &str,
        range: &CommitRange,
    ) -> Result<()> {
        let mut objects = self.list_lfs_objects_in_range(&range.base, &range.commit).await?;
        objects.retain(|oid| object_path(&self.lfs_directory(), oid).exists());
        let settings =
            checkout.settings_with_prefixes(&["lfs."]).into_iter().filter(|(key, _)| key != "lfs.storage");
        let git = settings
            .fold(self.git_with_checkout_config(checkout), |git, (key, value)| git.with_config(&key, value));
        let git = git.with_config("remote.lfs.url", url);
        for chunk in objects.chunks(1000) {
            let args =
                ["lfs", "push", "--object-id", "lfs"].into_iter().chain(chunk.iter().map(String::as_str));
            git.run(&args.collect::<Vec<_>>()).await.map_err(DeliveryError::PushRejected)?;
        }
        Ok(())
    }
}
