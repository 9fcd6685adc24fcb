//! Backs up a home, restores it, rebuilds its projections, and removes old files.

mod backup;
mod gc;
mod repair;
mod restore;

pub use self::backup::create_backup;
pub use self::gc::{GcStats, collect_garbage, compact_mirrors};
pub use self::repair::rebuild_projections;
pub use self::restore::restore_backup;

/// The paths in a backup besides the log. Worktrees are recreated from the mirrors.
const BACKUP_PATHS: [&str; 10] = [
    "config",
    "workflows",
    "watches",
    "data",
    "uploads",
    "repos",
    "state/tasks",
    "state/watches",
    "state/toolchains",
    crate::config::ConfigFile::SNAPSHOT_PATH,
];

/// The pax record that holds a modification time with nanoseconds. A tar header has whole seconds only.
const PAX_MTIME_KEY: &str = "mtime";
