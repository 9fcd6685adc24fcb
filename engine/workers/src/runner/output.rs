//! Runs a program with plain text output, which goes to the transcript and a file. Its tail goes to the log.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use qd_core::limits::MAX_OUTPUT_TAIL_BYTES;
use qd_core::run::result::CommandStatus;
use qd_system::files::PathContext;
use tokio::process::Command;

use super::process_monitor::{Channel, Exit, OutputHandler, ProcessError, SupervisedProcess};
use super::run::Run;
use crate::transcript::EntryKind;

/// The maximum size of a step's stdout that is stored for the next command.
const MAX_STDOUT_BYTES: u64 = 1 << 30;

pub(crate) struct OutputRecorder<'a> {
    run: &'a Run,
    file: File,
    remaining_bytes: u64,
    /// The reason that `file` is incomplete, if it is.
    pub write_error: Option<OutputLoss>,
    pub stdout: TailBuffer,
    pub combined: TailBuffer,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum OutputLoss {
    #[error("stdout exceeds 1 GiB")]
    TooLarge,
    /// An infrastructure failure, such as a full disk.
    #[error("cannot write stdout to disk: {0}")]
    WriteFailed(io::Error),
}

impl<'a> OutputRecorder<'a> {
    pub fn new(run: &'a Run) -> io::Result<Self> {
        let path = run.runner.run_directory.stdout_path(run.id);
        let file = File::create(&path).with_path(&path)?;
        Ok(Self {
            run,
            file,
            remaining_bytes: MAX_STDOUT_BYTES,
            write_error: None,
            stdout: TailBuffer::default(),
            combined: TailBuffer::default(),
        })
    }

    /// Syncs the stdout file, so that it is as durable as the outcome that refers to it.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn write_stdout(&mut self, bytes: &[u8]) -> Result<(), OutputLoss> {
        self.remaining_bytes =
            self.remaining_bytes.checked_sub(bytes.len() as u64).ok_or(OutputLoss::TooLarge)?;
        self.file.write_all(bytes).map_err(OutputLoss::WriteFailed)
    }
}

impl OutputHandler for OutputRecorder<'_> {
    fn handle_output(&mut self, channel: Channel, lines: &[u8]) {
        self.run.transcript.write(EntryKind::Output, &String::from_utf8_lossy(lines));
        self.combined.push(lines);
        if channel == Channel::Stdout {
            self.stdout.push(lines);
            if self.write_error.is_none() {
                self.write_error = self.write_stdout(lines).err();
            }
        }
    }
}

/// The last `MAX_OUTPUT_TAIL_BYTES` of a stream.
#[derive(Debug, Default)]
pub(crate) struct TailBuffer {
    bytes: VecDeque<u8>,
    is_truncated: bool,
}

impl TailBuffer {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(MAX_OUTPUT_TAIL_BYTES);
        self.bytes.drain(..excess);
        self.is_truncated |= excess > 0;
    }

    pub fn text(&self) -> String {
        let bytes: Vec<_> = self.bytes.iter().copied().collect();
        let prefix = if self.is_truncated { "[earlier output omitted]\n" } else { "" };
        format!("{prefix}{}", String::from_utf8_lossy(&bytes).trim_end())
    }
}

/// A program that has exited.
pub(crate) struct FinishedCommand<'a> {
    /// An error if the program could not be started.
    pub exit: io::Result<Exit>,
    pub recorder: OutputRecorder<'a>,
    /// Hints about sandbox denials that may have caused the failure.
    sandbox_hints: String,
}

/// Runs the result of `build_command` to completion, subject to the run's timeout. The transcript shows it as `name`.
pub(crate) async fn execute_command<'a>(
    run: &'a Run,
    build_command: impl Fn() -> io::Result<Command>,
    name: &str,
) -> io::Result<FinishedCommand<'a>> {
    run.transcript.write(EntryKind::Call, name);
    let mut recorder = OutputRecorder::new(run)?;
    let exit = match SupervisedProcess::spawn(run, build_command).await {
        Ok(program) => Ok(program.supervise(&mut recorder).await?),
        Err(ProcessError::Unavailable(error)) => Err(error),
        Err(ProcessError::Infrastructure(error)) => return Err(error),
    };
    recorder.sync()?;
    let has_failed = matches!(exit, Ok(Exit::Status(status)) if !status.success());
    let sandbox_hints = if has_failed {
        run.worktree.explain_denials(&format!("{name}\n\n{}", recorder.combined.text()))
    } else {
        String::new()
    };
    let finished = FinishedCommand { exit, recorder, sandbox_hints };
    run.transcript.write(EntryKind::Note, &finished.format_exit());
    Ok(finished)
}

impl FinishedCommand<'_> {
    /// Returns the command's status, or `None` if it was stopped on request.
    pub fn status(&self) -> Option<CommandStatus> {
        match self.exit {
            Ok(Exit::Stopped) => None,
            Ok(Exit::TimedOut) => Some(CommandStatus::TimedOut),
            Ok(exit) if exit.is_success() => Some(CommandStatus::Ok),
            Ok(Exit::Status(_) | Exit::Stalled) | Err(_) => Some(CommandStatus::Failed),
        }
    }

    /// Returns whether the program is missing or not executable. A shell reports those as 127 and 126.
    pub fn did_not_start(&self) -> bool {
        match self.exit {
            Ok(Exit::Status(status)) => matches!(status.code(), Some(126 | 127)),
            Ok(Exit::TimedOut | Exit::Stalled | Exit::Stopped) => false,
            Err(_) => true,
        }
    }

    /// Returns the tail of stdout and stderr, followed by the reason for a failure.
    pub fn summary(&self) -> String {
        format!("{}\n{}", self.recorder.combined.text(), self.format_exit()).trim().to_owned()
    }

    fn format_exit(&self) -> String {
        match &self.exit {
            Ok(exit) if exit.is_success() => String::new(),
            Ok(Exit::Status(status)) => format!("[{status}]{}", self.sandbox_hints),
            Ok(Exit::TimedOut | Exit::Stalled) => "[killed: timed out]".into(),
            Ok(Exit::Stopped) => "[stopped]".into(),
            Err(error) => format!("[the program cannot be started: {error}]"),
        }
    }
}
