//! The errors of delivery, with their hints.

use std::path::PathBuf;

use qd_core::names::{Branch, Commit, Remote};
use qd_forge::ForgeRegistry;
use qd_system::git::GitError;

const FORGE_NAME: &str = ForgeRegistry::DEFAULT_PROFILE.display_name;

#[derive(Debug, thiserror::Error)]
pub enum DeliveryError {
    #[error("there is no directory {}", .0.display())]
    DirectoryNotFound(PathBuf),
    #[error("{} is not in a git working tree ({stderr})", .path.display())]
    NotARepository { path: PathBuf, stderr: String },
    #[error("the repository at {} has no commits", .0.display())]
    NoCommits(PathBuf),
    #[error("the repository at {} has no branch checked out", .0.display())]
    DetachedHead(PathBuf),
    #[error("the repository at {} has no branch `{target}`", .path.display())]
    TargetNotFound { path: PathBuf, target: Branch },
    #[error("git has no name and email to commit with in {}", .0.display())]
    NoIdentity(PathBuf),
    #[error("`copy` names {}, which the repository tracks", .0.display())]
    CopyIsTracked(PathBuf),
    #[error("the repository already has a branch `{0}` with other commits")]
    BranchExists(Branch),
    #[error("`{target}` in {} cannot be fast-forwarded\n{source}", .path.display())]
    CannotLand { path: PathBuf, target: Branch, source: GitError },
    #[error("the commits cannot be signed\n{0}")]
    CannotSign(#[source] GitError),
    #[error("the repository has no remote `{0}`")]
    RemoteNotFound(String),
    #[error("the remote `{0}` is not a repository on {FORGE_NAME}")]
    UnsupportedForge(Remote),
    #[error("the remote cannot be read\n{0}")]
    Unreachable(#[source] GitError),
    #[error("the remote rejected the push\n{0}")]
    PushRejected(#[source] GitError),
    #[error(
        "{dropped} was removed from the remote branch, and the task's newer commits would restore it. To omit it, have the worker run `git rebase --onto {remote_tip} {dropped}`"
    )]
    BranchRewritten { remote_tip: Commit, dropped: Commit },
    #[error(
        "`{branch}` is at {local} here and at {remote} on the remote, and each has commits that the other lacks"
    )]
    BranchDiverged { branch: Branch, local: Commit, remote: Commit },
    #[error("the remote `{remote}` has no branch `{branch}`")]
    NoRemoteBranch { remote: Remote, branch: Branch },
    #[error("there is no branch `{0}` to continue")]
    NoBranchToContinue(Branch),
    #[error(
        "{dropped} was removed from the target, and this branch would restore it. The branch has other people's commits, so it is not rewritten: run `git rebase --onto {tip} {dropped}` on it and push it"
    )]
    TargetRewritten { tip: Commit, dropped: Commit },
    #[error("the branch shares no history with the target")]
    UnrelatedHistories,
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl DeliveryError {
    /// Returns a suggestion for resolving the error.
    pub fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::DirectoryNotFound(_) => "check the path",
            Self::NotARepository { .. } => "name a repository's directory, or create one with `git init`",
            Self::NoCommits(_) => "make a first commit, for tasks to start from",
            Self::DetachedHead(_) => {
                "check out the branch that changes should land on, or name it with `--target`"
            }
            Self::TargetNotFound { .. } => "create the branch, or run `qd project add PATH --target BRANCH`",
            Self::NoIdentity(_) => "set them with `git config user.name …` and `git config user.email …`",
            Self::CopyIsTracked(_) => "remove it from `copy`, which is for ignored files",
            Self::BranchExists(_) => "rename or delete that branch",
            Self::CannotLand { .. } => {
                "commit or stash the conflicting changes; none of your files has been modified"
            }
            Self::CannotSign(_) => "unlock the signing key; the work is kept",
            Self::Git(GitError::Unavailable { .. }) => "make sure that git is installed and on the PATH",
            Self::RemoteNotFound(_) | Self::UnsupportedForge(_) => {
                return Some(format!(
                    "pull requests need a remote on {FORGE_NAME}; the `local` workflow needs none"
                ));
            }
            Self::PushRejected(_) | Self::BranchRewritten { .. } => "the work is kept",
            Self::NoRemoteBranch { .. } => "push the branch, or change the project's `target`",
            Self::NoBranchToContinue(_) => "restore the branch, or cancel the task",
            Self::TargetRewritten { .. } => {
                "then cancel this task, and continue the branch with `qd add --from`"
            }
            Self::BranchDiverged { .. } => "merge or rebase one onto the other first",
            Self::Unreachable(_) | Self::UnrelatedHistories | Self::Git(_) | Self::Io(_) => return None,
        };
        Some(hint.to_owned())
    }
}

pub type Result<T, E = DeliveryError> = std::result::Result<T, E>;
