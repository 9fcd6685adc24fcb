//! The messages and output of a task's runs, in one format for every harness and command.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use qd_core::names::{RunId, Seq};
pub use qd_core::transcript::{EntryKind, TranscriptEntry, TranscriptPage};
use qd_system::clock;
use qd_system::files::{self, PathContext};
use tokio::sync::watch;

use crate::RunDirectory;
use crate::protocol::to_json_line;

/// The maximum size that one run may append.
const MAX_RUN_BYTES: usize = 64 << 20;
/// The size of the range that one read covers.
const MAX_PAGE_BYTES: u64 = 1 << 20;

/// Reads the complete entries that start at or after byte `offset`. A negative one counts from the end.
pub fn read_page(path: &Path, offset: i64) -> io::Result<TranscriptPage> {
    read_span(path, offset, MAX_PAGE_BYTES)
}

/// Like [`read_page`], for the entries that start within `max_bytes` of `offset`.
pub fn read_span(path: &Path, offset: i64, max_bytes: u64) -> io::Result<TranscriptPage> {
    let Some(mut file) = files::ignore_not_found(File::open(path)).with_path(path)? else {
        return Ok(TranscriptPage::default());
    };
    let start = u64::try_from(offset).unwrap_or(file.metadata()?.len().saturating_add_signed(offset));
    file.seek(SeekFrom::Start(start))?;
    let mut lines = BufReader::new(file);
    let mut line = Vec::new();
    let mut page = TranscriptPage { entries: Vec::new(), next_offset: start };
    while page.next_offset - start < max_bytes
        && lines.read_until(b'\n', &mut line)? > 0
        && line.ends_with(b"\n")
    {
        // Skip partial lines, which result from a crash or from an offset in the middle of a line.
        page.entries.extend(serde_json::from_slice(&line).ok());
        page.next_offset += line.len() as u64;
        line.clear();
    }
    Ok(page)
}

/// The local transcript, to which the transcript of a host assignment is appended.
pub struct LocalCopy {
    pub(crate) file: File,
    /// How much of the host's transcript `file` already contains.
    pub(crate) copied_bytes: u64,
}

/// Opens the local copy of the transcript of assignment `assignment_seq`.
pub fn open_local_copy(run_directory: &RunDirectory, assignment_seq: Seq) -> io::Result<LocalCopy> {
    let path = run_directory.transcript_path();
    let offset_path = run_directory.transcript_offset_path(assignment_seq);
    if let Some(base) = files::read_text(&offset_path, 64)?.and_then(|base| base.parse().ok()) {
        let file = File::options().create(true).append(true).open(&path).with_path(&path)?;
        let copied_bytes = file.metadata()?.len().saturating_sub(base);
        return Ok(LocalCopy { file, copied_bytes });
    }
    let file = open_at_new_line(&path)?;
    files::write_atomic(&offset_path, file.metadata()?.len().to_string().as_bytes())?;
    Ok(LocalCopy { file, copied_bytes: 0 })
}

/// Opens `path` for appending and terminates a partial last line, which would corrupt the next entry.
/// A crash, a full disk or a lost host can leave one.
fn open_at_new_line(path: &Path) -> io::Result<File> {
    let mut file = File::options().create(true).read(true).append(true).open(path).with_path(path)?;
    let mut last_byte = *b"\n";
    file.read_at(&mut last_byte, file.metadata()?.len().saturating_sub(1))?;
    if last_byte != *b"\n" {
        file.write_all(b"\n").with_path(path)?;
    }
    Ok(file)
}

/// Appends the entries of one run.
pub(crate) struct Writer {
    file: File,
    run: RunId,
    written_bytes: AtomicUsize,
    change_sender: watch::Sender<()>,
}

impl Writer {
    pub fn open(path: &Path, run: RunId, change_sender: watch::Sender<()>) -> io::Result<Self> {
        let file = open_at_new_line(path)?;
        Ok(Self { file, run, written_bytes: AtomicUsize::new(0), change_sender })
    }

    pub fn write(&self, kind: EntryKind, text: &str) {
        if text.is_empty() || self.written_bytes.load(Ordering::Relaxed) > MAX_RUN_BYTES {
            return;
        }
        let length = self.append(kind, text);
        if self.written_bytes.fetch_add(length, Ordering::Relaxed) + length > MAX_RUN_BYTES {
            self.append(EntryKind::Note, "The rest of this run's output is omitted: it exceeds 64 MiB.");
        }
    }

    fn append(&self, kind: EntryKind, text: &str) -> usize {
        let entry = TranscriptEntry { at: clock::now(), run: self.run, kind, text: text.to_owned() };
        let line = to_json_line(&entry).unwrap_or_default();
        // Ignore write errors: a gap in the transcript is better than stopping a worker on a full disk.
        let _ = (&self.file).write_all(&line);
        self.change_sender.send_replace(());
        line.len()
    }
}
