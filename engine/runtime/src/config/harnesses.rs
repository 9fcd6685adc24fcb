//! The `[harnesses]` table, which adds a harness or overrides a built-in profile.

use std::time::Duration;

use qd_core::names::{HarnessName, Provider};
use qd_core::settings::{CommandLine, Harness, Protocol};
use qd_workers::harness_profile::HarnessProfile;
use serde::Deserialize;
use toml::Spanned;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HarnessConfig {
    pub command: Spanned<CommandLine>,
    protocol: Option<Protocol>,
    provider: Option<Provider>,
    pub attach: Option<Spanned<CommandLine>>,
}

/// Builds harness `name` from `config`, with defaults from the profile of the same name.
pub(super) fn resolve_harness(
    name: &HarnessName,
    config: Option<&HarnessConfig>,
    stall_timeout: Duration,
) -> Option<Harness> {
    let profile = HarnessProfile::find_by_name(name.as_str());
    let command = config.map(|config| config.command.get_ref().clone());
    let protocol = config.and_then(|config| config.protocol);
    let provider = config.and_then(|config| config.provider.clone());
    let attach = config.and_then(|config| config.attach.clone()).map(Spanned::into_inner);
    Some(Harness {
        protocol: protocol.or(profile.map(|profile| profile.protocol)).unwrap_or_default(),
        command: command.or(profile.map(HarnessProfile::command))?,
        provider: provider.or(profile.and_then(HarnessProfile::provider)),
        attach: attach.or(profile.map(HarnessProfile::attach_command)),
        stall_timeout,
    })
}
