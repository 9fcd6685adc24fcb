//! Maps a host to the forge implementation that serves it.

use std::path::PathBuf;

use crate::forge::Forge;
use crate::github::{self, GitHub};
use crate::profile::ForgeProfile;

/// The credentials of forges that have no implementation, which tasks must not receive either.
const OTHER_CREDENTIAL_VARIABLES: [&str; 1] = ["GITLAB_TOKEN"];

#[derive(Debug, Clone, Copy)]
enum ForgeKind {
    GitHub,
}

impl ForgeKind {
    const ALL: [Self; 1] = [Self::GitHub];
    /// The kind of a host that no implementation recognizes, such as one that `github-host` names.
    const DEFAULT: Self = Self::GitHub;

    const fn profile(self) -> &'static ForgeProfile {
        match self {
            Self::GitHub => &github::PROFILE,
        }
    }

    async fn serves_host(self, host: &str) -> bool {
        match self {
            Self::GitHub => github::serves_host(host).await,
        }
    }
}

#[derive(Debug, Clone)]
pub struct ForgeRegistry {
    cache_directory: PathBuf,
}

impl ForgeRegistry {
    /// The profile of the forge that is assumed when no host is known.
    pub const DEFAULT_PROFILE: &'static ForgeProfile = ForgeKind::DEFAULT.profile();

    /// `cache_directory` stores rate-limit backoffs and cached responses. All processes of a home share it.
    pub fn new(cache_directory: impl Into<PathBuf>) -> Self {
        Self { cache_directory: cache_directory.into() }
    }

    /// Returns whether an implementation recognizes `host`. Sends no request.
    pub async fn is_forge_host(host: &str) -> bool {
        for kind in ForgeKind::ALL {
            if kind.serves_host(host).await {
                return true;
            }
        }
        false
    }

    /// Returns a client for `host`. The host need not be recognized, since a project can declare it a forge.
    pub fn get_forge(&self, host: &str) -> Box<dyn Forge> {
        match ForgeKind::DEFAULT {
            ForgeKind::GitHub => Box::new(GitHub::new(host, &self.cache_directory)),
        }
    }
}

/// Returns the environment variables that can hold the credentials of any forge. They are removed from the
/// environment of every task and agent, sandboxed or not, because only the engine accesses the forge.
pub fn list_credential_variables() -> Vec<&'static str> {
    let profiles = ForgeKind::ALL.map(ForgeKind::profile);
    let variables = profiles.iter().flat_map(|profile| profile.credential_variables).copied();
    variables.chain(OTHER_CREDENTIAL_VARIABLES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_variables_include_forges_without_implementation() {
        assert_eq!(
            list_credential_variables(),
            ["GH_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_TOKEN", "GITLAB_TOKEN"]
        );
    }
}
