//! Reconstructs past states of tasks. This reads only the log, and needs no daemon.

use qd_core::names::{Seq, TaskId};
use qd_core::task::Task;
use qd_state::Reader;

use crate::{Error, Home, Result};

/// Opens the home's log for reading, or returns `None` if it does not exist.
pub fn open_log(home: &Home) -> Result<Option<Reader>> {
    Reader::open(&home.log_path())
        .map_err(|error| Error::internal(format!("{}: {error}", home.log_path().display())))
}

/// Rebuilds a task from its events, up to and including `to`.
pub fn replay_task(log: &Reader, id: &TaskId, to: Option<Seq>) -> Result<Task> {
    validate_seq(log, to)?;
    if let Some(task) = log.replay_task(id, to)? {
        return Ok(task);
    }
    let task = log.get_task(id)?.ok_or_else(|| Error::task_not_found(id))?;
    Err(Error::invalid(format!("task `{id}` begins at event {}", task.created.seq)))
}

pub fn validate_seq(log: &Reader, seq: Option<Seq>) -> Result<()> {
    match (seq, log.get_head()?) {
        (Some(seq), head) if seq > head => {
            Err(Error::invalid(format!("there is no event {seq}: the last is {head}")))
        }
        _ => Ok(()),
    }
}
