//! The data of events about unreachable hosts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{Branch, HostName};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    pub reason: String,
    /// Whether the outage has lasted long enough to raise a decision.
    pub is_overdue: bool,
    /// Whether the only cause is that a cluster has no free capacity yet.
    pub is_queued: bool,
    /// The hosts that the task could move to.
    #[serde(rename = "offers")]
    pub alternatives: Vec<HostName>,
}

/// The result of recovering an abandoned assignment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecoveryResult {
    pub host: HostName,
    /// The side branch in the captain's repository that has the late or undelivered work.
    pub branch: Option<Branch>,
    /// The reasons why the worktree was not removed.
    #[serde(rename = "kept")]
    pub cleanup_blockers: Vec<String>,
    /// The errors from stopping the services.
    #[serde(default)]
    #[serde(rename = "complaints")]
    pub service_errors: Vec<String>,
}

impl RecoveryResult {
    pub fn new(host: HostName) -> Self {
        Self { host, branch: None, cleanup_blockers: Vec::new(), service_errors: Vec::new() }
    }

    pub fn is_reportable(&self) -> bool {
        self.branch.is_some() || !self.cleanup_blockers.is_empty() || !self.service_errors.is_empty()
    }
}

impl std::fmt::Display for RecoveryResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.branch {
            Some(branch) => write!(f, "work from `{}` is on the branch {branch}", self.host)?,
            None => write!(f, "no work was recovered from `{}`", self.host)?,
        }
        self.service_errors
            .iter()
            .chain(&self.cleanup_blockers)
            .try_for_each(|reason| write!(f, "; {reason}"))
    }
}
