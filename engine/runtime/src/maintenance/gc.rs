//! Removes the files of old tasks, and packs the mirrors.

use std::collections::HashSet;
use std::time::Duration;

use qd_delivery::Mirror;
use qd_state::TaskFilter;
use qd_system::clock;
use qd_system::files::{self, FileLock};
use serde::Serialize;

use crate::store::history;
use crate::{Home, Result};

pub async fn compact_mirrors(home: &Home) -> Result<()> {
    let Some(mirrors) = files::ignore_not_found(home.path().join("repos").read_dir())? else { return Ok(()) };
    let _lock = FileLock::acquire(&home.mirrors_lock_path())?;
    for path in
        mirrors.flatten().map(|entry| entry.path()).filter(|path| path.extension() == Some("git".as_ref()))
    {
        Mirror::new(path).compact().await?;
    }
    Ok(())
}

#[derive(Debug, Default, Serialize)]
pub struct GcStats {
    #[serde(rename = "tasks")]
    pub task_count: u64,
    #[serde(rename = "bytes")]
    pub freed_bytes: u64,
}

/// Removes the transcripts and run files of tasks that ended at least `min_age` ago.
pub fn collect_garbage(
    home: &Home,
    min_age: Duration,
    is_dry_run: bool,
    mut on_progress: impl FnMut(u64),
) -> Result<GcStats> {
    let now = clock::now();
    let mut stats = GcStats::default();
    let mut last_error = None;
    let Some(log) = history::open_log(home)? else { return Ok(stats) };
    // A fork's first command reads its stdin from the original task's files.
    let mut forked = HashSet::new();
    log.for_each_task(TaskFilter::Live, |task| {
        forked.extend(task.spec.fork.iter().map(|fork| fork.task.clone()));
        Ok(())
    })?;
    log.for_each_task(TaskFilter::All, |task| {
        on_progress(task.created.seq.0);
        let is_old = now.duration_since(task.updated.at).try_into().is_ok_and(|age: Duration| age >= min_age);
        if task.is_live() || !is_old || forked.contains(&task.id) {
            return Ok(());
        }
        match home.run_directory(&task).prune(is_dry_run) {
            Ok(0) => {}
            Ok(byte_count) => {
                stats.task_count += 1;
                stats.freed_bytes += byte_count;
            }
            Err(error) => last_error = Some(error),
        }
        Ok(())
    })?;
    match last_error {
        Some(error) => Err(error.into()),
        None => Ok(stats),
    }
}
