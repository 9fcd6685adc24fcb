//! The event log and its projections, in one SQLite file.
//!
//! [`Log`] is the only writer. Any number of [`Reader`]s can be open, with or without a writer.

mod checksum_chain;
mod event_row;
mod log;
mod projections;
mod reader;
mod schema;
mod search;
mod verify;

use qd_core::names::Seq;
pub use qd_core::task_filter::TaskFilter;
use rusqlite::ErrorCode;

pub use self::log::{Batch, Log};
pub use self::reader::{EventFilter, Page, Reader};
pub use self::search::SearchQuery;
pub use self::verify::Verification;

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("the log cannot be used: {0}")]
    Database(rusqlite::Error),
    #[error("the log file is corrupt ({0}); `qd restore` restores a home from a backup")]
    CorruptFile(rusqlite::Error),
    #[error("the log has format {found}, but this version of qd knows only up to {known}; upgrade qd")]
    FormatTooNew { found: u32, known: u32 },
    #[error("the log has the older format {0}; run `qd up` to migrate it")]
    FormatTooOld(u32),
    #[error("the log's projections have version {actual}, expected {expected}; run `qd up` to rebuild them")]
    StaleProjections { expected: u32, actual: u32 },
    #[error("the log is not a Quarterdeck database")]
    ForeignDatabase,
    #[error("event {seq} cannot be read, so the log is corrupt: {reason}")]
    CorruptEvent { seq: Seq, reason: String },
    #[error("a projection cannot be read ({0}); `qd verify --repair` rebuilds it")]
    CorruptProjection(#[from] serde_json::Error),
}

impl From<rusqlite::Error> for StateError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::CorruptFile(error),
            _ => Self::Database(error),
        }
    }
}

pub type Result<T, E = StateError> = std::result::Result<T, E>;
