//! A short-lived program that runs locally or through a relay.

use std::io;
use std::time::Duration;

use qd_system::process::{self, ProcessContext};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Program {
    /// `None` is `qd` itself.
    pub name: Option<String>,
    pub args: Vec<String>,
    pub input: String,
    #[serde(rename = "limit")]
    pub timeout: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProgramOutput {
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    pub fn new(name: &str, args: &[&str], timeout: Duration) -> Self {
        let args = args.iter().map(ToString::to_string).collect();
        Self { name: Some(name.to_owned()), args, input: String::new(), timeout }
    }

    /// Runs the program. Returns `None` if it is not installed.
    pub async fn run(&self) -> io::Result<Option<ProgramOutput>> {
        let path = match self.name.as_ref().map(which::which) {
            None => process::current_executable()?,
            Some(Ok(path)) => path,
            Some(Err(_)) => return Ok(None),
        };
        let mut command = ProcessContext::new("/").build_command(path);
        command.args(&self.args);
        let output = process::run_with_input(command, self.input.as_bytes(), self.timeout).await?;
        Ok(Some(ProgramOutput {
            stdout: String::from_utf8_lossy_owned(output.stdout),
            stderr: output.stderr,
        }))
    }
}
