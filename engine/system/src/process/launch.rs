//! Spawns a program through a [`Launcher`], and distinguishes the launcher's failure from the program's.
//!
//! Both can exit with any code. So the launcher writes [`START_MARKER`] to stderr just before it executes the
//! program, and a stderr that closes without the marker means that the program never ran.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::ProcessContext;
use super::output::{MAX_STDERR_BYTES, summarize_stderr};

pub const START_MARKER: u8 = 0;
/// A sandbox fails to start if a path that it masks is removed after its arguments were computed.
const MAX_ATTEMPTS: u32 = 30;
/// The delay before a retry is this value times the number of failed attempts.
const RETRY_DELAY_STEP: Duration = Duration::from_millis(5);
/// How long one attempt may take to write [`START_MARKER`].
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A wrapper program that starts other programs, such as a sandbox.
pub trait Launcher: std::fmt::Debug + Send + Sync {
    /// Returns the launcher's path and arguments. The program appended to them starts in `directory`.
    fn build_argv(&self, directory: &Path, handshake: Handshake) -> (PathBuf, Vec<OsString>);
}

/// Whether a launcher writes [`START_MARKER`] to stderr.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handshake {
    Enabled,
    Disabled,
}

#[derive(Debug, thiserror::Error)]
#[error("the sandbox failed to start: {reason}")]
struct LaunchError {
    reason: String,
}

impl ProcessContext {
    /// Spawns a [`Self::build_command`] of this context with a piped stderr, and returns once its program is running.
    ///
    /// A launcher that fails is retried. `build_command` is called for each attempt, so that
    /// the launcher's arguments are current.
    pub async fn spawn(&self, build_command: impl Fn() -> io::Result<Command>) -> io::Result<Child> {
        if self.launcher.is_none() {
            return build_command()?.stderr(Stdio::piped()).spawn();
        }
        let mut attempt = 1;
        loop {
            let spawned = build_command()?.stderr(Stdio::piped()).spawn();
            let mut child = spawned.map_err(|error| build_launch_error(error.to_string()))?;
            let Ok(failure) = tokio::time::timeout(START_TIMEOUT, read_launch_failure(&mut child)).await
            else {
                child.kill().await?;
                return Err(build_launch_error(format!("timed out after {} s", START_TIMEOUT.as_secs())));
            };
            match failure? {
                None => return Ok(child),
                Some(reason) if attempt == MAX_ATTEMPTS => return Err(build_launch_error(reason)),
                Some(_) => tokio::time::sleep(RETRY_DELAY_STEP * attempt).await,
            }
            attempt += 1;
        }
    }
}

/// Returns whether an error of [`ProcessContext::spawn`] means that the program is missing or not executable.
/// Every other error, such as a failed launcher or a lack of memory, says nothing about the program.
pub fn is_program_error(error: &io::Error) -> bool {
    use nix::errno::Errno;
    const CODES: [Errno; 7] = [
        Errno::EACCES,
        Errno::EISDIR,
        Errno::ELOOP,
        Errno::ENAMETOOLONG,
        Errno::ENOENT,
        Errno::ENOEXEC,
        Errno::ENOTDIR,
    ];
    error.raw_os_error().is_some_and(|code| CODES.contains(&Errno::from_raw(code)))
}

fn build_launch_error(reason: String) -> io::Error {
    io::Error::other(LaunchError { reason })
}

/// Consumes stderr up to [`START_MARKER`]. If stderr closes first, returns the launcher's message and exit status.
async fn read_launch_failure(child: &mut Child) -> io::Result<Option<String>> {
    let stderr = child.stderr.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut message = Vec::new();
    // Unbuffered, because the bytes after the marker are the program's output.
    let mut buffer = [0];
    while stderr.read(&mut buffer).await? > 0 {
        if buffer == [START_MARKER] {
            return Ok(None);
        }
        if message.len() < MAX_STDERR_BYTES {
            message.extend(buffer);
        }
    }
    let status = child.wait().await?;
    Ok(Some(format!("{} [{status}]", summarize_stderr(&message))))
}
