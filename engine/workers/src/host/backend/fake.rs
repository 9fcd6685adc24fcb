//! A backend for tests, whose machine is a local shell script.

use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use async_trait::async_trait;

use super::{Allocation, HostBackend, HostJob, RemoteQd, RequiredProgram};
use crate::host::error::{HostError, Result};

#[derive(Debug)]
pub enum FakeBackend {
    /// Provides a machine on which this script runs in place of `qd relay`.
    Script(String),
    /// Has no free capacity.
    Full,
}

struct FakeAllocation {
    script: String,
    node_id: Option<String>,
}

#[async_trait]
impl HostBackend for FakeBackend {
    fn describe(&self) -> String {
        "fake".into()
    }

    fn required_programs(&self) -> &'static [RequiredProgram] {
        &[]
    }

    fn default_capacity(&self) -> NonZeroUsize {
        NonZeroUsize::MIN
    }

    fn idle_timeout(&self) -> Duration {
        Duration::ZERO
    }

    fn connection_key(&self, job: &HostJob) -> String {
        format!("{self:?} {job:?}")
    }

    async fn allocate(&self, _qd: &RemoteQd, job: &HostJob) -> Result<Box<dyn Allocation>> {
        match self {
            Self::Script(script) => {
                Ok(Box::new(FakeAllocation { script: script.clone(), node_id: job.node_id.clone() }))
            }
            Self::Full => Err(HostError::Queued("no capacity".into())),
        }
    }
}

impl Allocation for FakeAllocation {
    fn node_id(&self) -> Option<&str> {
        self.node_id.as_deref()
    }

    fn build_relay_argv(&self) -> io::Result<Vec<String>> {
        Ok(vec!["/bin/sh".into(), "-c".into(), self.script.clone()])
    }

    fn build_interactive_argv(&self, _has_terminal: bool, args: &[&str]) -> io::Result<Vec<String>> {
        Ok(args.iter().map(ToString::to_string).collect())
    }
}
