//! Archives the untracked files that a worktree needs from the checkout.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use qd_system::files::PathContext;

use super::Checkout;
use crate::error::{DeliveryError, Result};

const MAX_ARCHIVE_BYTES: u64 = 1 << 30;

/// A tar archive to unpack over a new worktree.
#[derive(Debug)]
pub struct UntrackedArchive {
    pub archive: File,
    /// The entries of `copy` that do not exist in the checkout.
    pub missing: Vec<PathBuf>,
}

impl Checkout {
    /// Archives the paths in `copy`, and the repository's hooks and local ignore rules, in `temp_directory`.
    pub async fn archive_untracked_files(
        &self,
        copy: &[PathBuf],
        temp_directory: &Path,
    ) -> Result<UntrackedArchive> {
        let git = self.git.clone().with_variable("GIT_LITERAL_PATHSPECS", "1");
        let list_files = async |options: &[&str], path: &Path| {
            let options = ["ls-files", "-z"].iter().chain(options).chain(&["--"]).map(Path::new);
            git.run(&options.chain([path]).collect::<Vec<_>>()).await
        };
        let (mut files, missing): (Vec<_>, _) =
            copy.iter().cloned().partition(|path| self.root().join(path).exists());
        for path in &files {
            if !list_files(&[], path).await?.is_empty() {
                return Err(DeliveryError::CopyIsTracked(path.clone()));
            }
        }
        // Hook managers such as Husky generate ignored files in a directory of the repository.
        let hooks = self.get_setting("core.hookspath").map(Path::new);
        if let Some(hooks) =
            hooks.filter(|hooks| hooks.is_relative() && !hooks.starts_with("..") && !hooks.starts_with("~"))
        {
            files.extend(
                list_files(&["--others", "--ignored", "--exclude-standard"], hooks)
                    .await?
                    .fields()
                    .map(PathBuf::from),
            );
        }
        let checkout = self.clone();
        let file = tempfile::tempfile_in(temp_directory).with_path(temp_directory)?;
        let archive = tokio::task::spawn_blocking(move || checkout.write_archive(&files, file))
            .await
            .map_err(io::Error::other)??;
        Ok(UntrackedArchive { archive, missing })
    }

    fn write_archive(&self, files: &[PathBuf], mut archive: File) -> io::Result<File> {
        let mut builder =
            tar::Builder::new(LimitedWriter { file: &archive, remaining_bytes: MAX_ARCHIVE_BYTES });
        for name in files {
            let path = self.root().join(name);
            // Follow a symlinked file, which `.env` often is, but preserve the symlinks inside a directory.
            builder.follow_symlinks(!path.is_dir());
            if path.is_dir() {
                builder.append_dir_all(name, &path)
            } else {
                builder.append_path_with_name(&path, name)
            }
            .with_path(&path)?;
        }
        // Preserve symlinks, so that a hook that links to a tracked script runs the worktree's version.
        builder.follow_symlinks(false);
        for name in ["hooks", "info"] {
            let entries = qd_system::files::ignore_not_found(self.git_dir.join(name).read_dir())?;
            for entry in entries.into_iter().flatten() {
                let entry = entry?;
                let path = entry.path();
                let file_name = entry.file_name();
                let is_included = match name {
                    "hooks" => path.extension().is_none_or(|extension| extension != "sample"),
                    _ => file_name == "exclude" || file_name == "attributes",
                };
                if !is_included {
                    continue;
                }
                let archive_path = Path::new(".git").join(name).join(file_name);
                if path.is_dir() {
                    builder.append_dir_all(archive_path, &path).with_path(&path)?;
                } else {
                    builder.append_path_with_name(&path, archive_path).with_path(&path)?;
                }
            }
        }
        builder.into_inner()?;
        archive.rewind()?;
        Ok(archive)
    }
}

struct LimitedWriter<'a> {
    file: &'a File,
    remaining_bytes: u64,
}

impl Write for LimitedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let remaining_bytes = self.remaining_bytes.checked_sub(bytes.len() as u64);
        self.remaining_bytes = remaining_bytes.ok_or_else(|| {
            io::Error::other("the files in `copy` total more than 1 GiB; create large files in `setup`")
        })?;
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
