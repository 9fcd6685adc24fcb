//! Runs git.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::str::FromStr;
use std::time::Duration;

use tokio::process::Command;

use crate::files;
use crate::process::{self, ProcessContext, ProcessOutput};

/// Git holds a ref lock only briefly, so a lock file that is unchanged for this long is stale.
const STALE_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

const MIN_VERSION: [u32; 2] = [2, 36];
const INSTALL_HINT: &str =
    "Install git 2.36 or later: `apt install git`, `dnf install git`, `brew install git`.";

#[derive(Debug, thiserror::Error)]
pub enum GitVersionError {
    #[error("Git is not installed. {INSTALL_HINT}")]
    NotInstalled,
    #[error("{version} is too old. {INSTALL_HINT}")]
    TooOld { version: String },
}

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("`git {subcommand}` failed: {message}")]
    Failed { subcommand: String, message: String },
    #[error("`git {subcommand}` did not finish in {} s", .timeout.as_secs())]
    TimedOut { subcommand: String, timeout: Duration },
    #[error("`git {subcommand}` printed unexpected output: {reason}")]
    InvalidOutput { subcommand: String, reason: String },
    #[error("cannot run git in {}: {source}", .directory.display())]
    Unavailable { directory: PathBuf, source: io::Error },
}

/// Runs git commands in one directory.
#[derive(Debug, Clone)]
pub struct Git {
    context: ProcessContext,
    timeout: Duration,
    /// The path of the bare repository, if no other process runs git in it.
    exclusive_repository: Option<PathBuf>,
}

/// The stdout of a git command.
#[derive(Debug)]
pub struct GitOutput {
    subcommand: String,
    pub bytes: Vec<u8>,
}

/// A git process that has exited, successfully or not.
struct FinishedGit {
    subcommand: String,
    output: ProcessOutput,
}

impl FinishedGit {
    fn into_result(self) -> Result<GitOutput, GitError> {
        let Self { subcommand, output: ProcessOutput { status, stdout, stderr } } = self;
        if status.success() {
            return Ok(GitOutput { subcommand, bytes: stdout });
        }
        let message = if stderr.is_empty() { process::summarize_stderr(&stdout) } else { stderr };
        Err(GitError::Failed { subcommand, message })
    }
}

impl GitOutput {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).trim_end().to_owned()
    }

    pub fn lines(&self) -> Vec<String> {
        self.text().lines().map(str::to_owned).collect()
    }

    /// Returns the NUL-separated fields of `-z` output, which can be arbitrary file names.
    pub fn fields(&self) -> impl Iterator<Item = &OsStr> {
        self.bytes.split(|byte| *byte == 0).filter(|field| !field.is_empty()).map(OsStr::from_bytes)
    }

    pub fn parse<T: FromStr<Err: ToString>>(&self) -> Result<T, GitError> {
        self.text().parse().map_err(|error: T::Err| GitError::InvalidOutput {
            subcommand: self.subcommand.clone(),
            reason: error.to_string(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

impl Git {
    pub fn new(context: ProcessContext) -> Self {
        // Git must not take optional locks in read-only commands.
        let context = disable_terminal_prompts(context, process::has_controlling_terminal())
            .with_variable("GIT_OPTIONAL_LOCKS", "0")
            .with_variable("GIT_EDITOR", ":");
        Self { context, timeout: Duration::from_secs(3600), exclusive_repository: None }
    }

    pub fn in_directory(directory: &Path) -> Self {
        Self::new(ProcessContext::new(directory))
    }

    /// Runs git in a bare repository that no other process writes to, so stale lock files can be removed.
    pub fn for_exclusive_repository(repository: &Path) -> Self {
        Self {
            exclusive_repository: Some(repository.to_owned()),
            ..Self::in_directory(repository).with_variable("GIT_DIR", repository)
        }
    }

    pub fn directory(&self) -> &Path {
        self.context.directory()
    }

    #[must_use]
    pub fn with_directory(&self, directory: impl AsRef<Path>) -> Self {
        Self { context: self.context.with_directory(directory), ..self.clone() }
    }

    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    #[must_use]
    pub fn with_variable(self, name: &str, value: impl Into<OsString>) -> Self {
        Self { context: self.context.with_variable(name, value), ..self }
    }

    #[must_use]
    pub fn without_variables(self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { context: self.context.without_variables(names), ..self }
    }

    /// Overrides a git config key. `value` may be a secret, so it is passed in the environment.
    #[must_use]
    pub fn with_config(self, key: &str, value: impl Into<OsString>) -> Self {
        let count = self
            .context
            .variable("GIT_CONFIG_COUNT")
            .and_then(|count| count.to_str()?.parse().ok())
            .unwrap_or(0u32);
        self.with_variable(&format!("GIT_CONFIG_KEY_{count}"), key)
            .with_variable(&format!("GIT_CONFIG_VALUE_{count}"), value)
            .with_variable("GIT_CONFIG_COUNT", (count + 1).to_string())
    }

    /// Builds a git command for the caller to spawn and supervise.
    pub fn build_command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.context.build_command("git");
        command.args(args);
        command
    }

    pub async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<GitOutput, GitError> {
        self.run_with_stdin(args, b"").await
    }

    /// Runs a command and writes its stdout, which can be of any size, to `file`.
    pub async fn run_to_file(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        file: File,
    ) -> Result<(), GitError> {
        self.execute(args, input, Some(&file)).await?.into_result().map(drop)
    }

    /// Runs a command for which exit code 1 means "false" or "not found", and returns `None` in that case.
    pub async fn run_optional(&self, args: &[impl AsRef<OsStr>]) -> Result<Option<GitOutput>, GitError> {
        let finished = self.execute(args, b"", None).await?;
        if finished.output.status.code() == Some(1) {
            return Ok(None);
        }
        finished.into_result().map(Some)
    }

    pub async fn run_with_stdin(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<GitOutput, GitError> {
        let result = self.execute(args, input, None).await?.into_result();
        if let Some(repository) = &self.exclusive_repository
            && let Err(GitError::Failed { message, .. }) = &result
            && message.contains(".lock")
        {
            remove_stale_locks(repository).await;
            return self.execute(args, input, None).await?.into_result();
        }
        result
    }

    /// Returns the commit that `revision` refers to, or `None` if it does not resolve.
    pub async fn resolve_commit<T: FromStr<Err: ToString>>(
        &self,
        revision: &str,
    ) -> Result<Option<T>, GitError> {
        let commit = format!("{revision}^{{commit}}");
        self.run_optional(&["rev-parse", "--verify", "--quiet", &commit])
            .await?
            .map(|output| output.parse())
            .transpose()
    }

    /// Returns whether `ancestor` equals `commit` or is an ancestor of it.
    pub async fn is_ancestor(&self, ancestor: &str, commit: &str) -> Result<bool, GitError> {
        Ok(ancestor == commit
            || self.run_optional(&["merge-base", "--is-ancestor", ancestor, commit]).await?.is_some())
    }

    async fn execute(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        output_file: Option<&File>,
    ) -> Result<FinishedGit, GitError> {
        let args: Vec<&OsStr> = args.iter().map(AsRef::as_ref).collect();
        let subcommand = args.first().map_or_default(|subcommand| subcommand.to_string_lossy().into_owned());
        let build_command = || {
            let stdout = match output_file {
                Some(file) => file.try_clone()?.into(),
                None => Stdio::piped(),
            };
            let mut command = self.build_command(&args);
            command.stdin(Stdio::piped()).stdout(stdout).kill_on_drop(true);
            Ok(command)
        };
        let output = match self.context.spawn(build_command).await {
            Ok(child) => process::collect_output(child, input, self.timeout).await,
            Err(error) => Err(error),
        };
        match output {
            Ok(output) => Ok(FinishedGit { subcommand, output }),
            Err(error) => Err(match error.kind() {
                io::ErrorKind::TimedOut => GitError::TimedOut { subcommand, timeout: self.timeout },
                io::ErrorKind::FileTooLarge => {
                    GitError::InvalidOutput { subcommand, reason: error.to_string() }
                }
                _ => GitError::Unavailable { directory: self.directory().to_owned(), source: error },
            }),
        }
    }
}

/// Prevents git and its `ssh` from prompting on the terminal. They run in a background process group, which
/// the kernel stops at the first prompt, so the command would hang until its timeout.
fn disable_terminal_prompts(mut context: ProcessContext, has_terminal: bool) -> ProcessContext {
    if has_terminal {
        // `ssh` runs its askpass program instead, and fails at once if there is none.
        context = context.with_variable("SSH_ASKPASS_REQUIRE", "force");
    }
    context.with_variable("GIT_TERMINAL_PROMPT", "0")
}

/// Removes stale lock files. I/O errors are ignored, because git reports any lock that remains.
async fn remove_stale_locks(repository: &Path) {
    let modified_time = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let mut paths: Vec<_> = files::list_entries(repository).collect();
    drop(files::walk_directory(&repository.join("refs"), &mut |path, _| {
        paths.push(path.to_owned());
        Ok(())
    }));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "lock"));
    let locks: Vec<_> = paths.iter().map(|path| (path, modified_time(path))).collect();
    tokio::time::sleep(STALE_LOCK_TIMEOUT).await;
    for (path, _) in locks.into_iter().filter(|(path, before)| modified_time(path) == *before) {
        drop(std::fs::remove_file(path));
    }
}

/// Returns the version from the `output` of `git version` if it is supported. `None` means git is missing.
pub fn check_version(output: Option<&str>) -> Result<String, GitVersionError> {
    let version = output.ok_or(GitVersionError::NotInstalled)?.trim().trim_start_matches("git version ");
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    if numbers[..] < MIN_VERSION[..] {
        return Err(GitVersionError::TooOld { version: version.into() });
    }
    Ok(version.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_askpass_mode(has_terminal: bool) -> Option<OsString> {
        let context = ProcessContext::new("/").without_variables(["SSH_ASKPASS_REQUIRE"]);
        disable_terminal_prompts(context, has_terminal).variable("SSH_ASKPASS_REQUIRE")
    }

    #[test]
    fn ssh_does_not_prompt_on_the_terminal() {
        assert_eq!(get_askpass_mode(true), Some("force".into()));
    }

    #[test]
    fn askpass_mode_is_unchanged_without_a_terminal() {
        assert_eq!(get_askpass_mode(false), None);
    }
}
