//! Reads the checkout's git configuration, and selects the parts that the mirror and worktrees inherit.

use qd_system::git::Git;

use super::Checkout;
use crate::error::{DeliveryError, Result};

/// Git settings for remote access and commit signing. Commands in the mirror inherit them.
const MIRROR_SETTING_PREFIXES: [&str; 8] =
    ["core.sshcommand", "credential.", "gpg.", "http.", "protocol.", "ssh.", "url.", "user.signingkey"];
/// Git settings that affect the content of a commit. They are copied to each worktree.
const WORKTREE_SETTING_PREFIXES: [&str; 8] = [
    "core.attributesfile",
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.hookspath",
    "filter.",
    "hook.",
    "lfs.",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

impl Identity {
    /// The environment variables that override the configured identity.
    pub const VARIABLES: [&str; 6] = [
        "GIT_AUTHOR_DATE",
        "GIT_AUTHOR_EMAIL",
        "GIT_AUTHOR_NAME",
        "GIT_COMMITTER_DATE",
        "GIT_COMMITTER_EMAIL",
        "GIT_COMMITTER_NAME",
    ];

    /// Configures `git` to commit as this identity.
    pub(crate) fn apply_to(&self, git: Git) -> Git {
        git.without_variables(Self::VARIABLES)
            .with_config("user.name", &self.name)
            .with_config("user.email", &self.email)
    }
}

impl Checkout {
    pub(crate) fn get_setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Returns every value of a multi-valued `key`, in git's order.
    pub(crate) fn get_setting_values(&self, key: &str) -> Vec<&str> {
        self.settings.iter().filter(|(name, _)| name == key).map(|(_, value)| value.as_str()).collect()
    }

    pub(crate) fn settings_with_prefixes(&self, prefixes: &[&str]) -> Vec<(String, String)> {
        self.settings
            .iter()
            .filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)))
            .cloned()
            .collect()
    }

    /// Returns the configured author. The identity that git derives from the host name is not accepted.
    pub fn get_identity(&self) -> Result<Identity> {
        let get_value = |key, variable| {
            let value = self.get_setting(key).map(str::to_owned).or_else(|| std::env::var(variable).ok());
            value
                .filter(|value| !value.is_empty())
                .ok_or_else(|| DeliveryError::NoIdentity(self.root().to_owned()))
        };
        Ok(Identity {
            name: get_value("user.name", "GIT_AUTHOR_NAME")?,
            email: get_value("user.email", "GIT_AUTHOR_EMAIL")?,
        })
    }

    pub fn signs_commits(&self) -> bool {
        let is_false = |value: &str| ["false", "no", "off", "0", ""].contains(&value.to_lowercase().as_str());
        self.get_setting("commit.gpgsign").is_some_and(|value| !is_false(value))
    }

    pub(crate) fn mirror_settings(&self) -> Vec<(String, String)> {
        self.settings_with_prefixes(&MIRROR_SETTING_PREFIXES)
    }

    /// Returns the git settings that make a worktree commit in the same way as this repository.
    pub fn worktree_settings(&self) -> Result<Vec<(String, String)>> {
        let Identity { name, email } = self.get_identity()?;
        let mut settings = vec![("user.name".to_owned(), name), ("user.email".to_owned(), email)];
        settings.extend(
            self.settings_with_prefixes(&WORKTREE_SETTING_PREFIXES)
                .into_iter()
                .filter(|(key, _)| key != "lfs.storage"),
        );
        Ok(settings)
    }
}
