//! Starts processes.

mod executable;
mod group;
mod launch;
mod output;
pub mod tree;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

pub use self::executable::{current_executable, preserve_executable};
pub use self::launch::{Handshake, Launcher, START_MARKER, is_program_error};
pub use self::output::{ProcessOutput, collect_output, read_truncated, run_with_input, summarize_stderr};

/// Variables that git sets to point hooks at one repository. If inherited, they redirect every git call.
const REPOSITORY_VARIABLES: [&str; 9] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

/// The working directory of a child process, and its changes to the current environment.
#[derive(Debug, Clone)]
pub struct ProcessContext {
    directory: PathBuf,
    /// `None` removes a variable.
    variables: BTreeMap<OsString, Option<OsString>>,
    launcher: Option<Arc<dyn Launcher>>,
}

impl ProcessContext {
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self::inheriting_environment(directory).without_variables(REPOSITORY_VARIABLES)
    }

    /// Creates a context that inherits the environment of this process unchanged.
    pub fn inheriting_environment(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), variables: BTreeMap::new(), launcher: None }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns a copy with another working directory. A relative `directory` is joined to the current one.
    #[must_use]
    pub fn with_directory(&self, directory: impl AsRef<Path>) -> Self {
        Self { directory: self.directory.join(directory), ..self.clone() }
    }

    #[must_use]
    pub fn with_launcher(self, launcher: Arc<dyn Launcher>) -> Self {
        Self { launcher: Some(launcher), ..self }
    }

    /// Sets each variable that has a value, and removes the others.
    #[must_use]
    pub fn with_variable_changes(
        mut self,
        changes: impl IntoIterator<Item = (String, Option<String>)>,
    ) -> Self {
        self.variables.extend(changes.into_iter().map(|(name, value)| (name.into(), value.map(Into::into))));
        self
    }

    #[must_use]
    pub fn with_variable(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), Some(value.into()));
        self
    }

    #[must_use]
    pub fn without_variables(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.variables.extend(names.into_iter().map(|name| (name.into(), None)));
        self
    }

    /// Returns the value of variable `name` in a child process.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.variables.get(OsStr::new(name)).cloned().unwrap_or_else(|| std::env::var_os(name))
    }

    /// Returns the variables of this process that the context does not override.
    pub fn inherited_variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        std::env::vars_os().filter(|(name, _)| !self.variables.contains_key(name))
    }

    /// Returns the complete environment of a child process.
    pub fn environment(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let overrides =
            self.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        self.inherited_variables().chain(overrides)
    }

    /// Builds a command with no standard streams, in its own process group. Ctrl-C does not reach that group,
    /// and reading the terminal stops it, so a program that may prompt needs [`Self::build_foreground_command`].
    ///
    /// If this context has a launcher, start the command with [`Self::spawn`].
    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.build_base_command(program, Handshake::Enabled);
        command.process_group(0);
        command
    }

    /// Builds an interactive command, which inherits the terminal and the process group of this process.
    pub fn build_foreground_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.build_base_command(program, Handshake::Disabled);
        command.stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(Stdio::inherit());
        command
    }

    /// Builds a command that runs this executable and can outlive its parent. The child must call [`detach`].
    pub fn build_self_command(&self) -> io::Result<Command> {
        Ok(self.build_base_command(current_executable()?, Handshake::Disabled))
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that starts processes")]
    fn build_base_command(&self, program: impl AsRef<OsStr>, handshake: Handshake) -> Command {
        let mut command;
        if let Some(launcher) = &self.launcher {
            let (launcher_path, launcher_args) = launcher.build_argv(&self.directory, handshake);
            command = Command::new(launcher_path);
            // The launcher itself is not sandboxed, so it must not start in the working directory.
            command.args(launcher_args).arg(program).current_dir("/");
        } else {
            command = Command::new(program);
            command.current_dir(&self.directory);
        }
        command.env("PWD", &self.directory);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// Starts a new session, detaching this process from its parent's terminal and process group.
pub fn detach() -> io::Result<()> {
    Ok(nix::unistd::setsid().map(drop)?)
}

/// Returns whether this process has a controlling terminal, even if its standard streams are redirected.
pub(crate) fn has_controlling_terminal() -> bool {
    std::fs::File::open("/dev/tty").is_ok()
}

/// Raises the soft limit on open files, up to the hard limit. The default on macOS is only 256.
pub fn raise_open_file_limit() -> io::Result<()> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    const TARGET_LIMIT: u64 = 10_240;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(TARGET_LIMIT)), hard)?)
}

/// Returns whether a process with `pid` exists.
pub fn is_alive(pid: u32) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.cast_signed()), None).is_ok()
}
