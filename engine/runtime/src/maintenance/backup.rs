//! Writes a home into a tar archive.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use qd_core::names::Seq;
use qd_state::TaskFilter;
use qd_system::files::{self, FileLock, PathContext};
use qd_workers::RunDirectory;
use tar::{EntryType, Header};

use super::{BACKUP_PATHS, PAX_MTIME_KEY};
use crate::store::history;
use crate::{Error, Home, Result};

const LOG_PATH: &str = "state/log.db";
/// The directories that only the captain writes, and that dotfile managers fill with symbolic links.
const SETTINGS_DIRECTORIES: [&str; 3] = ["config", "workflows", "watches"];

/// Writes a tar archive to `archive_path`, and returns its last event. `on_progress` receives each file's
/// size.
pub fn create_backup(home: &Home, archive_path: &Path, on_progress: impl FnMut(u64)) -> Result<Seq> {
    let log = history::open_log(home)?.ok_or_else(|| Error::invalid("this home has no log yet"))?;
    let directory = archive_path.parent().unwrap_or(archive_path);
    if archive_path.exists()
        || BACKUP_PATHS.iter().any(|included| archive_path.starts_with(home.path().join(included)))
    {
        return Err(Error::invalid(format!(
            "{} exists, or would be part of the backup",
            archive_path.display()
        ))
        .hint("name another file"));
    }
    let _lock = FileLock::acquire(&home.mirrors_lock_path())?;
    // Copy the log first, so that every commit and transcript that it refers to exists when that is archived.
    let temp_directory = tempfile::tempdir_in(home.state_dir()).with_path(&home.state_dir())?;
    let copy = temp_directory.path().join("log.db");
    log.copy_to(&copy)?;
    let head = qd_state::Reader::open(&copy)?.map(|copy| copy.get_head()).transpose()?.unwrap_or_default();
    let file = tempfile::NamedTempFile::new_in(directory).with_path(directory)?;
    let mut archive = tar::Builder::new(BufWriter::new(file.as_file()));
    archive.append_path_with_name(&copy, LOG_PATH).with_path(archive_path)?;
    let mut packer = Packer { home, archive: &mut archive, on_progress, ancestors: Vec::new() };
    for name in BACKUP_PATHS {
        packer.append_to_archive(name.as_ref())?;
    }
    // The files of a task without a project are in no mirror.
    let mut projectless_worktrees = Vec::new();
    log.for_each_task(TaskFilter::Live, |task| {
        if task.spec.destination.is_none() {
            projectless_worktrees.push(home.worktree_path(&task.id));
        }
        Ok(())
    })?;
    for name in projectless_worktrees.iter().filter_map(|directory| directory.strip_prefix(home.path()).ok())
    {
        packer.append_to_archive(name)?;
    }
    archive.into_inner().and_then(|writer| writer.into_inner()?.sync_all()).with_path(archive_path)?;
    file.persist_noclobber(archive_path).map_err(io::Error::from).with_path(archive_path)?;
    files::sync_directory(directory)?;
    Ok(head)
}

/// Adds files to an archive. The home is in use, so files may grow, shrink or vanish meanwhile.
struct Packer<'a, W: Write, P> {
    home: &'a Home,
    archive: &'a mut tar::Builder<W>,
    on_progress: P,
    /// The canonical paths of the directories that are being packed, outermost first.
    ancestors: Vec<PathBuf>,
}

impl<W: Write, P: FnMut(u64)> Packer<'_, W, P> {
    /// Adds the entry at `name`, a path relative to the home, and everything below it.
    fn append_to_archive(&mut self, name: &Path) -> io::Result<()> {
        if self.is_excluded(name) {
            return Ok(());
        }
        let path = self.home.path().join(name);
        let Some(mut metadata) = files::ignore_not_found(path.symlink_metadata()).with_path(&path)? else {
            return Ok(());
        };
        if metadata.is_symlink() && self.should_dereference(name) {
            metadata = path.metadata().with_path(&path)?;
        }
        if metadata.is_dir() {
            self.pack_directory(name, &metadata)
        } else if metadata.is_file() {
            self.pack_file(name, &metadata)
        } else if metadata.is_symlink() {
            self.pack_symlink(name, &metadata).with_path(&path)
        } else {
            // Sockets, named pipes and devices hold no data.
            Ok(())
        }
    }

    fn is_excluded(&self, name: &Path) -> bool {
        let is_git_lock = name.starts_with("repos") && name.extension() == Some("lock".as_ref());
        let is_mate_cache =
            self.home.path().join(name) == self.home.mate_run_directory().path().join("caches");
        is_git_lock || is_mate_cache || (is_in_run_directory(name) && RunDirectory::is_transient(name))
    }

    /// Returns whether the symbolic link at `name` is stored as a copy of its target. That holds only for
    /// links that the captain has made to keep a part of the home elsewhere.
    fn should_dereference(&self, name: &Path) -> bool {
        let path = self.home.path().join(name);
        let (Ok(target), Ok(resolved)) = (path.read_link(), path.canonicalize()) else { return false };
        if is_root(name) {
            return true;
        }
        let is_setting = SETTINGS_DIRECTORIES.iter().any(|directory| name.starts_with(directory))
            || path == self.home.captain_instructions_path()
            || path == self.home.learnings_path();
        let is_target_archived = target
            .components()
            .all(|component| matches!(component, Component::Normal(_) | Component::CurDir));
        let is_cycle = self.ancestors.iter().any(|ancestor| ancestor.starts_with(&resolved));
        is_setting && !is_target_archived && !is_cycle
    }

    fn pack_directory(&mut self, name: &Path, metadata: &Metadata) -> io::Result<()> {
        let path = self.home.path().join(name);
        let Some(canonical_path) = files::ignore_not_found(path.canonicalize()).with_path(&path)? else {
            return Ok(());
        };
        let Some(listing) = files::ignore_not_found(path.read_dir()).with_path(&path)? else { return Ok(()) };
        let mut entries: Vec<_> =
            listing.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>().with_path(&path)?;
        let mut header = self.begin_entry(metadata)?;
        self.archive.append_data(&mut header, name, io::empty()).with_path(&path)?;
        // Archive refs before the objects that they point to.
        entries.sort_by_key(|entry| entry == "objects");
        self.ancestors.push(canonical_path);
        for entry in entries {
            self.append_to_archive(&name.join(entry))?;
        }
        self.ancestors.pop();
        Ok(())
    }

    fn pack_file(&mut self, name: &Path, metadata: &Metadata) -> io::Result<()> {
        let path = self.home.path().join(name);
        let Some(file) = files::ignore_not_found(File::open(&path)).with_path(&path)? else { return Ok(()) };
        let opened = file.metadata().with_path(&path)?;
        if opened.ino() != metadata.ino() {
            // The file was replaced after `metadata` was read, possibly by a symbolic link.
            return self.append_to_archive(name);
        }
        // An empty journal marks the run as started and lost. A full one would name this home's
        // processes.
        let size = if is_in_run_directory(name) && RunDirectory::is_journal(name) { 0 } else { opened.len() };
        let mut header = self.begin_entry(&opened)?;
        header.set_size(size);
        (self.on_progress)(size);
        self.archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(size)).with_path(&path)
    }

    /// Stores the target byte for byte. `Builder::append_link` would normalize it.
    fn pack_symlink(&mut self, name: &Path, metadata: &Metadata) -> io::Result<()> {
        let Some(target) = files::ignore_not_found(self.home.path().join(name).read_link())? else {
            return Ok(());
        };
        let target = target.as_os_str().as_encoded_bytes();
        let mut header = self.begin_entry(metadata)?;
        let field_length = header.as_old().linkname.len();
        if target.len() > field_length {
            let mut extension = Header::new_gnu();
            extension.set_entry_type(EntryType::GNULongLink);
            extension.set_size(target.len() as u64 + 1);
            self.archive.append_data(&mut extension, "@LongLink", target.chain(&[0][..]))?;
        }
        header.set_link_name_literal(&target[..target.len().min(field_length)])?;
        self.archive.append_data(&mut header, name, io::empty())
    }

    /// Writes the next entry's exact modification time, and returns its header with a size of zero.
    fn begin_entry(&mut self, metadata: &Metadata) -> io::Result<Header> {
        let mut header = Header::new_gnu();
        header.set_metadata(metadata);
        header.set_size(0);
        header.set_mtime(metadata.mtime().try_into().unwrap_or(0));
        let mtime = format!("{}.{:09}", header.mtime()?, metadata.mtime_nsec());
        self.archive.append_pax_extensions([(PAX_MTIME_KEY, mtime.as_bytes())])?;
        Ok(header)
    }
}

fn is_root(name: &Path) -> bool {
    BACKUP_PATHS.iter().any(|root| name == Path::new(root))
}

fn is_in_run_directory(name: &Path) -> bool {
    name.starts_with("state/tasks") || name.starts_with("state/watches")
}
