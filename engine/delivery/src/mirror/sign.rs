//! Signs a task's commits with the captain's key, so that workers need no access to it.

use std::collections::HashMap;

use qd_core::names::Commit;
use qd_core::run::result::CommitRange;

use super::Mirror;
use crate::checkout::Checkout;
use crate::error::{DeliveryError, Result};

impl Mirror {
    /// Rewrites each commit of `change` with a signature, and returns the new tip. `preserved_commits` and
    /// their ancestors are unchanged. No ref is updated.
    pub async fn sign_commits(
        &self,
        checkout: &Checkout,
        change: &CommitRange,
        preserved_commits: &[&Commit],
    ) -> Result<Commit> {
        let git = checkout.get_identity()?.apply_to(self.git_with_checkout_config(checkout));
        let mut list_args = vec![
            "rev-list",
            "--reverse",
            "--topo-order",
            change.commit.as_str(),
            "--not",
            change.base.as_str(),
        ];
        list_args.extend(preserved_commits.iter().map(|commit| commit.as_str()));

        let mut rewritten: HashMap<String, Commit> = HashMap::new();
        for old_commit in git.run(&list_args).await?.lines() {
            let format = "--format=%T%n%P%n%an%n%ae%n%ad%n%B";
            let metadata = git
                .run(&["rev-list", "--max-count=1", "--no-commit-header", "--date=raw", format, &old_commit])
                .await?
                .text();
            let mut fields = metadata.splitn(6, '\n');
            let [tree, parents, name, email, date, message] =
                std::array::from_fn(|_| fields.next().unwrap_or_default());

            let mut args = vec!["commit-tree", "--gpg-sign", tree];
            args.extend(
                parents
                    .split_whitespace()
                    .flat_map(|parent| ["-p", rewritten.get(parent).map_or(parent, Commit::as_str)]),
            );
            let author_git = git
                .clone()
                .with_variable("GIT_AUTHOR_NAME", name)
                .with_variable("GIT_AUTHOR_EMAIL", email)
                .with_variable("GIT_AUTHOR_DATE", date);
            let new_commit = author_git
                .run_with_stdin(&args, format!("{message}\n").as_bytes())
                .await
                .map_err(DeliveryError::CannotSign)?;
            rewritten.insert(old_commit, new_commit.parse()?);
        }
        Ok(rewritten.remove(change.commit.as_str()).unwrap_or_else(|| change.commit.clone()))
    }
}
