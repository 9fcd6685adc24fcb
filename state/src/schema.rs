//! The database format and its migrations.

use rusqlite::Connection;

use crate::{Result, StateError};

/// Format `n` is the result of applying the first `n` migrations.
const MIGRATIONS: [&str; 4] = [
    include_str!("../migrations/0001-log.sql"),
    include_str!("../migrations/0002-mate.sql"),
    include_str!("../migrations/0003-endings.sql"),
    include_str!("../migrations/0004-projection-version.sql"),
];
pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;
/// Raise this when the JSON of a snapshot, or the way that an event is applied to one, changes.
pub const PROJECTION_VERSION: u32 = 4;
/// "QDCK", which identifies the file as a Quarterdeck database.
const APPLICATION_ID: u32 = 0x5144_434b;

/// Returns the format of a supported database, or 0 if it is empty. Does not write.
pub fn get_format(connection: &Connection) -> Result<u32> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match connection.query_row(query, [], |row| <(u32, u32, u32)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, found, _) if found > FORMAT_VERSION => {
            Err(StateError::FormatTooNew { found, known: FORMAT_VERSION })
        }
        (APPLICATION_ID, found, _) => Ok(found),
        _ => Err(StateError::ForeignDatabase),
    }
}

/// Returns the version of the projections in a database of the current format.
pub fn get_projection_version(connection: &Connection) -> Result<u32> {
    Ok(connection.query_row("SELECT version FROM projection_version", [], |row| row.get(0))?)
}

/// Migrates a database from format `from` to the current one, in the caller's transaction.
pub fn migrate(transaction: &Connection, from: u32) -> Result<()> {
    for migration in &MIGRATIONS[from as usize..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(transaction.pragma_update(None, "user_version", FORMAT_VERSION)?)
}
