//! Makes a new home from a backup.

use std::collections::BTreeMap;
use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use qd_core::command::{Command, InternalCommand};
use qd_state::{Log, TaskFilter, Verification};
use qd_system::clock;
use qd_system::files::{self, PathContext};
use tar::{Entry, EntryType};

use super::{BACKUP_PATHS, PAX_MTIME_KEY};
use crate::config::ConfigFile;
use crate::store::{CommandProcessor, WriteRequest};
use crate::{Error, Home, Result};

const TAR_BLOCK_BYTES: usize = 512;

/// Restores `archive_path` as the new `home`, which is created only if the log passes verification.
pub fn restore_backup(
    home: &Home,
    archive_path: &Path,
    on_progress: impl FnMut(u64),
) -> Result<Verification> {
    let mut has_files = false;
    files::ignore_not_found(files::walk_directory(home.path(), &mut |_, metadata| {
        has_files |= !metadata.is_dir();
        Ok(())
    }))?;
    if has_files {
        let error = Error::conflict(format!("{} is not empty", home.path().display()));
        return Err(error.hint("restore into a new directory with `--home`, or move this one away"));
    }
    let destination =
        files::ignore_not_found(home.path().canonicalize())?.unwrap_or_else(|| home.path().to_owned());
    let parent = destination.parent().unwrap_or(&destination);
    files::create_directory(parent)?;
    let temp_directory = tempfile::tempdir_in(parent).with_path(parent)?;
    let unpacked = Home::locate(Some(&temp_directory.path().join("home")))?;
    unpacked.create_directories()?;
    let invalid_backup_error = |reason: &dyn std::fmt::Display| {
        Error::invalid(format!("{} is not a valid backup: {reason}", archive_path.display()))
    };
    let archive = BufReader::new(File::open(archive_path).with_path(archive_path)?);
    let directories = unpack_archive(archive, unpacked.path()).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::from(error),
        _ => invalid_backup_error(&error),
    })?;
    if !unpacked.log_path().exists() {
        return Err(invalid_backup_error(&"it has no log"));
    }
    let log = Log::open(&unpacked.log_path()).map_err(|error| invalid_backup_error(&error))?;
    let verification = log.verify(on_progress)?;
    if let Some(problem) = verification.problems.first() {
        return Err(invalid_backup_error(problem));
    }
    // Do not notify again of the events in the backup.
    files::write_atomic(&unpacked.notification_cursor_path(), log.head().to_string().as_bytes())?;
    reset_host_assignments(&unpacked, log)?;
    files::walk_directory(unpacked.path(), &mut |path, metadata| {
        if metadata.is_symlink() { Ok(()) } else { File::open(path)?.sync_all() }
    })?;
    // Children come first, since a parent's mode may deny access to them.
    for (path, attributes) in directories.iter().rev() {
        attributes.apply(path).with_path(path)?;
    }
    files::remove_directory(&destination)?;
    fs::rename(unpacked.path(), &destination).with_path(&destination)?;
    files::sync_directory(parent)?;
    Ok(verification)
}

/// Resets the host assignments of a restored home. A host's journals may be newer than the backup, and would
/// be mistaken for those of this home's next runs.
fn reset_host_assignments(home: &Home, log: Log) -> Result<()> {
    files::write_atomic(
        &home.restore_suffix_path(),
        format!("-{:08x}", uuid::Uuid::new_v4().as_fields().0).as_bytes(),
    )?;
    let mut requests = Vec::new();
    log.for_each_task(TaskFilter::Live, |task| {
        if task.placement.assignment().is_some() {
            requests.push(WriteRequest::TaskCommand(
                task.id,
                Command::InternalCommand(InternalCommand::Restored).into(),
            ));
        }
        Ok(())
    })?;
    if !requests.is_empty() {
        let config = ConfigFile::new(home);
        let (updates, _) = tokio::sync::mpsc::unbounded_channel();
        CommandProcessor::open(log, Box::new(move || config.load_or_last_valid()), updates, clock::now())?
            .commit(requests, clock::now())?;
    }
    Ok(())
}

/// Extracts `archive` into `root` without following any symbolic link. Returns the attributes of the
/// directories, which the caller applies once nothing more is written into them.
fn unpack_archive(archive: impl Read, root: &Path) -> io::Result<BTreeMap<PathBuf, Attributes>> {
    let mut archive = tar::Archive::new(archive);
    let mut directories = BTreeMap::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = parse_entry_name(&entry.path()?)?;
        let Some(parent) = name.parent() else { continue };
        let path = root.join(&name);
        let attributes = Attributes::read(&mut entry).with_path(&name)?;
        create_directories(root, parent).with_path(&name)?;
        match entry.header().entry_type() {
            EntryType::Directory => {
                create_directories(root, &name).with_path(&name)?;
                directories.insert(path, attributes);
            }
            EntryType::Regular => {
                let mut file = files::create_private(&path)?;
                if io::copy(&mut entry, &mut file).with_path(&name)? != entry.size() {
                    return Err(io::Error::other("the archive ends inside this file")).with_path(&name);
                }
                attributes.apply(&path).with_path(&name)?;
            }
            EntryType::Symlink if is_symlink_allowed(&name) => {
                symlink(entry.link_name()?.unwrap_or_default(), &path).with_path(&name)?;
                fs::set_times_nofollow(&path, FileTimes::new().set_modified(attributes.modified))
                    .with_path(&name)?;
            }
            _ => return Err(io::Error::other("expected a regular file or a directory")).with_path(&name),
        }
    }
    // An archive ends with two zero blocks. The reader stops at the first, but also at an early end of file.
    let mut last_block = [0; TAR_BLOCK_BYTES];
    if archive.into_inner().read_exact(&mut last_block).is_err() || last_block != [0; TAR_BLOCK_BYTES] {
        return Err(io::Error::other("the archive is truncated: its end marker is missing"));
    }
    Ok(directories)
}

/// Returns `name` without `.` components, or an error if it could resolve to a path outside the home.
fn parse_entry_name(name: &Path) -> io::Result<PathBuf> {
    let components = name.components().filter(|component| *component != Component::CurDir);
    if components.clone().all(|component| matches!(component, Component::Normal(_))) {
        Ok(components.collect())
    } else {
        Err(io::Error::other("the path is outside the home")).with_path(name)
    }
}

/// Returns whether a backup can hold a symbolic link at `name`. `restore` itself writes to other paths.
fn is_symlink_allowed(name: &Path) -> bool {
    let parent = name.parent().unwrap_or(name);
    parent.starts_with("worktrees") || BACKUP_PATHS.iter().any(|root| parent.starts_with(root))
}

/// Creates each missing directory of `name` below `root`. Fails at a component that is a symbolic link.
fn create_directories(root: &Path, name: &Path) -> io::Result<()> {
    let mut path = root.to_owned();
    for component in name {
        path.push(component);
        match files::ignore_not_found(path.symlink_metadata())? {
            None => files::create_directory(&path)?,
            Some(metadata) if metadata.is_dir() => {}
            Some(_) => {
                let message =
                    format!("`{}` is a symbolic link or a file, not a directory", component.display());
                return Err(io::Error::other(message));
            }
        }
    }
    Ok(())
}

struct Attributes {
    mode: u32,
    modified: SystemTime,
}

impl Attributes {
    fn read(entry: &mut Entry<'_, impl Read>) -> io::Result<Self> {
        let header = entry.header();
        // A file does not get setuid or setgid back, since its owner is now the user who restores it.
        let mode = header.mode()? & if header.entry_type().is_dir() { 0o7777 } else { 0o1777 };
        let mut since_epoch = Duration::from_secs(header.mtime()?);
        for extension in entry.pax_extensions()?.into_iter().flatten() {
            let extension = extension?;
            if extension.key() == Ok(PAX_MTIME_KEY) {
                since_epoch = extension.value().ok().and_then(parse_pax_time).unwrap_or(since_epoch);
            }
        }
        let modified = SystemTime::UNIX_EPOCH.checked_add(since_epoch).unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(Self { mode, modified })
    }

    fn apply(&self, path: &Path) -> io::Result<()> {
        fs::set_times(path, FileTimes::new().set_modified(self.modified))?;
        fs::set_permissions(path, Permissions::from_mode(self.mode))
    }
}

/// Parses decimal seconds, such as `1700000000.25`.
fn parse_pax_time(text: &str) -> Option<Duration> {
    let (seconds, fraction) = text.split_once('.')?;
    Some(Duration::new(seconds.parse().ok()?, format!("{fraction:0<9.9}").parse().ok()?))
}
