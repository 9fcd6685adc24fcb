//! Locates the executable of this process, which an upgrade can replace or remove while it runs.

use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::files::{self, PathContext};

static PRESERVED_EXECUTABLE: Mutex<Option<PreservedExecutable>> = Mutex::new(None);

struct PreservedExecutable {
    file: File,
    /// Where `file` is copied if its own path is removed.
    fallback_path: PathBuf,
}

/// Keeps [`current_executable`] valid if an upgrade removes this program's directory. A copy is then made at `fallback_path`.
pub fn preserve_executable(fallback_path: PathBuf) -> io::Result<()> {
    let file = File::open(current_executable()?)?;
    // A copy that an earlier process made may be of another version.
    if current_executable()? != fallback_path {
        files::ignore_not_found(std::fs::remove_file(&fallback_path))?;
    }
    *PRESERVED_EXECUTABLE.lock() = Some(PreservedExecutable { file, fallback_path });
    Ok(())
}

/// Returns the path of this executable. The path stays valid after an upgrade replaces the file.
pub fn current_executable() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let path = path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or_else(|| path.clone(), PathBuf::from);
    if path.exists() {
        return Ok(path);
    }
    let mut preserved = PRESERVED_EXECUTABLE.lock();
    let Some(PreservedExecutable { file, fallback_path }) = preserved.as_mut() else { return Ok(path) };
    if !fallback_path.exists() {
        copy_executable(file, fallback_path).with_path(fallback_path)?;
    }
    Ok(fallback_path.clone())
}

fn copy_executable(executable: &mut File, path: &Path) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    executable.rewind()?;
    io::copy(executable, copy.as_file_mut())?;
    copy.as_file().set_permissions(Permissions::from_mode(0o700))?;
    // The file is closed first, since one that is open for writing cannot be executed.
    Ok(copy.into_temp_path().persist(path)?)
}
