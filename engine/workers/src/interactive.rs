//! The captain's interactive session in a worktree. It is sandboxed, because a worker may have left hooks.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use qd_core::settings::{CommandLine, Harness};
use serde::{Deserialize, Serialize};

use crate::RunDirectory;
use crate::harness::credentials::CredentialLease;
use crate::protocol::run_spec::ExecutionEnvironment;
use crate::worktree::{Workload, Worktree};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InteractiveSession {
    #[serde(rename = "berth")]
    pub environment: ExecutionEnvironment,
    #[serde(rename = "spool")]
    pub run_directory: PathBuf,
    /// The harness whose config directory and credentials the program uses.
    pub harness: Option<Harness>,
    /// Runs Claude under the task's pool account.
    #[serde(rename = "pool")]
    pub pool_command: Option<CommandLine>,
    /// `None` is the user's shell.
    pub program: Option<CommandLine>,
}

impl InteractiveSession {
    /// Runs the program on this process's terminal.
    pub async fn run(self) -> io::Result<ExitStatus> {
        let shell = std::env::var("SHELL").ok().filter(|shell| !shell.is_empty());
        let line = &self
            .program
            .unwrap_or_else(|| CommandLine::from_argv(shell.as_deref().unwrap_or("/bin/sh"), &[]));
        let workload = Workload {
            harness: self.harness.as_ref(),
            pool_command: self.pool_command.as_ref(),
            command: Some(line),
            is_short_lived: false,
        };
        let worktree = Worktree::new(self.environment, RunDirectory::new(self.run_directory), workload)?;
        let mut lease = match &self.harness {
            Some(harness) => worktree.forward_credentials(harness, self.pool_command.as_ref()).await?,
            None => None,
        };
        let context = worktree.context().clone().without_variables(["GIT_EDITOR", "GIT_TERMINAL_PROMPT"]);
        let result = CredentialLease::refresh_during(
            lease.as_mut(),
            context.build_foreground_command(line.argv().0).args(line.argv().1).status(),
        )
        .await;
        result.map_err(|error| io::Error::other(format!("`{line}` cannot be started: {error}")))
    }
}
