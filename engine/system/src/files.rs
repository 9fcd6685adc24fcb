//! Crash-safe file operations, with errors that include the path.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Adds the path to an I/O error, which does not otherwise include it.
pub trait PathContext<T> {
    fn with_path(self, path: &Path) -> io::Result<T>;
}

impl<T> PathContext<T> for io::Result<T> {
    fn with_path(self, path: &Path) -> io::Result<T> {
        self.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

/// Converts a `NotFound` error to `None`.
pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Reads UTF-8 text. Fails as soon as the input exceeds `max_bytes`.
pub fn read_limited(reader: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(4096);
    reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("the content is larger than {} KiB", max_bytes >> 10),
        ));
    }
    String::from_utf8(bytes).map_err(|_| {
        io::Error::new(io::ErrorKind::InvalidData, "the content is not UTF-8 text; save it as UTF-8")
    })
}

/// Reads a text file. Returns `None` if `path` does not exist.
pub fn read_text(path: &Path, max_bytes: usize) -> io::Result<Option<String>> {
    ignore_not_found(File::open(path).and_then(|file| read_limited(file, max_bytes))).with_path(path)
}

/// Replaces the file at `path` atomically and durably, with owner-only permissions. Follows a symlink.
pub fn write_atomic(path: &Path, content: &[u8]) -> io::Result<()> {
    write_and_rename(path, content, File::sync_all).and_then(|directory| sync_directory(&directory))
}

/// Like [`write_atomic`], but does not sync. Use it for files that can be regenerated.
pub fn write_atomic_unsynced(path: &Path, content: &[u8]) -> io::Result<()> {
    write_and_rename(path, content, |_| Ok(())).map(drop)
}

/// Writes a temporary file and renames it to `path`. Returns the parent directory, with symlinks resolved.
fn write_and_rename(path: &Path, content: &[u8], sync: fn(&File) -> io::Result<()>) -> io::Result<PathBuf> {
    let write = || {
        let path = ignore_not_found(path.canonicalize())?.unwrap_or_else(|| path.to_owned());
        let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        create_directory(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(content)?;
        sync(file.as_file())?;
        file.persist(&path)?;
        Ok(directory.to_owned())
    };
    write().with_path(path)
}

/// Creates a file with owner-only permissions. Fails if `path` exists.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path).with_path(path)
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path).and_then(|directory| directory.sync_all()).with_path(path)
}

/// Creates a directory and its missing parents, with owner-only permissions.
pub fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).with_path(path)
}

/// Returns the paths of the entries in `directory`. Yields nothing if it is missing or unreadable.
pub fn list_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Calls `visit` for every entry under `directory`, in pre-order. Does not follow symlinks.
pub fn walk_directory(
    directory: &Path,
    visit: &mut impl FnMut(&Path, &fs::Metadata) -> io::Result<()>,
) -> io::Result<()> {
    for entry in fs::read_dir(directory).with_path(directory)? {
        let entry = entry?;
        let path = entry.path();
        let metadata = entry.metadata()?;
        visit(&path, &metadata).with_path(&path)?;
        if metadata.is_dir() {
            walk_directory(&path, visit)?;
        }
    }
    Ok(())
}

/// Removes a directory tree if it exists, including subdirectories that a build tool made read-only.
pub fn remove_directory(path: &Path) -> io::Result<()> {
    let make_writable = |directory: &Path| fs::set_permissions(directory, fs::Permissions::from_mode(0o700));
    let make_tree_writable = |path| {
        make_writable(path).and_then(|()| {
            walk_directory(path, &mut |path, metadata| {
                if metadata.is_dir() { make_writable(path) } else { Ok(()) }
            })
        })
    };
    match ignore_not_found(fs::remove_dir_all(path)) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            make_tree_writable(path).and_then(|()| fs::remove_dir_all(path))
        }
        result => result.map(drop),
    }
    .with_path(path)
}

/// An exclusive file lock. The kernel releases it when the process exits for any reason.
#[derive(Debug)]
pub struct FileLock {
    _file: File,
}

impl FileLock {
    /// Acquires the lock, or returns `None` if another process holds it.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = Self::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_path(path),
        }
    }

    /// Blocks until the lock is acquired.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let file = Self::open(path)?;
        file.lock().with_path(path)?;
        Ok(Self { _file: file })
    }

    fn open(path: &Path) -> io::Result<File> {
        File::options().create(true).append(true).open(path).with_path(path)
    }
}
