//! Rebases or merges a commit range in a scratch worktree of the mirror.

use std::ffi::OsStr;
use std::path::Path;

use qd_core::names::Commit;
use qd_core::run::result::CommitRange;
use qd_system::files::{self, PathContext};
use qd_system::git::Git;

use super::Mirror;
use crate::checkout::Checkout;
use crate::error::Result;

/// Overrides the global git settings that would change the result of a rebase.
const REBASE_SETTINGS: [(&str, &str); 7] = [
    ("commit.cleanup", "verbatim"),
    ("core.sparseCheckout", "true"),
    ("core.sparseCheckoutCone", "false"),
    ("rebase.autoSquash", "false"),
    ("rebase.backend", "merge"),
    ("rebase.updateRefs", "false"),
    ("rerere.enabled", "false"),
];

/// How a change is integrated with another commit.
#[derive(Clone, Copy)]
pub(super) enum IntegrationStrategy<'a> {
    Rebase,
    SquashAndRebase {
        /// A commit that was dropped from the target. Its message, and those of its ancestors, are omitted.
        dropped: Option<&'a Commit>,
    },
    Merge,
}

pub(super) enum Integration {
    Completed(Commit),
    Conflicted {
        /// The paths of the conflicting files, one on each line.
        files: String,
    },
}

impl Mirror {
    /// Integrates `change` with the commit `other`. No ref is updated.
    pub(super) async fn integrate(
        &self,
        checkout: &Checkout,
        change: &CommitRange,
        strategy: IntegrationStrategy<'_>,
        other: &Commit,
    ) -> Result<Integration> {
        let _sync_guard = self.sync_lock.lock().await;
        let scratch_directory = self.path().join("scratch");
        files::create_directory(&scratch_directory)?;
        let directory = tempfile::Builder::new()
            .prefix("rebase-")
            .tempdir_in(&scratch_directory)
            .with_path(&scratch_directory)?
            .keep();
        let result = self.integrate_in_directory(&directory, checkout, change, strategy, other).await;
        // This also removes files left by a crash. A failed removal is retried on the next call.
        let _ = files::remove_directory(&scratch_directory);
        let _ = files::remove_directory(&self.path().join("worktrees"));
        result
    }

    async fn integrate_in_directory(
        &self,
        directory: &Path,
        checkout: &Checkout,
        change: &CommitRange,
        strategy: IntegrationStrategy<'_>,
        other: &Commit,
    ) -> Result<Integration> {
        let add_args = ["worktree", "add", "--quiet", "--detach", "--no-checkout"].map(OsStr::new);
        self.git
            .run(&[&add_args[..], &[directory.as_os_str(), change.commit.as_str().as_ref()]].concat())
            .await?;
        // A merge needs only `.gitattributes` on disk, so a sparse checkout avoids a full one.
        let info_directory =
            self.path().join("worktrees").join(directory.file_name().unwrap_or_default()).join("info");
        files::create_directory(&info_directory)?;
        std::fs::write(info_directory.join("sparse-checkout"), ".gitattributes\n")
            .with_path(&info_directory)?;
        let git = checkout
            .get_identity()?
            .apply_to(Git::in_directory(directory))
            .with_variable("GIT_LFS_SKIP_SMUDGE", "1");
        let git = REBASE_SETTINGS.iter().fold(git, |git, (key, value)| git.with_config(key, value));

        let head = match strategy {
            IntegrationStrategy::SquashAndRebase { dropped } => squash_commits(&git, change, dropped).await?,
            IntegrationStrategy::Rebase | IntegrationStrategy::Merge => change.commit.clone(),
        };
        let message = format!("--message=Merge {}", other.short());
        let args = match strategy {
            IntegrationStrategy::Rebase | IntegrationStrategy::SquashAndRebase { .. } => {
                vec!["rebase", "--quiet", "--onto", other.as_str(), change.base.as_str()]
            }
            IntegrationStrategy::Merge => {
                vec!["merge", "--quiet", "--ff", "--no-verify-signatures", &message, other.as_str()]
            }
        };
        git.run(&["reset", "--quiet", "--hard", head.as_str()]).await?;
        if let Err(error) = git.run(&args).await {
            let files = git.run(&["diff", "--name-only", "--diff-filter=U"]).await?;
            return if files.is_empty() {
                Err(error.into())
            } else {
                Ok(Integration::Conflicted { files: files.text() })
            };
        }
        Ok(Integration::Completed(git.run(&["rev-parse", "HEAD"]).await?.parse()?))
    }
}

/// Squashes `change` into one commit that has its commit messages, except those reachable from `dropped`.
async fn squash_commits(git: &Git, change: &CommitRange, dropped: Option<&Commit>) -> Result<Commit> {
    let range = format!("{}..{}", change.base, change.commit);
    let mut args = vec!["rev-list", "--reverse", "--no-commit-header", "--format=%B", &range, "--not"];
    args.extend(dropped.map(Commit::as_str));
    let messages = git.run(&args).await?;
    let tree = format!("{}^{{tree}}", change.commit);
    Ok(git
        .run_with_stdin(&["commit-tree", &tree, "-p", change.base.as_str()], &messages.bytes)
        .await?
        .parse()?)
}
