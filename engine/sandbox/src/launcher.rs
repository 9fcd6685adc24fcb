//! Starts programs through a backend and `qd confine`.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use qd_system::process::{self, Handshake, Launcher, ProcessContext};

use crate::backend::{SandboxBackend, native_backend};
use crate::policy::{Access, Policy};

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct SandboxLauncher {
    pub backend: Arc<dyn SandboxBackend>,
    backend_path: PathBuf,
    pub qd_path: PathBuf,
    pub temp_directory: PathBuf,
    pub policy: Policy,
    /// `NAME=VALUE` for each variable that is set only inside the sandbox.
    pub inner_variables: Vec<String>,
}

impl SandboxLauncher {
    /// Creates a launcher with no rules. Fails if the program of `backend` is not installed.
    pub fn new(backend: Arc<dyn SandboxBackend>, temp_directory: PathBuf) -> io::Result<Self> {
        // The project's `PATH` is ignored, because it may point into the worktree.
        let program = backend.program();
        let backend_path = which::which_global(program)
            .map_err(|_| build_unavailable_error(&*backend, &format!("`{program}` is not installed")))?;
        Ok(Self {
            backend,
            backend_path,
            qd_path: process::current_executable()?,
            temp_directory,
            policy: Policy::default(),
            inner_variables: Vec::new(),
        })
    }
}

impl Launcher for SandboxLauncher {
    fn build_argv(&self, directory: &Path, handshake: Handshake) -> (PathBuf, Vec<OsString>) {
        let mut args = self.backend.build_arguments(self.policy.resolve(), &self.temp_directory);
        // A runner keeps passing these arguments after `qd` has been upgraded, so their spelling is fixed.
        args.extend([self.qd_path.clone().into(), "confine".into(), directory.into()]);
        args.extend(self.inner_variables.iter().map(|assignment| format!("--set={assignment}").into()));
        if handshake == Handshake::Enabled {
            args.push("--handshake".into());
        }
        args.push("--".into());
        (self.backend_path.clone(), args)
    }
}

/// Checks that this machine can run a sandbox. The error includes a hint.
pub async fn probe() -> io::Result<()> {
    let temp_directory = tempfile::tempdir()?;
    let mut launcher = SandboxLauncher::new(native_backend(), temp_directory.path().into())?;
    launcher.policy.is_short_lived = true;
    launcher.policy.set(&Access::Read, [&launcher.qd_path]);
    let launcher = Arc::new(launcher);
    let context = ProcessContext::new("/").with_launcher(launcher.clone());
    let build_command = || {
        let mut command = context.build_command(&launcher.qd_path);
        command.arg("--version").kill_on_drop(true);
        Ok(command)
    };
    let reason = match context.spawn(build_command).await {
        Ok(child) => {
            let output = process::collect_output(child, b"", PROBE_TIMEOUT).await?;
            if output.status.success() {
                return Ok(());
            }
            output.stderr
        }
        Err(error) => error.to_string(),
    };
    let cause = format!("`{}` does not work here ({reason})", launcher.backend_path.display());
    Err(build_unavailable_error(&*launcher.backend, &cause))
}

fn build_unavailable_error(backend: &dyn SandboxBackend, cause: &str) -> io::Error {
    let message = format!(
        "There is no sandbox for workers: {cause}. {}. To let workers run with all your rights instead, set \
         `sandbox = \"off\"` at the top of config.toml.",
        backend.install_hint()
    );
    io::Error::new(io::ErrorKind::Unsupported, message)
}
