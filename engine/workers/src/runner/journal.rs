//! A run's journal: the runner's durable record of the run.
//!
//! The file is created before the run starts any process. A journal that has no outcome and no active runner
//! therefore means that the run was lost.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;

use qd_system::files::{self, PathContext};
use qd_system::process::tree::ProcessId;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::protocol::{JournalEntry, to_json_line};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JournalLine {
    /// A process that the run started, recorded so that a later runner can kill it.
    Child(ProcessId),
    Entry(JournalEntry),
}

pub fn append_line(path: &Path, line: &JournalLine) -> io::Result<()> {
    let append = || {
        let mut file = File::options().append(true).open(path)?;
        // The leading newline terminates any partial line left by a crash or a full disk.
        file.write_all(&[b"\n", &to_json_line(line)?[..]].concat())?;
        match line {
            // No sync is needed: a failure that loses this line also kills the process.
            JournalLine::Child(_) => Ok(()),
            JournalLine::Entry(_) => file.sync_data(),
        }
    };
    append().with_path(path)
}

/// Reads the complete lines from byte `cursor` on, and advances `cursor`. Returns `None` if there is no journal.
pub fn read_lines(path: &Path, cursor: &mut u64) -> io::Result<Option<Vec<JournalLine>>> {
    let Some(mut file) = files::ignore_not_found(File::open(path)).with_path(path)? else { return Ok(None) };
    file.seek(SeekFrom::Start(*cursor))?;
    let mut reader = BufReader::new(file);
    let mut text = Vec::new();
    let mut lines = Vec::new();
    while reader.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
        // Text that is not JSON is a torn write. JSON of an unknown shape may be the run's outcome.
        if serde_json::from_slice::<IgnoredAny>(&text).is_ok() {
            let line = serde_json::from_slice(&text).map_err(|error| {
                let message = format!("the line at byte {cursor} has an unknown format ({error}); a newer qd may have written it");
                io::Error::new(io::ErrorKind::InvalidData, message)
            });
            lines.push(line.with_path(path)?);
        }
        *cursor += text.len() as u64;
        text.clear();
    }
    Ok(Some(lines))
}
