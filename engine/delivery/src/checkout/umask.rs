//! Runs git under the umask of the captain's repository, which may differ from the daemon's.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use qd_system::files::PathContext;
use qd_system::process::{Handshake, Launcher, START_MARKER};

#[derive(Debug)]
pub(super) struct Umask(u32);

impl Umask {
    /// Infers the umask under which the repository at `git_dir` was created.
    ///
    /// Git creates `refs` once, with mode 777 less the umask. The working tree's root is no evidence: it often
    /// predates the repository, and may be private while its files are not.
    pub fn infer(git_dir: &Path) -> io::Result<Self> {
        let path = git_dir.join("refs");
        Ok(Self(!path.metadata().with_path(&path)?.permissions().mode() & 0o077))
    }
}

impl Launcher for Umask {
    // A umask applies to a whole process, so a shell sets it for the child alone.
    fn build_argv(&self, directory: &Path, handshake: Handshake) -> (PathBuf, Vec<OsString>) {
        let write_marker = match handshake {
            Handshake::Enabled => format!(r"printf '\{START_MARKER:03o}' >&2;"),
            Handshake::Disabled => String::new(),
        };
        let script = format!(r#"{write_marker} umask {:03o} && cd -- "$0" && exec "$@""#, self.0);
        ("/bin/sh".into(), vec!["-c".into(), script.into(), directory.into()])
    }
}
