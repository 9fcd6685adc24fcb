//! Detects a change to the snapshots that was made without raising `PROJECTION_VERSION`.

use rusqlite::Connection;

use crate::read_golden_file;

const SNAPSHOTS_QUERY: &str = "SELECT (SELECT version FROM projection_version),
    (SELECT group_concat(snapshot ORDER BY briefed) FROM tasks) || (SELECT snapshot FROM roster)";

#[test]
fn snapshots_match_the_projection_version() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("log.db");
    let database = Connection::open(&path).unwrap();
    database.execute_batch(include_str!("../e2e/fixtures/format-3.sql")).unwrap();
    qd_state::Log::open(&path).unwrap();

    let (version, snapshots): (u32, String) =
        database.query_row(SNAPSHOTS_QUERY, [], |row| row.try_into()).unwrap();

    assert_eq!(
        format!("{version} {}", blake3::hash(snapshots.as_bytes())),
        read_golden_file("projections.hash").trim_end(),
        "if the snapshots changed, raise `PROJECTION_VERSION` and then update golden/projections.hash"
    );
}
