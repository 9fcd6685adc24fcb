//! A watch's state directory, whose changes are committed atomically with the run's note.
//!
//! The run modifies the directory in place, after a backup is made. On success, the directory is synced
//! before the note is logged. Otherwise the backup is restored before the result is logged. Each step can be
//! repeated after a crash.

use std::collections::HashMap;
use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use qd_core::names::RunId;
use qd_system::files::{self, PathContext};

const MAX_STATE_BYTES: u64 = 256 << 20;
const MAX_STATE_FILES: usize = 20_000;

#[derive(Debug, Clone)]
pub(super) struct WatchStateDir {
    pub directory: PathBuf,
    backups_directory: PathBuf,
    backup_path: PathBuf,
}

impl WatchStateDir {
    pub fn new(run_directory: &Path, run: RunId) -> Self {
        let backups_directory = run_directory.join("before");
        Self {
            directory: run_directory.join("state"),
            backup_path: backups_directory.join(run.to_string()),
            backups_directory,
        }
    }

    /// Backs up the directory before the run starts.
    pub fn begin(&self) -> io::Result<()> {
        let staging_directory = self.backups_directory.join("new");
        files::remove_directory(&self.backups_directory)?;
        [&self.directory, &staging_directory]
            .into_iter()
            .try_for_each(|directory| files::create_directory(directory))?;
        copy_tree(&self.directory, &staging_directory)?;
        sync_tree(&staging_directory)?;
        fs::rename(&staging_directory, &self.backup_path).with_path(&self.backup_path)?;
        files::sync_directory(&self.backups_directory)
    }

    /// Makes the run's changes durable.
    pub fn commit(&self) -> io::Result<()> {
        if !self.backup_path.exists() {
            return Err(io::Error::other("the run's changes have already been rolled back"));
        }
        files::create_directory(&self.directory).and_then(|()| sync_tree(&self.directory))
    }

    /// Restores the backup, unless it has already been restored.
    pub fn rollback(&self) -> io::Result<()> {
        if self.backup_path.exists() {
            files::remove_directory(&self.directory)?;
            fs::rename(&self.backup_path, &self.directory).with_path(&self.directory)?;
            files::sync_directory(self.directory.parent().unwrap_or(&self.directory))?;
        }
        Ok(())
    }

    pub fn delete_backup(&self) -> io::Result<()> {
        files::remove_directory(&self.backup_path)
    }
}

/// Copies the contents of `source` into the empty directory `destination`, with modes and modification
/// times, which scripts compare with `-newer`.
fn copy_tree(source: &Path, destination: &Path) -> io::Result<()> {
    let mut directories = vec![(destination.to_owned(), source.metadata().with_path(source)?)];
    let mut copies_by_inode = HashMap::new();
    files::walk_directory(source, &mut |path, metadata| {
        let copy = destination.join(path.strip_prefix(source).map_err(io::Error::other)?);
        if metadata.is_dir() {
            fs::create_dir(&copy)?;
            directories.push((copy, metadata.clone()));
            return Ok(());
        }
        if metadata.is_symlink() {
            std::os::unix::fs::symlink(path.read_link()?, &copy)?;
        } else if !metadata.is_file() {
            // A named pipe or a socket has no content that a run could change.
            return fs::hard_link(path, &copy);
        } else if let Some(first_copy) = copies_by_inode.get(&(metadata.dev(), metadata.ino())) {
            return fs::hard_link(first_copy, &copy);
        } else {
            fs::copy(path, &copy)?;
            copies_by_inode.insert((metadata.dev(), metadata.ino()), copy.clone());
        }
        fs::set_times_nofollow(&copy, FileTimes::new().set_modified(metadata.modified()?))
    })?;
    // Directories come last: adding an entry changes the modification time, and needs write permission.
    for (path, metadata) in directories.iter().rev() {
        fs::set_times(path, FileTimes::new().set_modified(metadata.modified()?)).with_path(path)?;
        // Renaming `destination` needs write permission on it.
        let owner_bits = if path == destination { 0o700 } else { 0 };
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() | owner_bits)).with_path(path)?;
    }
    Ok(())
}

fn sync_tree(directory: &Path) -> io::Result<()> {
    let mut byte_count = 0;
    let mut file_count = 0;
    files::walk_directory(directory, &mut |path, metadata| {
        byte_count += metadata.len();
        file_count += 1;
        if byte_count > MAX_STATE_BYTES || file_count > MAX_STATE_FILES {
            return Err(io::Error::other(format!(
                "the directory holds more than {} MiB or {MAX_STATE_FILES} files",
                MAX_STATE_BYTES >> 20
            )));
        }
        if metadata.is_file() || metadata.is_dir() { File::open(path)?.sync_all() } else { Ok(()) }
    })?;
    files::sync_directory(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Begins a run with the file `cursor` set to `old`, and then sets it to `new`.
    fn simulate_run(run_directory: &Path) -> WatchStateDir {
        let state = WatchStateDir::new(run_directory, RunId(1));
        files::write_atomic(&state.directory.join("cursor"), b"old").unwrap();
        state.begin().unwrap();
        fs::write(state.directory.join("cursor"), "new").unwrap();
        state
    }

    fn read_cursor(state: &WatchStateDir) -> String {
        fs::read_to_string(state.directory.join("cursor")).unwrap()
    }

    #[test]
    fn commit_keeps_the_changes() {
        let run_directory = tempfile::tempdir().unwrap();
        let state = simulate_run(run_directory.path());
        state.commit().unwrap();
        state.delete_backup().unwrap();
        assert_eq!(read_cursor(&state), "new");
    }

    #[test]
    fn rollback_can_be_repeated() {
        let run_directory = tempfile::tempdir().unwrap();
        let state = simulate_run(run_directory.path());
        state.rollback().unwrap();
        state.rollback().unwrap();
        assert_eq!(read_cursor(&state), "old");
    }

    #[test]
    fn commit_fails_after_a_rollback() {
        let run_directory = tempfile::tempdir().unwrap();
        let state = simulate_run(run_directory.path());
        state.rollback().unwrap();
        assert!(state.commit().is_err());
    }
}
