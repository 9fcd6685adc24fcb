//! Reads the whole log and verifies each event's checksum. Hashing and parsing run on a separate thread.

use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};

use qd_core::event::EventEnvelope;

use crate::event_row::{COLUMNS, Checksum, Row};
use crate::{Reader, Result, event_row};

/// A batch ends when it reaches either limit.
const MAX_BATCH_ROWS: usize = 512;
const MAX_BATCH_BYTES: usize = 1 << 20;
/// The maximum number of batches being processed at once.
const MAX_BATCHES_IN_FLIGHT: usize = 3;

/// Rows that have been copied out of the database, with all their text in one buffer.
#[derive(Default)]
struct RowBatch {
    text: String,
    rows: Vec<CopiedRow>,
}

/// A row whose text columns are ranges in `RowBatch::text`.
struct CopiedRow {
    seq: u64,
    at: i64,
    version: u32,
    task: Option<Range<usize>>,
    actor: Range<usize>,
    kind: Range<usize>,
    body: Range<usize>,
    checksum: Checksum,
}

/// The result of verifying and decoding a `RowBatch`.
#[derive(Default)]
pub(crate) struct VerifiedBatch {
    pub envelopes: Vec<EventEnvelope>,
    pub errors: Vec<String>,
    /// The number of rows in the batch. `last_seq` is the sequence number of the last.
    pub row_count: u64,
    pub last_seq: u64,
}

impl Reader {
    pub(crate) fn verify_chain(&self, mut visit: impl FnMut(&VerifiedBatch) -> Result<()>) -> Result<()> {
        let mut statement = self.connection.prepare(&format!("SELECT {COLUMNS} FROM events ORDER BY seq"))?;
        let mut rows = statement.query([])?;
        std::thread::scope(|scope| {
            let (batch_sender, batch_receiver) = channel();
            let (result_sender, result_receiver) = channel();
            scope.spawn(move || verify_batches(&batch_receiver, &result_sender));
            // Each result is sent back to be cleared, since memory is freed fastest by the thread that
            // allocated it.
            let mut verified = VerifiedBatch::default();
            for batch_index in 0.. {
                let mut batch = RowBatch::default();
                while batch.rows.len() < MAX_BATCH_ROWS
                    && batch.text.len() < MAX_BATCH_BYTES
                    && let Some(stored) = rows.next()?
                {
                    // A row with an invalid column value is treated as empty, and reported like any other
                    // corruption.
                    let row = Row::from_sql_row(stored)
                        .or_else(|_| stored.get(0).map(|seq| Row { seq, ..Row::default() }))?;
                    batch.push(&row, stored.get(event_row::CHECKSUM_COLUMN).unwrap_or_default());
                }
                batch_sender
                    .send((batch, std::mem::take(&mut verified)))
                    .expect("the other thread outlives the channel");
                if batch_index + 1 >= MAX_BATCHES_IN_FLIGHT {
                    verified = result_receiver.recv().expect("every batch has a result");
                    if verified.row_count == 0 {
                        break;
                    }
                    visit(&verified)?;
                }
            }
            Ok(())
        })
    }
}

impl RowBatch {
    fn push(&mut self, row: &Row<'_>, checksum: Checksum) {
        let mut append_text = |text: &str| {
            self.text += text;
            self.text.len() - text.len()..self.text.len()
        };
        self.rows.push(CopiedRow {
            seq: row.seq,
            at: row.at,
            version: row.version,
            task: row.task.map(&mut append_text),
            actor: append_text(row.actor),
            kind: append_text(row.kind),
            body: append_text(row.body),
            checksum,
        });
    }

    fn rows(&self) -> impl Iterator<Item = (Row<'_>, Checksum)> {
        self.rows.iter().map(|copied| {
            let get_text = |range: &Range<usize>| &self.text[range.clone()];
            let row = Row {
                seq: copied.seq,
                at: copied.at,
                task: copied.task.as_ref().map(get_text),
                actor: get_text(&copied.actor),
                kind: get_text(&copied.kind),
                version: copied.version,
                body: get_text(&copied.body),
            };
            (row, copied.checksum)
        })
    }
}

fn verify_batches(
    batch_receiver: &Receiver<(RowBatch, VerifiedBatch)>,
    result_sender: &Sender<VerifiedBatch>,
) {
    let mut last_seq = 0;
    let mut previous_checksum = event_row::GENESIS_CHECKSUM;
    for (batch, VerifiedBatch { mut envelopes, .. }) in batch_receiver {
        let mut errors = Vec::new();
        envelopes.clear();
        for (row, checksum) in batch.rows() {
            match row.seq - last_seq {
                0 => errors.push(format!("event {} should not exist", row.seq)),
                1 if row.checksum(&previous_checksum) == checksum => {}
                1 => errors.push(format!("event {} has been altered", row.seq)),
                2 => errors.push(format!("event {} is missing", last_seq + 1)),
                _ => errors.push(format!("events {} to {} are missing", last_seq + 1, row.seq - 1)),
            }
            last_seq = row.seq;
            previous_checksum = checksum;
            match row.to_envelope() {
                Ok(envelope) => envelopes.push(envelope),
                Err(error) => errors.push(error.to_string()),
            }
        }
        // The receiver may have exited after an error.
        drop(result_sender.send(VerifiedBatch {
            envelopes,
            errors,
            row_count: batch.rows.len() as u64,
            last_seq,
        }));
    }
}
