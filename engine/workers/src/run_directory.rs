//! The files that a task's runner writes. Their names are fixed, because a runner outlives an upgrade.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use qd_core::names::{RunId, Seq};
use qd_system::files::{self, FileLock, PathContext};

#[derive(Debug, Clone)]
pub struct RunDirectory(PathBuf);

impl RunDirectory {
    pub fn new(directory: PathBuf) -> Self {
        Self(directory)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn transcript_path(&self) -> PathBuf {
        self.0.join("transcript.jsonl")
    }

    /// Deletes the files of a finished run and the transcript, for a runner whose history is not needed.
    pub fn delete_run_files_and_transcript(&self, run: RunId) -> io::Result<()> {
        self.delete_run_files(run)
            .and_then(|()| files::ignore_not_found(std::fs::remove_file(self.transcript_path())).map(drop))
    }

    /// Deletes the files of a finished run, but not the transcript.
    pub fn delete_run_files(&self, run: RunId) -> io::Result<()> {
        [self.journal_path(run), self.stdin_path(run), self.stdout_path(run)]
            .iter()
            .try_for_each(|file| files::ignore_not_found(std::fs::remove_file(file)).map(drop))
    }

    /// Deletes history files and returns their total size. Preserves files that may contain unsaved work.
    pub fn prune(&self, is_dry_run: bool) -> io::Result<u64> {
        let Some(entries) = files::ignore_not_found(self.0.read_dir()).with_path(&self.0)? else {
            return Ok(0);
        };
        let Some(_lock) = FileLock::try_acquire(&self.lock_path())? else { return Ok(0) };
        let mut bytes = 0;
        for entry in entries {
            let entry = entry?;
            let path = entry.path();
            let metadata = entry.metadata()?;
            let is_run_file = path
                .file_stem()
                .and_then(|stem| stem.to_str())
                .is_some_and(|stem| stem.parse::<u32>().is_ok());
            if is_run_file || path == self.transcript_path() {
                bytes += metadata.len();
                if !is_dry_run {
                    std::fs::remove_file(&path).with_path(&path)?;
                }
            }
        }
        Ok(bytes)
    }

    /// Returns whether `path`, relative to the home, is a runner file that is meaningless in another home.
    pub fn is_transient(path: &Path) -> bool {
        let accessors = [
            Self::socket_directory,
            Self::sandbox_directory,
            Self::lock_path,
            Self::preparing_marker,
            Self::checking_marker,
        ];
        let run_directory = Self(path.iter().take(3).collect());
        accessors.iter().any(|accessor| {
            path == accessor(&run_directory) || path == accessor(&run_directory.services_directory())
        })
    }

    /// Returns whether `path`, relative to the home, is the journal of a run in some run directory.
    pub fn is_journal(path: &Path) -> bool {
        let Some(run) = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()).map(RunId) else {
            return false;
        };
        let run_directory = Self(path.iter().take(3).collect());
        path == run_directory.journal_path(run)
            || path == run_directory.services_directory().journal_path(run)
    }

    /// Returns the directory of the runner that manages the task's services, which outlive its runs.
    pub fn services_directory(&self) -> Self {
        Self(self.0.join("services"))
    }

    /// Returns the directory for the sandbox's temporary files, harness homes and redacted config files.
    pub(crate) fn sandbox_directory(&self) -> PathBuf {
        self.0.join("sandbox")
    }

    /// Records that `run` is being sent to a host. Returns `false` if it was sent before.
    pub fn mark_sent(&self, run: RunId) -> io::Result<bool> {
        self.create_journal(run)
    }

    /// Creates the empty journal of `run`, durably. Returns `false` if it already exists.
    pub(crate) fn create_journal(&self, run: RunId) -> io::Result<bool> {
        let path = self.journal_path(run);
        match File::create_new(&path) {
            Ok(_) => files::sync_directory(&self.0).map(|()| true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error).with_path(&path),
        }
    }

    pub fn session_spec_path(&self) -> PathBuf {
        self.0.join("visit.json")
    }

    /// Returns the file that stores the local offset at which the transcript of a host assignment starts.
    pub(crate) fn transcript_offset_path(&self, assignment_seq: Seq) -> PathBuf {
        self.0.join(format!("{assignment_seq}.base"))
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.0.join("keeper.lock")
    }

    /// Returns the file that receives the runner's stderr.
    pub(crate) fn stderr_path(&self) -> PathBuf {
        self.0.join("keeper.err")
    }

    pub(crate) fn socket_path(&self) -> PathBuf {
        self.0.join("keeper.sock")
    }

    /// Returns the only directory that a worker needs. It contains the report socket and a link to `qd`.
    pub fn socket_directory(&self) -> PathBuf {
        self.0.join("door")
    }

    /// Returns the marker file that exists while the runner is creating the worktree.
    pub(crate) fn preparing_marker(&self) -> PathBuf {
        self.0.join("preparing")
    }

    /// Returns the marker file that exists from the start of a check until its changes are stashed.
    pub(crate) fn checking_marker(&self) -> PathBuf {
        self.0.join("checking")
    }

    pub fn stash_bundle_path(&self) -> PathBuf {
        self.0.join("set-aside.bundle")
    }

    pub(crate) fn journal_path(&self, run: RunId) -> PathBuf {
        self.0.join(format!("{run}.journal"))
    }

    pub fn stdin_path(&self, run: RunId) -> PathBuf {
        self.0.join(format!("{run}.stdin"))
    }

    pub fn stdout_path(&self, run: RunId) -> PathBuf {
        self.0.join(format!("{run}.stdout"))
    }

    pub(crate) fn bundle_path(&self, run: RunId) -> PathBuf {
        self.0.join(format!("{run}.bundle"))
    }
}
