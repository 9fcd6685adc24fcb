//! Allocates to each task a port block and a name that are unique among live tasks.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};

use parking_lot::Mutex;
use qd_core::names::TaskId;
use qd_core::task::{Lease, Task};
use qd_workers::RunDirectory;

/// The port blocks lie below the ephemeral port range.
const FIRST_PORT: u16 = 10_000;
const PORT_BLOCK_COUNT: u16 = 2276;
/// PostgreSQL truncates identifiers to 63 bytes.
const MAX_NAME_STEM_CHARS: usize = 40;

/// The first port of each live task's block. This is a cache of the leases in the log.
#[derive(Default)]
pub(crate) struct Leases(Mutex<HashMap<TaskId, u16>>);

impl Leases {
    pub fn sync_with_task(&self, task: &Task) {
        if !task.is_live() {
            self.0.lock().remove(&task.id);
        } else if let Some(port) = task.services.lease().and_then(|lease| lease.port) {
            self.0.lock().insert(task.id.clone(), port);
        }
    }

    /// Allocates a lease for `task`, derived from its `run_directory`. It has no port if no block is free.
    pub fn allocate(&self, task: &TaskId, run_directory: &RunDirectory) -> Lease {
        // Starting from a hash also avoids collisions between homes, and immediate reuse of a block.
        let hash = blake3::hash(run_directory.path().as_os_str().as_encoded_bytes());
        let first_index = u16::from_le_bytes([hash.as_bytes()[30], hash.as_bytes()[31]]) % PORT_BLOCK_COUNT;
        let mut blocks = self.0.lock();
        let allocated_ports: HashSet<_> = blocks.values().copied().collect();
        let port = (0..PORT_BLOCK_COUNT)
            .map(|offset| FIRST_PORT + (first_index + offset) % PORT_BLOCK_COUNT * Lease::PORT_COUNT)
            .find(|first_port| {
                !allocated_ports.contains(first_port)
                    && (*first_port..first_port + Lease::PORT_COUNT).all(is_port_free)
            });
        if let Some(port) = port {
            blocks.insert(task.clone(), port);
        }
        let identifier = task.as_str().to_lowercase().replace(['-', '.'], "_");
        Lease { port, name: format!("qd_{identifier:.MAX_NAME_STEM_CHARS$}_{}", &hash.to_hex()[..8]) }
    }
}

fn is_port_free(port: u16) -> bool {
    let addresses = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
    addresses.into_iter().all(|address| {
        !TcpListener::bind((address, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    })
}
