//! Saves Git LFS objects. Commits contain only pointers, so the objects would be deleted with the worktree.

use std::io::{self, Read, Write};
use std::path::Path;

use cap_std::fs::Dir;
use qd_system::files::{self, PathContext};
use qd_system::lfs::{is_object_id, object_path};
use sha2::{Digest, Sha256};

use super::Worktree;

/// Adds the worktree's new objects to the captain's store.
pub(crate) fn save_new_objects(worktree: &Worktree, store: &Path) -> io::Result<()> {
    let Some(objects) = files::ignore_not_found(worktree.open_directory()?.open_dir(".git/lfs/objects"))?
    else {
        return Ok(());
    };
    for outer in list_subdirectories(&objects)? {
        for inner in list_subdirectories(&outer)? {
            for entry in inner.entries()? {
                let entry = entry?;
                let name = entry.file_name().into_string().unwrap_or_default();
                if is_object_id(&name) && entry.file_type()?.is_file() && !object_path(store, &name).exists()
                {
                    store_object(entry.open()?, store, &name)?;
                }
            }
        }
    }
    Ok(())
}

fn list_subdirectories(parent: &Dir) -> io::Result<Vec<Dir>> {
    Ok(parent.entries()?.filter_map(|entry| entry.ok()?.open_dir().ok()).collect())
}

/// Writes `object` to `store` if its hash equals `name`, so a worker cannot substitute another object.
pub(crate) fn store_object(mut object: impl Read, store: &Path, name: &str) -> io::Result<()> {
    let path = object_path(store, name);
    let directory = path.parent().unwrap_or(store);
    files::create_directory(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory).with_path(directory)?;
    let mut hash = Sha256::new();
    let mut chunk = vec![0; 64 << 10];
    while let length @ 1.. = object.read(&mut chunk)? {
        hash.update(&chunk[..length]);
        file.write_all(&chunk[..length])?;
    }
    if hex::encode(hash.finalize()) == name {
        file.as_file().sync_all()?;
        file.persist(&path)?;
        files::sync_directory(directory)?;
    }
    Ok(())
}
