//! The log's single writer.

use std::ops::Deref;
use std::path::Path;

use qd_core::event::EventEnvelope;
use qd_core::names::Seq;
use rusqlite::{Connection, params};

use crate::event_row::{Checksum, Row};
use crate::reader::BUSY_TIMEOUT;
use crate::{Reader, Result, event_row, schema};

const PAGE_SIZE_BYTES: u32 = 2 << 10;
/// Startup reads the whole write-ahead log, so it is checkpointed at about this size.
const CHECKPOINT_BYTES: u32 = 4 << 20;

/// The log, open for writing. The caller must ensure that there is only one writer.
pub struct Log {
    reader: Reader,
    tip: Tip,
}

#[derive(Clone, Copy)]
struct Tip {
    seq: Seq,
    checksum: Checksum,
}

impl Log {
    /// Opens the log at `path`, creating or migrating it if necessary.
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let format = schema::get_format(&connection)?;
        // A commit changes a few hundred bytes in about six pages, and writes each page in full. The page
        // size applies only to a new database.
        connection.pragma_update(None, "page_size", PAGE_SIZE_BYTES)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_BYTES / PAGE_SIZE_BYTES)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        // On macOS, a plain fsync does not flush the drive's cache.
        connection.pragma_update(None, "fullfsync", true)?;
        let mut log = Self {
            reader: Reader::new(connection),
            tip: Tip { seq: Seq(0), checksum: event_row::GENESIS_CHECKSUM },
        };
        let mut batch = log.begin()?;
        let needs_migration = format < schema::FORMAT_VERSION;
        if needs_migration {
            schema::migrate(&batch.connection, format)?;
        }
        if needs_migration || schema::get_projection_version(&batch.connection)? != schema::PROJECTION_VERSION
        {
            batch.rebuild_projections(|_| {})?;
        }
        // If the last events were lost, appending continues after the gap, so that `verify` can report it.
        let last = "SELECT seq, checksum FROM events UNION ALL SELECT seq, checksum FROM tip ORDER BY seq DESC LIMIT 1";
        batch.tip = batch
            .connection
            .query_row(last, [], |row| Ok(Tip { seq: Seq(row.get(0)?), checksum: row.get(1)? }))?;
        batch.commit()?;
        Ok(log)
    }

    pub fn head(&self) -> Seq {
        self.tip.seq
    }

    pub fn begin(&mut self) -> Result<Batch<'_>> {
        self.reader.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        Ok(Batch { tip: self.tip, log: self })
    }
}

impl Deref for Log {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

/// A transaction of events and projections. Reads through it see the staged writes, and dropping it rolls
/// them back.
pub struct Batch<'a> {
    log: &'a mut Log,
    tip: Tip,
}

impl Batch<'_> {
    pub fn head(&self) -> Seq {
        self.tip.seq
    }

    pub fn append(&mut self, envelope: &EventEnvelope) -> Result<()> {
        assert_eq!(envelope.seq, self.tip.seq.next(), "events are appended in order");
        let connection = &self.log.reader.connection;
        let actor = envelope.actor.to_string();
        let body = serde_json::to_string(&envelope.event)?;
        let row = Row::new(envelope, &actor, &body);
        let checksum = row.checksum(&self.tip.checksum);
        connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?.execute(params![
            row.seq,
            row.at,
            row.task,
            row.actor,
            row.kind,
            row.version,
            row.body,
            checksum
        ])?;
        self.tip = Tip { seq: envelope.seq, checksum };
        self.project_event(envelope)
    }

    /// Commits the batch, and returns once it is synced to disk.
    pub fn commit(self) -> Result<()> {
        let tip = "UPDATE tip SET seq = ?1, checksum = ?2 WHERE seq != ?1";
        self.connection.prepare_cached(tip)?.execute(params![self.tip.seq.0, self.tip.checksum])?;
        self.connection.prepare_cached("COMMIT")?.execute([])?;
        self.log.tip = self.tip;
        Ok(())
    }
}

impl Deref for Batch<'_> {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.log.reader
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            // If the rollback fails, the next `begin` fails too and reports the error.
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StateError;

    #[test]
    fn rebuilds_projections_of_another_version() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log.db");
        let log = Log::open(&path).unwrap();
        let outdated = "UPDATE projection_version SET version = 99; INSERT INTO bulletins VALUES (7)";
        log.connection.execute_batch(outdated).unwrap();
        drop(log);
        assert!(matches!(Reader::open(&path), Err(StateError::StaleProjections { actual: 99, .. })));

        let log = Log::open(&path).unwrap();

        let row_count: u32 =
            log.connection.query_row("SELECT count(*) FROM bulletins", [], |row| row.get(0)).unwrap();
        assert_eq!(row_count, 0);
        assert!(Reader::open(&path).unwrap().is_some());
    }

    #[test]
    fn every_commit_is_synced() {
        let directory = tempfile::tempdir().unwrap();
        let log = Log::open(&directory.path().join("log.db")).unwrap();
        let query = "SELECT journal_mode, synchronous FROM pragma_journal_mode, pragma_synchronous";
        let (journal_mode, synchronous) =
            log.connection.query_row(query, [], |row| <(String, u32)>::try_from(row)).unwrap();
        assert_eq!(journal_mode, "wal");
        assert_eq!(synchronous, 2, "`synchronous` must be FULL");
    }

    #[test]
    fn rejects_newer_format_without_modifying_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log.db");
        Log::open(&path).unwrap().connection.pragma_update(None, "user_version", 99).unwrap();
        let before = std::fs::read(&path).unwrap();
        assert!(matches!(Log::open(&path), Err(StateError::FormatTooNew { found: 99, .. })));
        assert!(matches!(Reader::open(&path), Err(StateError::FormatTooNew { found: 99, .. })));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }

    #[test]
    fn rejects_foreign_database() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log.db");
        Connection::open(&path).unwrap().execute_batch("CREATE TABLE recipes (name)").unwrap();
        assert!(matches!(Log::open(&path), Err(StateError::ForeignDatabase)));
    }
}
