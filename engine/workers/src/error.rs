//! The error of an operation on a repository.

use std::io;

use qd_system::git::GitError;

/// An error that prevents an operation from producing an outcome.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) type Result<T> = std::result::Result<T, RunError>;
