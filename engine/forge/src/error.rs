//! The errors of a forge request.

use std::sync::Arc;

use jiff::Timestamp;

use crate::profile::ClientProgram;

pub type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// `forge` is the forge's display name. The type is `Clone` because one failed request fails a whole batch.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ForgeError {
    #[error("`{}` is not installed", .client.name)]
    ClientNotInstalled { client: &'static ClientProgram },
    #[error("`{}` is not logged in to {host}", .client.name)]
    NotAuthenticated { client: &'static ClientProgram, host: String },
    #[error("{forge}'s rate limit has been reached, until {until:.0}")]
    RateLimited { forge: &'static str, until: Timestamp },
    /// A network or server failure.
    #[error("{forge} cannot be reached: {reason}")]
    Unreachable { forge: &'static str, reason: String },
    #[error("{forge} did not find the resource: {reason}")]
    NotFound { forge: &'static str, reason: String },
    #[error("{forge} rejected the request: {reason}")]
    Rejected { forge: &'static str, reason: String },
    #[error("{forge} returned an invalid response: {source}")]
    InvalidResponse { forge: &'static str, source: Arc<dyn std::error::Error + Send + Sync> },
}

impl ForgeError {
    /// Returns whether the same request may succeed later, with no action by the user.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::RateLimited { .. } | Self::Unreachable { .. })
    }

    /// Returns whether the forge denied this one request. Forges report missing permissions as either variant.
    pub fn is_denied(&self) -> bool {
        matches!(self, Self::NotFound { .. } | Self::Rejected { .. })
    }

    /// Returns the earliest time at which a retry can succeed, if it is known.
    pub fn retry_at(&self) -> Option<Timestamp> {
        if let Self::RateLimited { until, .. } = self { Some(*until) } else { None }
    }

    /// Returns a suggestion for resolving the error.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::ClientNotInstalled { client } => {
                Some(format!("install it from {}, and run `{}`", client.download_url, client.login_command))
            }
            Self::NotAuthenticated { client, .. } => Some(format!("run `{}`", client.login_command)),
            Self::RateLimited { .. }
            | Self::Unreachable { .. }
            | Self::NotFound { .. }
            | Self::Rejected { .. }
            | Self::InvalidResponse { .. } => None,
        }
    }
}
