//! Writes to directories that a worker can modify, without following symlinks out of them.

use std::io;
use std::path::Path;

use cap_std::fs::Dir;
use qd_system::files::{self, PathContext};

/// Opens `directory`. The worker cannot replace it, because its parent is not writable.
pub fn open_directory(directory: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(directory, cap_std::ambient_authority()).with_path(directory)
}

/// Makes `name` a symlink to `target`, replacing any existing entry.
pub fn replace_with_symlink(directory: &Dir, name: &Path, target: &Path) -> io::Result<()> {
    if directory.read_link_contents(name).is_ok_and(|current_target| current_target == target) {
        return Ok(());
    }
    match prepare_path(directory, name).and_then(|()| directory.symlink_contents(target, name)) {
        // Another task of the project created the symlink first.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result.with_path(name),
    }
}

pub fn replace_with_file(directory: &Dir, name: &Path, content: &[u8]) -> io::Result<()> {
    prepare_path(directory, name).and_then(|()| directory.write(name, content)).with_path(name)
}

fn prepare_path(directory: &Dir, name: &Path) -> io::Result<()> {
    directory.create_dir_all(name.parent().unwrap_or(name))?;
    match files::ignore_not_found(directory.symlink_metadata(name))? {
        Some(metadata) if metadata.is_dir() => directory.remove_dir_all(name),
        Some(_) => files::ignore_not_found(directory.remove_file(name)).map(drop),
        None => Ok(()),
    }
}
