//! Rebuilds the projections.

use qd_state::Log;
use qd_system::files::FileLock;

use crate::{Error, Home, Result};

/// Rebuilds the projections from the events. The daemon must be stopped.
pub fn rebuild_projections(home: &Home, on_progress: impl FnMut(u64)) -> Result<()> {
    let running_error = || {
        Error::conflict("the daemon has been restarted").hint("stop the processes that call `qd`, and retry")
    };
    let _lock = FileLock::try_acquire(&home.daemon_lock_path())?.ok_or_else(running_error)?;
    let mut log = Log::open(&home.log_path())?;
    let mut batch = log.begin()?;
    batch.rebuild_projections(on_progress)?;
    Ok(batch.commit()?)
}
