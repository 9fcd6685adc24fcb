//! Runs a watch.

use std::io;
use std::path::Path;

use qd_core::home::WatchResult;

use super::output::TailBuffer;
use super::process_monitor::{Channel, Exit, OutputHandler, ProcessError, SupervisedProcess};
use super::run::Run;

/// The maximum size of a UTF-8 character.
const MAX_CHARACTER_BYTES: usize = 4;

struct OutputCollector {
    /// The start of stdout: enough for the output limit, plus one byte to detect truncation.
    stdout: Vec<u8>,
    max_bytes: usize,
    stderr: TailBuffer,
}

impl OutputCollector {
    /// Returns the first `output_limit` characters of stdout, with a marker if there were more.
    fn format_stdout(&self, output_limit: usize) -> String {
        let stdout = String::from_utf8_lossy(&self.stdout);
        let text = stdout.trim();
        let prefix: String = text.chars().take(output_limit).collect();
        let is_truncated = prefix.len() < text.len() || self.stdout.len() == self.max_bytes;
        if is_truncated { format!("{prefix}\n[truncated at {output_limit} characters]") } else { prefix }
    }
}

impl OutputHandler for OutputCollector {
    fn handle_output(&mut self, channel: Channel, lines: &[u8]) {
        match channel {
            Channel::Stdout => {
                let lines = if self.stdout.is_empty() { lines.trim_ascii_start() } else { lines };
                self.stdout.extend(lines.iter().take(self.max_bytes - self.stdout.len()));
            }
            Channel::Stderr => self.stderr.push(lines),
        }
    }
}

pub(super) async fn run_watch(run: &Run, script: &Path, output_limit: usize) -> io::Result<WatchResult> {
    let mut collector = OutputCollector {
        stdout: Vec::new(),
        max_bytes: output_limit * MAX_CHARACTER_BYTES + 1,
        stderr: TailBuffer::default(),
    };
    let exit = match SupervisedProcess::spawn(run, || Ok(run.worktree.build_program_command(script))).await {
        Ok(program) => program.supervise(&mut collector).await?,
        Err(ProcessError::Infrastructure(error)) => return Err(error),
        Err(ProcessError::Unavailable(error)) => {
            return Ok(WatchResult::Failed {
                reason: format!("the program cannot be started: {error}"),
                stderr: String::new(),
            });
        }
    };
    let reason = match exit {
        Exit::Status(status) if status.success() => {
            return Ok(WatchResult::Succeeded(collector.format_stdout(output_limit)));
        }
        Exit::Status(status) => status.to_string(),
        Exit::TimedOut | Exit::Stalled => {
            format!("it timed out after {}", humantime::format_duration(run.timeout.unwrap_or_default()))
        }
        Exit::Stopped => return Ok(WatchResult::Lost),
    };
    Ok(WatchResult::Failed { reason, stderr: collector.stderr.text() })
}
