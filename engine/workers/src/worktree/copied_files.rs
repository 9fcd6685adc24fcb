//! Records what identifies the files from a project's `copy`, before a worker can edit or move them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use qd_system::files::{self, PathContext};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Worktree;
use super::secret_values::find_secret_values;

/// A smaller file, such as `{}`, can equal another by chance.
const MIN_DISTINCTIVE_BYTES: u64 = 16;
/// A larger file is data, and is only compared as a whole.
const MAX_CONFIGURATION_BYTES: u64 = 256 << 10;
/// Directories of third-party code, which is public.
const DEPENDENCY_DIRECTORIES: [&str; 4] = [".git", "node_modules", "site-packages", "vendor"];

#[derive(Serialize, Deserialize)]
pub(super) struct CopiedFile {
    /// Relative to the worktree. Invalid UTF-8 is replaced.
    pub path: String,
    pub size: u64,
    /// `None` if the content is too short to identify the file.
    pub sha256: Option<String>,
    pub secret_values: Vec<String>,
}

/// Saves the description of `paths` where backups omit it and cleanup deletes it.
pub(super) fn record_copied_files(worktree: &Worktree, paths: &[PathBuf]) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    files::write_atomic(&get_record_path(worktree), &serde_json::to_vec(&describe_paths(worktree, paths)?)?)
}

/// Returns the files under `paths` as they were copied, or as they are now if there is no record.
pub(super) fn load_copied_files(worktree: &Worktree, paths: &[PathBuf]) -> io::Result<Vec<CopiedFile>> {
    let record_path = get_record_path(worktree);
    let Some(record) = files::ignore_not_found(std::fs::read(&record_path)).with_path(&record_path)? else {
        return describe_paths(worktree, paths);
    };
    let mut copied: Vec<CopiedFile> = serde_json::from_slice(&record)?;
    copied.retain(|file| paths.iter().any(|path| Path::new(&file.path).starts_with(path)));
    Ok(copied)
}

pub(super) fn compute_sha256(mut reader: impl Read) -> io::Result<String> {
    let mut hash = Sha256::new();
    let mut chunk = vec![0; 64 << 10];
    while let length @ 1.. = reader.read(&mut chunk)? {
        hash.update(&chunk[..length]);
    }
    Ok(hex::encode(hash.finalize()))
}

fn get_record_path(worktree: &Worktree) -> PathBuf {
    worktree.run_directory.sandbox_directory().join("copied-files.json")
}

fn describe_paths(worktree: &Worktree, paths: &[PathBuf]) -> io::Result<Vec<CopiedFile>> {
    let root = worktree.open_directory()?;
    let mut copied = Vec::new();
    let mut pending = paths.to_vec();
    while let Some(path) = pending.pop() {
        let Some(metadata) = files::ignore_not_found(root.symlink_metadata(&path)).with_path(&path)? else {
            continue;
        };
        let is_dependency = DEPENDENCY_DIRECTORIES.iter().any(|name| path.ends_with(name));
        if metadata.is_file() {
            copied.push(describe_file(&root, &path, metadata.len()).with_path(&path)?);
        } else if metadata.is_dir() && !is_dependency {
            for entry in root.read_dir(&path).with_path(&path)? {
                pending.push(path.join(entry?.file_name()));
            }
        }
    }
    Ok(copied)
}

fn describe_file(root: &Dir, path: &Path, size: u64) -> io::Result<CopiedFile> {
    let mut file =
        CopiedFile { path: path.display().to_string(), size, sha256: None, secret_values: Vec::new() };
    if size >= MIN_DISTINCTIVE_BYTES {
        let content: File = root.open(path)?.into_std();
        file.sha256 = Some(compute_sha256(content)?);
    }
    if size <= MAX_CONFIGURATION_BYTES {
        let content = root.read(path)?;
        if !content.contains(&0) {
            let text = String::from_utf8_lossy(&content);
            file.secret_values = find_secret_values(&text).into_iter().map(str::to_owned).collect();
        }
    }
    Ok(file)
}
