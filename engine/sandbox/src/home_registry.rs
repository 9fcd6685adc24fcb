//! A registry of all the user's homes. A worker that read another home's token could act as its captain.

use std::io;
use std::path::{Path, PathBuf};

use qd_system::files;
use qd_system::process::ProcessContext;
use sha2::{Digest, Sha256};

use crate::defaults::PathPattern;

/// Each file in this directory holds the path of a home's state, or of this machine's host directory.
const REGISTRY_DIRECTORY: &str = "~/.local/share/quarterdeck-homes";

struct RegistryEntry {
    file: PathBuf,
    private_directory: PathBuf,
}

/// Registers a directory, so that all later sandboxes of this user hide it.
pub fn register_private_directory(directory_to_hide: &Path) -> io::Result<()> {
    let context = ProcessContext::inheriting_environment("/");
    let path = directory_to_hide.as_os_str().as_encoded_bytes();
    let Some(directory) = PathPattern::new(REGISTRY_DIRECTORY).expand_first(&context) else {
        return Ok(());
    };
    let entry = directory.join(hex::encode(&Sha256::digest(path)[..8]));
    if entry.exists() {
        return Ok(());
    }
    for RegistryEntry { file, private_directory } in read_registry(&context) {
        if !private_directory.exists() {
            drop(std::fs::remove_file(file));
        }
    }
    files::write_atomic(&entry, path)
}

pub(crate) fn list_private_directories(context: &ProcessContext) -> impl Iterator<Item = PathBuf> + use<> {
    read_registry(context).map(|entry| entry.private_directory)
}

/// Reads the registry. Files that are still empty are skipped.
fn read_registry(context: &ProcessContext) -> impl Iterator<Item = RegistryEntry> + use<> {
    let directories = PathPattern::new(REGISTRY_DIRECTORY).expand(context).into_iter();
    directories.flat_map(|directory| files::list_entries(&directory)).filter_map(|file| {
        let text = std::fs::read_to_string(&file).ok().filter(|text| !text.is_empty())?;
        Some(RegistryEntry { file, private_directory: text.into() })
    })
}
