//! The errors of an operation on a host.

use std::io;

#[derive(Debug, Clone, thiserror::Error)]
pub enum HostError {
    /// A failure that may be transient.
    #[error("{0}")]
    Unreachable(String),
    /// The cluster is healthy, but has no free capacity yet.
    #[error("{0}")]
    Queued(String),
    /// The host returned an error, or a local file operation failed.
    #[error("{0}")]
    Rejected(String),
}

impl From<io::Error> for HostError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{NotFound, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        match error.kind() {
            NotFound | PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull => {
                Self::Rejected(error.to_string())
            }
            _ => Self::Unreachable(format!("the connection is lost: {error}")),
        }
    }
}

pub type Result<T> = std::result::Result<T, HostError>;
