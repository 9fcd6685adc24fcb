//! The placement of a task's worktree on a remote host.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{RunningServices, Task};
use crate::branch_state::BranchState;
use crate::event::{Outage, RecoveryResult, Resource};
use crate::names::{HostName, RunId, Seq};
use crate::run::result::HostPaths;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The host that the captain moved the task to, which overrides every other host selector.
    host_override: Option<HostName>,
    assignment: Option<HostAssignment>,
    /// Set while the run cannot reach its host or second mate.
    outage: Option<Outage>,
    abandoned: Vec<AbandonedAssignment>,
    /// The reportable results of recovering earlier abandoned assignments.
    recoveries: Vec<RecoveryResult>,
}

/// One assignment of a task to a host. Assignments share no files, so a stale worker cannot interfere.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostAssignment {
    /// The sequence number of the event that created the assignment.
    pub id: Seq,
    pub host: HostName,
    /// `None` until the first connection. Nothing runs on the host before the paths are in the log.
    #[serde(rename = "mooring")]
    pub paths: Option<HostPaths>,
}

/// An assignment abandoned while its host was unreachable. Recovered work is never merged into the task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AbandonedAssignment {
    pub assignment: HostAssignment,
    pub abandoned_at: Timestamp,
    pub last_run: RunId,
    pub branch_state: Option<BranchState>,
    pub services: Option<RunningServices>,
    /// Whether the captain has allowed its work to be discarded.
    pub discard: bool,
}

impl HostAssignment {
    /// Returns the host, unless the assignment is to one node of a cluster.
    fn standalone_host(&self) -> Option<&HostName> {
        match self.paths {
            Some(HostPaths { node: Some(_), .. }) => None,
            Some(_) | None => Some(&self.host),
        }
    }
}

impl Placement {
    pub fn assignment(&self) -> Option<&HostAssignment> {
        self.assignment.as_ref()
    }

    pub fn outage(&self) -> Option<&Outage> {
        self.outage.as_ref()
    }

    pub fn abandoned(&self) -> &[AbandonedAssignment] {
        &self.abandoned
    }

    pub fn recoveries(&self) -> &[RecoveryResult] {
        &self.recoveries
    }

    pub fn assigned_host(&self) -> Option<&HostName> {
        self.assignment.as_ref().map(|assignment| &assignment.host)
    }

    /// Returns the hosts that this task found unreachable. Assignments to one node of a cluster are excluded.
    pub fn unreachable_hosts(&self) -> impl Iterator<Item = &HostName> {
        let current = match &self.outage {
            Some(outage) if !outage.is_queued => self.assignment.as_ref(),
            Some(_) | None => None,
        };
        let abandoned = self.abandoned.iter().map(|abandoned| &abandoned.assignment);
        current.into_iter().chain(abandoned).filter_map(HostAssignment::standalone_host)
    }

    /// Assigns the task to `host`. `id` is the sequence number of the event.
    pub(super) fn assign_host(&mut self, id: Seq, host: &HostName) {
        self.assignment = Some(HostAssignment { id, host: host.clone(), paths: None });
    }

    pub(super) fn take_assignment(&mut self) -> Option<HostAssignment> {
        self.assignment.take()
    }

    pub(super) fn set_host_override(&mut self, host: Option<HostName>) {
        self.host_override = host;
    }

    pub(super) fn set_outage(&mut self, outage: Option<Outage>) {
        self.outage = outage;
    }

    /// Prevents the outage from raising its decision again until it is reported as overdue once more.
    pub(super) fn acknowledge_outage(&mut self) {
        if let Some(outage) = &mut self.outage {
            outage.is_overdue = false;
        }
    }

    pub(super) fn schedule_recovery(&mut self, abandoned: AbandonedAssignment) {
        self.abandoned.push(abandoned);
    }

    pub(super) fn apply_recovery_result(&mut self, assignment_id: Seq, recovery: &RecoveryResult) {
        self.abandoned.retain(|abandoned| abandoned.assignment.id != assignment_id);
        if recovery.is_reportable() {
            self.recoveries.push(recovery.clone());
        }
    }

    pub(super) fn on_host_connected(&mut self, paths: &HostPaths) {
        if let Some(assignment) = &mut self.assignment {
            assignment.paths = Some(paths.clone());
        }
    }
}

impl Task {
    /// Returns the host name or label that the captain specified for this task. Children and forks inherit
    /// it.
    pub fn explicit_host(&self) -> Option<&HostName> {
        self.placement.host_override.as_ref().or(self.spec.host.as_ref())
    }

    /// Returns the host name or label that the task requests, or `None` for the local machine.
    pub fn host_selector(&self) -> Option<&HostName> {
        let project_host = self.settings.project.as_ref().and_then(|project| project.host.as_ref());
        let rule_host = self.crew.sessions().first().and_then(|session| session.plan.host.as_ref());
        self.explicit_host().or(project_host).or(rule_host).filter(|host| !host.is_local())
    }

    /// Returns the resource that the task's workers need. An existing worktree stays on its machine.
    pub(crate) fn worker_resource(&self) -> Resource {
        let host = match self.placement.assigned_host() {
            Some(host) => Some(host),
            None if self.git_state.is_present() => None,
            None => self.host_selector(),
        };
        host.cloned().map_or(Resource::Workers, Resource::Host)
    }

    pub(crate) fn needs_host(&self) -> bool {
        self.placement.assignment.is_none() && self.worker_resource() != Resource::Workers
    }

    pub(crate) fn needs_host_connection(&self) -> bool {
        self.placement.assignment().is_some_and(|assignment| assignment.paths.is_none())
    }

    /// Returns the abandoned host that has the task's only worktree, if any.
    pub(crate) fn abandoned_worktree_host(&self) -> Option<&HostName> {
        let Placement { assignment, abandoned, recoveries, .. } = &self.placement;
        if assignment.is_some() || self.git_state.is_present() {
            return None;
        }
        if let Some(unrecovered) = abandoned.first() {
            return Some(&unrecovered.assignment.host);
        }
        recoveries
            .iter()
            .find(|recovery| !recovery.cleanup_blockers.is_empty())
            .map(|recovery| &recovery.host)
    }
}
