//! Unix sockets at paths of any length.

use std::io;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

use crate::files::{PathContext, ignore_not_found};

/// A socket's address holds 104 bytes on macOS and 108 on Linux.
const MAX_ADDRESS_BYTES: usize = 100;

/// Listens at `path`, replacing a stale socket. The caller must hold a lock that guards `path`.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    ignore_not_found(std::fs::remove_file(path)).with_path(path)?;
    let (address, _link) = shorten_path(path)?;
    UnixListener::bind(address).with_path(path)
}

/// Connects to `path`. Returns `None` if no process is listening.
pub async fn connect(path: &Path) -> io::Result<Option<UnixStream>> {
    let (address, _link) = shorten_path(path)?;
    match UnixStream::connect(address).await {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset) =>
        {
            Ok(None)
        }
        result => ignore_not_found(result).with_path(path),
    }
}

/// Returns the pid of the process that listens at the other end of `stream`, even if it has not accepted
/// the connection. Returns `None` if that process is outside this pid namespace.
pub fn get_peer_pid(stream: &UnixStream) -> Option<u32> {
    let pid = stream.peer_cred().ok()?.pid()?;
    u32::try_from(pid).ok().filter(|pid| *pid > 0)
}

/// Sends SIGCONT to the process at the other end of `stream`. That has no effect unless it is suspended.
pub fn resume_peer(stream: &UnixStream) {
    if let Some(pid) = get_peer_pid(stream) {
        let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGCONT);
    }
}

/// Returns a path that fits in a socket address. A long `path` is reached through a temporary symlink
/// to its directory, which exists until the returned guard is dropped.
fn shorten_path(path: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if path.as_os_str().len() > MAX_ADDRESS_BYTES => {
            let temp_directory =
                tempfile::Builder::new().prefix("qd").tempdir_in("/tmp").or_else(|_| tempfile::tempdir())?;
            let link = temp_directory.path().join("link");
            std::os::unix::fs::symlink(directory, &link)?;
            Ok((link.join(name), Some(temp_directory)))
        }
        _ => Ok((path.to_owned(), None)),
    }
}
