//! What a sandbox hides from the harnesses' files and variables, and what it grants to the one that runs.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qd_core::settings::Harness;
use qd_sandbox::{Access, NamePatterns, PathPattern, ProgramAccess};
use qd_system::files;
use qd_system::process::ProcessContext;
use serde::Deserialize;

use super::home::HarnessHome;
use super::profile::{ConfigStorage, HarnessProfile};

/// The variables that claude-swap removes, so that only the account's own credentials apply.
const POOL_OVERRIDE_VARIABLES: [&str; 3] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
/// Claude Code reads this variable instead of `TMPDIR`. Any sandboxed command may run Claude Code.
pub(crate) const TEMP_DIRECTORY_VARIABLE: &str = "CLAUDE_CODE_TMPDIR";

static DEFAULTS: LazyLock<Defaults> =
    LazyLock::new(|| toml::from_str(include_str!("defaults.toml")).expect("the defaults are valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Defaults {
    hidden: Vec<PathPattern>,
    state_entries: NamePatterns,
    model_key_variables: NamePatterns,
}

/// Hides the config directory of every built-in harness, except the fixed directory of `running_harness`.
pub(crate) fn hide_config_directories(
    access: &mut ProgramAccess,
    unsandboxed: &ProcessContext,
    running_harness: Option<&Harness>,
) {
    access.credential_paths.extend(DEFAULTS.hidden.iter().flat_map(|pattern| pattern.expand(unsandboxed)));
    for profile in HarnessProfile::ALL {
        match &profile.config {
            ConfigStorage::Relocatable(layout) => {
                for directory in layout.list_captain_directories(unsandboxed) {
                    access
                        .default_rules
                        .set(&Access::Hidden, [directory.join(layout.credentials_file), directory]);
                }
            }
            ConfigStorage::Fixed(_)
                if running_harness.is_some_and(|harness| profile.is_provider_of(harness)) => {}
            ConfigStorage::Fixed(directory) => {
                access.credential_paths.extend(PathPattern::new(directory).expand(unsandboxed));
            }
        }
    }
}

/// Preserves the inherited variables that hold the keys of model APIs.
pub(crate) fn allow_model_keys(access: &mut ProgramAccess, unsandboxed: &ProcessContext) {
    let names = unsandboxed.inherited_variables().filter_map(|(name, _)| name.into_string().ok());
    access.allowed_variables.extend(names.filter(|name| DEFAULTS.model_key_variables.matches(name)));
}

/// Removes the variables that would override the credentials of a pool account.
pub(crate) fn remove_pool_overrides(access: &mut ProgramAccess) {
    access.removed_variables.extend(POOL_OVERRIDE_VARIABLES.map(String::from));
}

/// Grants a harness its task's config directory, and the captain's settings without the captain's state.
pub(crate) fn allow_home(access: &mut ProgramAccess, home: &HarnessHome) {
    access.allowed_variables.extend(home.read_provider_key_variables());
    // The harness's hooks, plugins and even its executable can be anywhere in this directory.
    access.default_rules.set(&Access::Read, [&home.captain_directory]);
    access.default_rules.set(&Access::Hidden, list_state_entries(&home.captain_directory));
    access.default_rules.set(&Access::Hidden, [home.refresh_lock_path()]);
    access.required_rules.set(&Access::Write, [&home.task_directory]);
    access.required_rules.set(&Access::Read, [&home.credentials_directory]);
}

fn list_state_entries(directory: &Path) -> impl Iterator<Item = PathBuf> {
    files::list_entries(directory).filter(|path| {
        DEFAULTS.state_entries.matches(&path.file_name().unwrap_or_default().to_string_lossy())
    })
}
