//! Runs a short-lived program and collects its output.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::group::GroupGuard;

/// The maximum size of stdout in [`run_with_input`].
const MAX_STDOUT_BYTES: usize = 64 << 20;
/// The maximum size of the stderr that is retained.
pub(super) const MAX_STDERR_BYTES: usize = 8 << 10;

#[derive(Debug)]
pub struct ProcessOutput {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Runs a short-lived program with `input` on stdin. Kills it if it does not exit within `timeout`.
pub async fn run_with_input(
    mut command: Command,
    input: &[u8],
    timeout: Duration,
) -> io::Result<ProcessOutput> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    collect_output(command.spawn()?, input, timeout).await
}

/// Writes `input` to `child` and reads its piped streams until it exits. Fails after `timeout`, and drops `child`.
/// On a timeout or cancellation, the process group of `child` is terminated too.
pub async fn collect_output(child: Child, input: &[u8], timeout: Duration) -> io::Result<ProcessOutput> {
    let mut guard = GroupGuard(child);
    let child = &mut guard.0;
    let stdin = child.stdin.take();
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let mut stdout_bytes = Vec::new();
    let mut stderr_bytes = Vec::new();
    let write = async move {
        if let Some(mut stdin) = stdin {
            // A program that closes stdin early reports the reason itself.
            let _ = stdin.write_all(input).await;
        }
    };
    let streams = async {
        let ((), stdout, stderr) = tokio::join!(
            write,
            read_truncated(stdout, MAX_STDOUT_BYTES + 1, &mut stdout_bytes),
            read_truncated(stderr, MAX_STDERR_BYTES, &mut stderr_bytes)
        );
        stdout.and(stderr)
    };
    let exit = async {
        // The child may leave a background process that holds the pipes open, as git hooks do.
        let exit_grace_period = async {
            child.wait().await?;
            tokio::time::sleep(Duration::from_secs(2)).await;
            io::Result::Ok(())
        };
        tokio::select! { biased; result = streams => result?, result = exit_grace_period => result? }
        child.wait().await
    };
    let status = tokio::time::timeout(timeout, exit).await??;
    if stdout_bytes.len() > MAX_STDOUT_BYTES {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("more than {} MiB of output", MAX_STDOUT_BYTES >> 20),
        ));
    }
    Ok(ProcessOutput { status, stdout: stdout_bytes, stderr: summarize_stderr(&stderr_bytes) })
}

/// Returns the first `MAX_STDERR_BYTES` of `stderr` as trimmed text.
pub fn summarize_stderr(stderr: &[u8]) -> String {
    String::from_utf8_lossy(&stderr[..stderr.len().min(MAX_STDERR_BYTES)]).trim().to_owned()
}

/// Reads `stream` to EOF, and appends the first `max_bytes` bytes to `bytes`.
pub async fn read_truncated(
    stream: Option<impl AsyncRead + Unpin>,
    max_bytes: usize,
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    if let Some(mut stream) = stream {
        (&mut stream).take(max_bytes as u64).read_to_end(bytes).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    }
    Ok(())
}
