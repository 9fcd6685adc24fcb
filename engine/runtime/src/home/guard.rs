//! Detects that the home's directory was moved or replaced while its daemon was running.

use std::io;
use std::os::unix::fs::MetadataExt;

use qd_system::files;

use crate::{Error, Home, Result};

#[derive(Clone)]
pub struct HomeGuard {
    home: Home,
    /// The inode of the daemon's lock file at start-up.
    lock_inode: Option<u64>,
}

impl HomeGuard {
    pub(crate) fn new(home: &Home) -> Self {
        Self { home: home.clone(), lock_inode: get_lock_inode(home).ok() }
    }

    /// Fails if the home's directory has been moved or replaced since this guard was created.
    pub fn verify(&self) -> Result<()> {
        match files::ignore_not_found(get_lock_inode(&self.home)) {
            Ok(inode) if inode != self.lock_inode => {
                let message = format!(
                    "the daemon has stopped, since its home is no longer at {}",
                    self.home.path().display()
                );
                Err(Error::unavailable(message).hint("run the command again"))
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }
}

fn get_lock_inode(home: &Home) -> io::Result<u64> {
    Ok(home.daemon_lock_path().metadata()?.ino())
}
