//! Terminates the descendants of a child process after a timeout or cancellation, such as the `ssh` that `git` starts.

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::Child;

/// Terminates the process group that the child leads, if the guard is dropped before the child has exited.
///
/// The group of a child that has exited is left alone, since it may hold a daemon that was started on purpose.
pub(super) struct GroupGuard(pub Child);

impl Drop for GroupGuard {
    fn drop(&mut self) {
        // The id is `None` once the child has been reaped, so it cannot have been reused by another group.
        if let Some(id) = self.0.id() {
            // Unlike SIGKILL, SIGTERM lets git's subprocesses remove their lock files.
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::process::Stdio;
    use std::time::Duration;

    use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
    use tokio::process::{Child, ChildStdout};

    use crate::process::{ProcessContext, collect_output};

    /// A shell with a running grandchild. If that is not terminated, it prints `survived`.
    struct Fixture {
        child: Child,
        stdout: BufReader<ChildStdout>,
    }

    async fn spawn_with_grandchild() -> Fixture {
        let mut command = ProcessContext::new("/").build_command("sh");
        command.args(["-c", "(echo started; sleep 60; echo survived) & wait"]);
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        stdout.read_line(&mut String::new()).await.unwrap();
        Fixture { child, stdout }
    }

    async fn read_remaining_output(mut stdout: BufReader<ChildStdout>) -> String {
        let mut output = String::new();
        stdout.read_to_string(&mut output).await.unwrap();
        output
    }

    #[tokio::test]
    async fn timeout_terminates_grandchild() {
        let Fixture { child, stdout } = spawn_with_grandchild().await;
        let error = collect_output(child, b"", Duration::from_millis(10)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert_eq!(read_remaining_output(stdout).await, "");
    }

    #[tokio::test]
    async fn cancellation_terminates_grandchild() {
        let Fixture { child, stdout } = spawn_with_grandchild().await;
        let collection = collect_output(child, b"", Duration::from_secs(600));
        tokio::time::timeout(Duration::from_millis(10), collection).await.unwrap_err();
        assert_eq!(read_remaining_output(stdout).await, "");
    }
}
