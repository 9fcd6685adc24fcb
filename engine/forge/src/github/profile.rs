//! GitHub's profile, and the errors that carry its name.

use std::error::Error;

use crate::error::ForgeError;
use crate::profile::{ClientProgram, ForgeCapabilities, ForgeProfile};

pub(crate) const PROFILE: ForgeProfile = ForgeProfile {
    display_name: "GitHub",
    // GitHub's limit is 65,536 characters.
    capabilities: ForgeCapabilities { can_rerun_jobs: true, max_body_chars: 60_000 },
    credential_variables: &["GH_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_TOKEN"],
    pr_template_paths: &[
        ".github/pull_request_template.md",
        "./pull_request_template.md",
        "docs/pull_request_template.md",
    ],
    client: ClientProgram {
        name: "gh",
        download_url: "https://cli.github.com",
        install_hint: "`apt install gh`, `dnf install gh` or `brew install gh`, and then `gh auth login`",
        login_command: "gh auth login",
    },
};

pub(super) fn unreachable_error(reason: impl Into<String>) -> ForgeError {
    ForgeError::Unreachable { forge: PROFILE.display_name, reason: reason.into() }
}

pub(super) fn not_found_error(reason: impl Into<String>) -> ForgeError {
    ForgeError::NotFound { forge: PROFILE.display_name, reason: reason.into() }
}

pub(super) fn rejected_error(reason: impl Into<String>) -> ForgeError {
    ForgeError::Rejected { forge: PROFILE.display_name, reason: reason.into() }
}

pub(super) fn invalid_response_error(source: impl Into<Box<dyn Error + Send + Sync>>) -> ForgeError {
    let source: Box<dyn Error + Send + Sync> = source.into();
    ForgeError::InvalidResponse { forge: PROFILE.display_name, source: source.into() }
}
