//! The inputs of a sandbox.

use std::path::PathBuf;

use qd_core::names::VariableName;
use qd_core::settings::{CommandLine, SandboxExceptions};

use crate::policy::Policy;

/// The inputs from the home, the project and the task.
#[derive(Debug)]
pub struct SandboxConfig {
    /// The config section that holds the sandbox's settings, such as `projects.web`.
    pub config_section: String,
    pub home: PathBuf,
    /// The directories that contain the engine's state and other tasks' work.
    pub private_directories: Vec<PathBuf>,
    pub checkout: PathBuf,
    /// The checkouts of all projects, whose git config may contain credentials.
    pub repositories: Vec<PathBuf>,
    pub cache_directory: PathBuf,
    /// Receives the sandbox's temporary directory and its redacted copies of config files.
    pub state_directory: PathBuf,
    /// A directory whose sockets accept connections from the sandbox.
    pub socket_directory: PathBuf,
    pub allow: SandboxExceptions,
    /// Whether `allow` includes the project's `allow-setup`.
    pub is_setup: bool,
    /// The variables that the project sets itself.
    pub project_variables: Vec<VariableName>,
}

/// The adjustments for the programs that will run in a sandbox.
#[derive(Debug, Default)]
pub struct ProgramAccess {
    /// The command lines that will run. The paths below `/tmp` in them stay readable.
    pub commands: Vec<CommandLine>,
    /// Whether only git runs, in a repository that no worker has used. No process can then wait for a hidden
    /// file to be replaced, which allows fewer mounts.
    pub is_short_lived: bool,
    /// Inherited variables that are preserved even if they hold secrets.
    pub allowed_variables: Vec<String>,
    pub removed_variables: Vec<String>,
    /// Hidden like the built-in credential paths, along with the targets of the symlinks in them.
    pub credential_paths: Vec<PathBuf>,
    /// Rules that the project's exceptions can override.
    pub default_rules: Policy,
    /// Rules that override all others for the same path.
    pub required_rules: Policy,
}
