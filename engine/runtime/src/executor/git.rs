//! Executes the jobs that operate on the mirror, the captain's checkout and its remotes.

use std::sync::Arc;

use qd_core::names::Commit;
use qd_core::run::job::GitJob;
use qd_core::run::result::GitResult;
use qd_delivery::{Checkout, Mirror, PushSpec, Target};

use super::context::JobContext;
use crate::Result;
use crate::repository::{Mirrors, TaskRepository};

#[derive(Clone, Copy)]
pub(super) struct GitContext<'a> {
    pub job: JobContext<'a>,
    pub mirrors: &'a Mirrors,
}

pub(super) async fn execute(git: &GitContext<'_>, job: &GitJob) -> Result<GitResult> {
    match job {
        GitJob::Sign { commit } => sign_commits(git, commit).await,
        GitJob::Rebase { .. } => git.rebase_onto_target().await,
        GitJob::Merge { commit, onto } => merge_commit(git, commit, onto).await,
        GitJob::ExportBranch { commit } => export_branch(git, commit).await,
        GitJob::Push { .. } => push_branch(git).await,
    }
}

impl<'a> GitContext<'a> {
    pub fn mirror(&self) -> Result<Arc<Mirror>> {
        Ok(self.mirrors.get(self.job.delivery_target()?.mirror_name()))
    }

    pub async fn open_checkout(&self) -> Result<Checkout> {
        let repository = TaskRepository::new(self.job.home, self.job.task);
        self.job.require(repository, "settings.project")?.open_checkout().await
    }

    /// Returns the branch that the task is delivered to, with its remote if that is authoritative.
    pub fn target_branch(&self) -> Result<Target<'a>> {
        Ok(Target {
            branch: &self.job.delivery_target()?.target,
            remote: self.job.delivery_forge()?.map(|forge| &forge.remote),
        })
    }

    pub async fn rebase_onto_target(&self) -> Result<GitResult> {
        let mirror = self.mirror()?;
        let checkout = self.open_checkout().await?;
        Ok(mirror.rebase_onto_target(&checkout, self.target_branch()?, self.job.branch_state()?).await?)
    }

    /// Removes from the change any commits that the target has dropped. Returns `None` if there are none.
    pub async fn remove_dropped_commits(&self) -> Result<Option<GitResult>> {
        let mirror = self.mirror()?;
        let checkout = self.open_checkout().await?;
        Ok(mirror.remove_dropped_commits(&checkout, self.target_branch()?, self.job.branch_state()?).await?)
    }
}

async fn sign_commits(git: &GitContext<'_>, commit: &Commit) -> Result<GitResult> {
    let branch_state = git.job.branch_state()?;
    let preserved_commits: Vec<_> = branch_state
        .signed
        .iter()
        .chain(&branch_state.external_commit)
        .chain(git.job.task.git_state.pushed())
        .collect();
    let checkout = git.open_checkout().await?;
    let signed_commit = git.mirror()?.sign_commits(&checkout, &branch_state.head, &preserved_commits).await?;
    Ok(GitResult::Signed { from: commit.clone(), to: signed_commit })
}

async fn merge_commit(git: &GitContext<'_>, commit: &Commit, onto: &Commit) -> Result<GitResult> {
    let checkout = git.open_checkout().await?;
    let mirror = git.mirror()?;
    Ok(checkout.land(&mirror, &git.job.delivery_target()?.target, onto, commit).await?)
}

async fn export_branch(git: &GitContext<'_>, commit: &Commit) -> Result<GitResult> {
    let external_commit = git.job.branch_state()?.external_commit.as_ref();
    // A branch that the task continues already has the commits that the task started on.
    if external_commit.is_none()
        && let Some(result) = git.remove_dropped_commits().await?
    {
        return Ok(result);
    }
    let previous_commit = git.job.task.git_state.exported().or(external_commit);
    let checkout = git.open_checkout().await?;
    let mirror = git.mirror()?;
    Ok(checkout.export_branch(&mirror, &git.job.delivery_target()?.branch, previous_commit, commit).await?)
}

async fn push_branch(git: &GitContext<'_>) -> Result<GitResult> {
    let delivery_target = git.job.delivery_target()?;
    let pushed = git.job.task.git_state.pushed();
    let push = PushSpec {
        forge: git.job.forge_remotes()?,
        target: &delivery_target.target,
        branch: git.job.remote_branch()?,
        owns_branch: pushed.is_some() || delivery_target.uses_existing_branch,
        pushed,
        branch_state: git.job.branch_state()?,
    };
    let checkout = git.open_checkout().await?;
    Ok(git.mirror()?.push_branch(&checkout, &push).await?)
}
