//! Disk space that is set aside, so that a task can be stopped and cleaned up when the disk is full.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Home;

const RESERVE_BYTES: u64 = 2 << 20;
/// How much is released at a time. A process that is still filling the disk may take it.
const SLICE_BYTES: u64 = 128 << 10;

#[derive(Clone)]
pub(crate) struct DiskReserve {
    path: PathBuf,
}

impl DiskReserve {
    pub fn new(home: &Home) -> Self {
        Self { path: home.state_dir().join("disk-reserve") }
    }

    /// Grows the reserve to `RESERVE_BYTES`, if at least as much space stays free.
    pub fn refill(&self) {
        let result = self.open().and_then(|file| {
            let length = file.metadata()?.len();
            if length == RESERVE_BYTES {
                return Ok(());
            }
            let written = write_filler(&file, (2 * RESERVE_BYTES).saturating_sub(length));
            file.set_len(if written.is_ok() { RESERVE_BYTES } else { length })?;
            written
        });
        if let Err(error) = result {
            tracing::warn!(path = %self.path.display(), %error, "the disk reserve was not refilled");
        }
    }

    /// Frees `SLICE_BYTES`. Returns `false` if nothing was left to free.
    pub fn release_slice(&self) -> bool {
        let released = self.open().and_then(|file| {
            let length = file.metadata()?.len();
            file.set_len(length.saturating_sub(SLICE_BYTES))?;
            Ok(length > 0)
        });
        released.unwrap_or(false)
    }

    /// Returns whether the disk has less than `SLICE_BYTES` free.
    pub fn is_disk_full(&self) -> bool {
        let directory = self.path.parent().unwrap_or(Path::new("."));
        let written = tempfile::tempfile_in(directory).and_then(|file| write_filler(&file, SLICE_BYTES));
        written.is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        })
    }

    fn open(&self) -> io::Result<File> {
        File::options().create(true).append(true).open(&self.path)
    }
}

/// Writes pseudorandom bytes, because zeros take no space on a file system that compresses.
fn write_filler(mut file: &File, byte_count: u64) -> io::Result<()> {
    io::copy(&mut blake3::Hasher::new().finalize_xof().take(byte_count), &mut file).map(drop)
}
