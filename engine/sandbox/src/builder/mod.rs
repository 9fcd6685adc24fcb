//! Builds the policy and the environment of a task's sandbox.

#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qd_system::files;
use qd_system::process::ProcessContext;

use crate::backend::{SYSTEM_TEMP_DIRECTORY, SandboxBackend};
use crate::config::{ProgramAccess, SandboxConfig};
use crate::defaults::DEFAULTS;
use crate::launcher::SandboxLauncher;
use crate::policy::{Access, Policy, is_within};
use crate::secrets::files::{RedactedFile, hide_credentials, redact_config_files};
use crate::secrets::redact::find_secret_variables;
use crate::{caches, safe_fs};

/// `TMPDIR` is this subdirectory, because some programs reject a config directory below `TMPDIR` and a home
/// may be in `/tmp`.
const TEMP_SUBDIRECTORY: &str = "qd-task";

/// A sandbox for one working directory.
#[derive(Debug)]
pub struct Sandbox {
    pub(crate) config: SandboxConfig,
    pub(crate) launcher: Arc<SandboxLauncher>,
    pub(crate) unsandboxed: ProcessContext,
    sandboxed: ProcessContext,
    /// The inherited variables that were removed or redacted.
    pub(crate) filtered_variables: Vec<String>,
    pub(crate) redacted_files: Vec<RedactedFile>,
}

impl Sandbox {
    /// Builds the sandbox for the directory and the environment of `unsandboxed`.
    pub fn build(
        backend: Arc<dyn SandboxBackend>,
        unsandboxed: &ProcessContext,
        config: SandboxConfig,
        access: ProgramAccess,
    ) -> io::Result<Self> {
        let mut launcher = SandboxLauncher::new(backend, config.state_directory.join("tmp"))?;
        create_directories(&config, &launcher.temp_directory)?;
        caches::create_caches(&config.cache_directory, unsandboxed)?;
        let redacted_files = redact_config_files(unsandboxed, &config)?;

        let secret_variables = find_secret_variables(unsandboxed, |name| {
            config.allow.variables.iter().any(|allowed| allowed.as_str() == name)
                || access.allowed_variables.iter().any(|allowed| allowed == name)
        });
        let filtered_variables = secret_variables.iter().map(|(name, _)| name.clone()).collect();
        let filtered = unsandboxed
            .clone()
            .with_variable_changes(secret_variables)
            .without_variables(&access.removed_variables);

        // For one path, a later rule overrides an earlier one.
        let mut policy = Policy::default();
        policy.is_short_lived = access.is_short_lived;
        expose_referenced_paths(&mut policy, &filtered, &config, &access, &launcher.qd_path);
        hide_credentials(&mut policy, unsandboxed, access.credential_paths);
        policy.append(access.default_rules);
        for file in &redacted_files {
            policy.set(&Access::Redacted(file.copy.clone()), [&file.original]);
        }
        policy.set(&Access::Read, [&config.checkout]);
        add_project_exceptions(&mut policy, &config);
        policy.set(&Access::Read, [&config.home]);
        policy.set(&Access::Hidden, &config.private_directories);
        policy.set(&Access::Read, [&launcher.qd_path]);
        policy.set(&Access::ReadAndConnect, [&config.socket_directory]);
        policy.set(
            &Access::Write,
            [unsandboxed.directory(), &config.cache_directory, &launcher.temp_directory],
        );
        policy.append(access.required_rules);
        launcher.policy = policy;

        let context = set_sandbox_variables(filtered, &launcher, &config, &redacted_files);
        let context = defer_loader_variables(context, &mut launcher);
        let launcher = Arc::new(launcher);
        Ok(Self {
            sandboxed: context.with_launcher(launcher.clone()),
            unsandboxed: unsandboxed.clone(),
            config,
            launcher,
            filtered_variables,
            redacted_files,
        })
    }

    /// Returns the context that starts programs in this sandbox.
    pub fn context(&self) -> &ProcessContext {
        &self.sandboxed
    }

    /// Returns the value of `TMPDIR` in this sandbox.
    pub fn inner_temp_directory(&self) -> PathBuf {
        get_inner_temp_directory(&self.launcher)
    }
}

fn get_inner_temp_directory(launcher: &SandboxLauncher) -> PathBuf {
    launcher.backend.map_temp_directory(&launcher.temp_directory).join(TEMP_SUBDIRECTORY)
}

fn create_directories(config: &SandboxConfig, temp_directory: &Path) -> io::Result<()> {
    // A path must exist to be hidden.
    for directory in &config.private_directories {
        files::create_directory(directory)?;
    }
    files::create_directory(temp_directory)?;
    // If the worker has created another entry at this path, only the worker is affected.
    drop(safe_fs::open_directory(temp_directory)?.create_dir(TEMP_SUBDIRECTORY));
    Ok(())
}

/// Exposes the entries of the real `/tmp` that the task's commands, paths and variables refer to.
fn expose_referenced_paths(
    policy: &mut Policy,
    context: &ProcessContext,
    config: &SandboxConfig,
    access: &ProgramAccess,
    qd_path: &Path,
) {
    let commands = access.commands.iter().map(ToString::to_string);
    let paths = [qd_path, &config.home].into_iter().chain(config.repositories.iter().map(PathBuf::as_path));
    let values = context.environment().map(|(_, value)| value.to_string_lossy().into_owned());
    for text in commands.chain(paths.map(|path| path.display().to_string())).chain(values) {
        policy.set(&Access::Read, find_temp_entries(&text));
    }
    // Version managers store per-shell symlinks under `/run`, next to the sockets.
    let path_variable = context.variable("PATH").unwrap_or_default();
    let search_path = std::env::split_paths(&path_variable);
    policy.set(&Access::Read, search_path.filter(|directory| directory.starts_with("/run")));
    policy.set(&Access::Read, &DEFAULTS.visible);
}

/// Returns the direct children of `/tmp` that `text` may refer to.
fn find_temp_entries(text: &str) -> impl Iterator<Item = PathBuf> {
    text.split("/tmp/")
        .skip(1)
        .filter_map(|rest| rest.split(['/', ':', '"', '\'', ';', '\n']).next())
        // A space may end the name or be part of it.
        .flat_map(|name| [name, name.split(' ').next().unwrap_or(name)])
        .filter(|name| !["", ".", ".."].contains(name))
        .map(|name| Path::new(SYSTEM_TEMP_DIRECTORY).join(name))
}

/// Adds the paths of `config.allow`, except those that could expose a hidden path.
fn add_project_exceptions(policy: &mut Policy, config: &SandboxConfig) {
    let SandboxConfig { allow, private_directories, .. } = config;
    // Below a writable directory, the worker could make an allowed path a symlink to a hidden one.
    let has_writable_link = |path: &PathBuf| {
        let writable_ancestor =
            allow.write.iter().find(|directory| path.starts_with(directory) && *directory != path);
        writable_ancestor.is_some_and(|directory| {
            path.ancestors().take_while(|part| part != directory).any(Path::is_symlink)
        })
    };
    let is_safe = |path: &&PathBuf| {
        !has_writable_link(path) && !private_directories.iter().any(|directory| is_within(path, directory))
    };
    policy.set(&Access::ReadAndConnect, allow.read.iter().filter(is_safe));
    policy.set(&Access::Write, allow.write.iter().filter(is_safe));
}

/// Points programs at the sandbox's redacted files, caches and temporary directory.
fn set_sandbox_variables(
    mut context: ProcessContext,
    launcher: &SandboxLauncher,
    config: &SandboxConfig,
    redacted_files: &[RedactedFile],
) -> ProcessContext {
    if !launcher.backend.can_replace_files() {
        for file in redacted_files {
            if let Some(variable) = file.override_variable {
                context = context.with_variable(variable, &file.copy);
            }
        }
    }
    let temp_directory = get_inner_temp_directory(launcher);
    caches::set_cache_variables(context, config)
        // A shared sccache server would compile outside the sandbox.
        .with_variable("SCCACHE_SERVER_UDS", temp_directory.join("sccache.sock"))
        .with_variable("TMPDIR", temp_directory)
}

/// Moves the dynamic loader's variables from `context` to `launcher`, so they do not affect the backend's
/// own program, which is not sandboxed.
fn defer_loader_variables(context: ProcessContext, launcher: &mut SandboxLauncher) -> ProcessContext {
    let mut names = Vec::new();
    for (name, value) in context.environment() {
        if name.to_str().is_some_and(|name| name.starts_with("LD_") || name.starts_with("DYLD_")) {
            launcher.inner_variables.push(format!("{}={}", name.display(), value.display()));
            names.push(name);
        }
    }
    context.without_variables(names)
}
