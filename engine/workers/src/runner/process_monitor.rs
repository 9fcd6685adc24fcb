//! Supervises one program until it exits or must be killed, and then kills all its descendants.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use qd_core::task::Steer;
use qd_system::process;
use qd_system::process::tree::{ProcessId, ProcessSnapshot};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep_until, timeout};

use super::journal::JournalLine;
use super::run::Run;

/// How long a program has to exit after its final message.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// How long a program has to exit after a shutdown request.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// The fraction of one core above which silent processes count as busy. An idle harness uses less.
const BUSY_CPU_FRACTION: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Status(ExitStatus),
    TimedOut,
    Stalled,
    Stopped,
}

impl Exit {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Status(status) if status.success())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channel {
    Stdout,
    Stderr,
}

/// Handles a program's output.
pub(crate) trait OutputHandler {
    /// The length at which an incomplete line is delivered in chunks.
    const MAX_LINE_BYTES: usize = 32 << 10;

    /// Handles one or more complete lines, or the last bytes of a stream.
    fn handle_output(&mut self, channel: Channel, lines: &[u8]);

    /// Appends data for the program's stdin to `input`. `steers` are those not yet recorded as delivered.
    fn produce_input(&mut self, _steers: &[Steer], _input: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    /// Asks the program to stop. Returns `false` if it does not support that.
    fn request_shutdown(&mut self) -> bool {
        false
    }

    /// Returns whether the program has reported a long operation that produces no output.
    fn is_busy(&self) -> bool {
        false
    }

    /// Returns whether all expected output has been received, so that stdin can be closed.
    fn is_finished(&self) -> bool {
        false
    }
}

/// The reason that a program produced no exit status.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProcessError {
    /// The program is missing or not executable.
    #[error(transparent)]
    Unavailable(io::Error),
    /// An infrastructure failure, which must not become the step's verdict.
    #[error(transparent)]
    Infrastructure(#[from] io::Error),
}

/// A program that a run has started.
pub(crate) struct SupervisedProcess<'a> {
    run: &'a Run,
    child: Child,
    pub pid: u32,
    stall_timeout: Option<Duration>,
}

impl<'a> SupervisedProcess<'a> {
    /// Spawns the command that `build_command` returns, which is called again if the sandbox fails to start.
    pub async fn spawn(
        run: &'a Run,
        build_command: impl Fn() -> io::Result<Command>,
    ) -> Result<Self, ProcessError> {
        let build_piped_command = || {
            let mut command = build_command()?;
            command.stdout(Stdio::piped());
            Ok(command)
        };
        let child = match run.worktree.context().spawn(build_piped_command).await {
            Ok(child) => child,
            Err(error) if process::is_program_error(&error) => return Err(ProcessError::Unavailable(error)),
            Err(error) => return Err(ProcessError::Infrastructure(error)),
        };
        let pid = child.id().unwrap_or_default();
        run.append_to_journal(&JournalLine::Child(ProcessId::from_pid(pid)?))?;
        Ok(Self { run, child, pid, stall_timeout: None })
    }

    /// Sets the `timeout` after which a program that makes no progress is killed.
    pub fn with_stall_timeout(self, timeout: Duration) -> Self {
        Self { stall_timeout: Some(timeout), ..self }
    }

    /// Exchanges data with the program until it and all its descendants have exited.
    pub async fn supervise<H: OutputHandler>(mut self, handler: &mut H) -> io::Result<Exit> {
        let mut stdout = Pipe::new(self.child.stdout.take(), Channel::Stdout);
        let mut stderr = Pipe::new(self.child.stderr.take(), Channel::Stderr);
        let mut stdin = self.child.stdin.take();
        let mut input = Vec::new();
        let mut steers = self.run.steers.subscribe();
        let mut is_stopping = false;
        let mut deadline = self.run.timeout.and_then(|run_timeout| Instant::now().checked_add(run_timeout));
        let mut watchdog = Watchdog { timeout: self.stall_timeout, since: Instant::now(), snapshot: None };
        let exit = loop {
            if let Err(error) = handler.produce_input(&steers.borrow_and_update(), &mut input) {
                break Err(error);
            }
            if handler.is_finished() && stdin.take().is_some() && !is_stopping {
                deadline = Some(Instant::now() + EXIT_GRACE_PERIOD);
            }
            tokio::select! {
                status = self.child.wait() => break status.map(Exit::Status),
                () = self.run.stop_token.cancelled(), if !is_stopping => {
                    is_stopping = true;
                    deadline = Some(Instant::now() + STOP_GRACE_PERIOD);
                    if !handler.request_shutdown() {
                        break Ok(Exit::Stopped);
                    }
                }
                () = wait_for_deadline(deadline) => break Ok(Exit::TimedOut),
                _ = steers.changed() => {}
                () = stdout.read(), if stdout.is_open() => { stdout.deliver(handler); watchdog.reset(); }
                () = stderr.read(), if stderr.is_open() => { stderr.deliver(handler); watchdog.reset(); }
                Some(written) = async { Some(stdin.as_mut()?.write(&input).await) }, if !input.is_empty() => {
                    // A program that closes stdin reports the reason when it exits.
                    input.drain(..written.unwrap_or(input.len()));
                }
                () = wait_for_deadline(watchdog.next_check_time()) => {
                    if handler.is_busy() {
                        watchdog.reset();
                    } else if watchdog.is_stalled(self.run.runner.process_tree.take_snapshot()?) {
                        break Ok(Exit::Stalled);
                    }
                }
            }
        };
        self.run.runner.process_tree.kill().await?;
        // Only a process outside the tree that received the pipes could still hold them open.
        let _ = timeout(Duration::from_secs(2), async {
            stdout.drain(handler).await;
            stderr.drain(handler).await;
        })
        .await;
        if is_stopping { Ok(Exit::Stopped) } else { exit }
    }
}

async fn wait_for_deadline(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Distinguishes a hung worker from one that is running a long build without output.
struct Watchdog {
    timeout: Option<Duration>,
    since: Instant,
    /// The snapshot taken after half of `timeout` without output.
    snapshot: Option<ProcessSnapshot>,
}

impl Watchdog {
    fn reset(&mut self) {
        self.since = Instant::now();
        self.snapshot = None;
    }

    fn next_check_time(&self) -> Option<Instant> {
        self.since.checked_add(self.timeout? / 2)
    }

    /// Returns whether the same processes have been idle since the last check.
    fn is_stalled(&mut self, current: ProcessSnapshot) -> bool {
        let busy_threshold = self.since.elapsed().mul_f64(BUSY_CPU_FRACTION);
        let is_idle = |previous: &ProcessSnapshot| {
            previous.processes == current.processes
                && current.cpu_time.saturating_sub(previous.cpu_time) < busy_threshold
        };
        let is_stalled = self.snapshot.as_ref().is_some_and(is_idle);
        self.since = Instant::now();
        self.snapshot = Some(current);
        is_stalled
    }
}

/// One of a program's output streams, split into complete lines.
struct Pipe<R> {
    reader: Option<R>,
    channel: Channel,
    buffer: Vec<u8>,
    /// The length of the prefix of `buffer` that is known to contain no newline.
    scanned_bytes: usize,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(reader: Option<R>, channel: Channel) -> Self {
        Self { reader, channel, buffer: Vec::new(), scanned_bytes: 0 }
    }

    fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    async fn read(&mut self) {
        self.buffer.reserve(16 << 10);
        if let Some(reader) = &mut self.reader
            && !reader.read_buf(&mut self.buffer).await.is_ok_and(|length| length > 0)
        {
            self.reader = None;
        }
    }

    fn deliver<H: OutputHandler>(&mut self, handler: &mut H) {
        let end = match self.buffer[self.scanned_bytes..].iter().rposition(|byte| *byte == b'\n') {
            _ if !self.is_open() => self.buffer.len(),
            Some(last_newline) => self.scanned_bytes + last_newline + 1,
            None if self.buffer.len() >= H::MAX_LINE_BYTES => self.buffer.len(),
            None => 0,
        };
        if end > 0 {
            handler.handle_output(self.channel, &self.buffer[..end]);
            self.buffer.drain(..end);
            self.buffer.shrink_to(64 << 10);
        }
        self.scanned_bytes = self.buffer.len();
    }

    async fn drain(&mut self, handler: &mut impl OutputHandler) {
        while self.is_open() {
            self.read().await;
            self.deliver(handler);
        }
    }
}
