//! One machine, reached through the user's `ssh` client.

use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use async_trait::async_trait;
use qd_system::ssh::Destination;

use super::{Allocation, HostBackend, HostJob, RemoteQd, RequiredProgram};
use crate::host::error::Result;

#[derive(Debug)]
pub struct SshBackend {
    pub destination: Destination,
}

struct SshAllocation {
    destination: Destination,
    qd: RemoteQd,
}

impl SshBackend {
    pub const CLIENT: RequiredProgram = RequiredProgram {
        name: "ssh",
        purpose: "other machines",
        install_hint: "`apt install openssh-client` or `dnf install openssh-clients`",
    };
}

#[async_trait]
impl HostBackend for SshBackend {
    fn describe(&self) -> String {
        self.destination.to_string()
    }

    fn required_programs(&self) -> &'static [RequiredProgram] {
        &[Self::CLIENT]
    }

    fn default_capacity(&self) -> NonZeroUsize {
        const { NonZeroUsize::new(4).unwrap() }
    }

    fn idle_timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn connection_key(&self, _job: &HostJob) -> String {
        self.destination.to_string()
    }

    async fn allocate(&self, qd: &RemoteQd, _job: &HostJob) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(SshAllocation { destination: self.destination.clone(), qd: qd.clone() }))
    }
}

impl Allocation for SshAllocation {
    fn node_id(&self) -> Option<&str> {
        None
    }

    fn build_relay_argv(&self) -> io::Result<Vec<String>> {
        let options = ["-T", "-o", "BatchMode=yes", "-o", "ClearAllForwardings=yes"];
        self.destination.build_argv(&options, &self.qd.build_relay_line(&[])?)
    }

    fn build_interactive_argv(&self, has_terminal: bool, args: &[&str]) -> io::Result<Vec<String>> {
        let options: &[_] = if has_terminal { &["-t", "-e", "none"] } else { &["-T"] };
        self.destination.build_argv(options, &self.qd.build_interactive_line(args)?)
    }
}
