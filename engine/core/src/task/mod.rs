//! The state of a task, computed by folding its events.
//!
//! [`Task`] holds the task's position in its workflow. Each subsystem's state is a component with private
//! fields, which only an event can change.

mod apply;
mod children;
mod crew;
mod decision;
mod fork;
mod git_state;
mod merge_readiness;
mod phase;
mod placement;
mod pull_request;
mod run;
mod services;
mod session;
mod step;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::children::{ChildGroup, ChildrenState};
pub use self::crew::{Crew, Grant, Steer, WorkerUsage};
pub use self::git_state::{CleanupMode, GitState, PassedCheck};
pub use self::phase::Phase;
pub use self::placement::{AbandonedAssignment, HostAssignment, Placement};
pub use self::pull_request::PullRequestState;
pub use self::run::{CancelReason, Reservation, Run};
pub use self::services::{ENV_VARIABLES, RunningServices, ServicesState};
pub use self::session::WorkerSession;
pub use self::step::{PendingInput, StepState};
pub use crate::branch_state::BranchState;
use crate::cause::{Cause, WorkflowEvent};
use crate::decision::Decision;
pub use crate::event::{Outage, RecoveryResult};
use crate::event::{Resource, Signal};
use crate::forge::MergeReadiness;
use crate::names::{Commit, RunId, Seq, StateName, TaskId, VariableName};
use crate::run::job::{ForgeJob, GitJob, Job};
pub use crate::run::result::{HostPaths, Lease, QuotaPause, RemoteTaskStatus};
use crate::run::result::{Pause, Usage};
use crate::settings::Settings;
pub use crate::status::Status;
use crate::status::TerminalStatus;
pub use crate::task_spec::{ChildEntry, ChildResult, Delegation, DelegationRequest, Fork, ParentLink};
use crate::task_spec::{DeliveryTarget, TaskSpec};
use crate::text::{self, Origin};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub spec: Arc<TaskSpec>,
    /// The origin of the brief and the inputs.
    pub author: Origin,
    pub settings: Arc<Settings>,
    pub created: EventPosition,
    pub updated: EventPosition,
    pub phase: Phase,
    pub state: StateName,
    pub visits: BTreeMap<StateName, u32>,
    pub last: Cause,
    /// When the task entered `state` from `previous_state`.
    pub entered_at: Timestamp,
    pub previous_state: Option<StateName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub results: BTreeMap<VariableName, WorkflowEvent>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub archived: bool,
    /// Signals that no state has handled yet, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signals: Vec<Signal>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_state: StepState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision: Option<Decision>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reservation: Option<Reservation>,
    /// The reservation for the lock that the state declares. It is acquired before `reservation`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lock: Option<Reservation>,
    /// The run that the task currently requires. There is at most one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<Run>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_run: RunId,
    /// The number of turns that the task's workers have started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn_count: u32,
    /// The run whose stdout the next command reads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdout_run: Option<RunId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub crew: Crew,
    /// The worker's last report or message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_message: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub git_state: GitState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pr: Option<PullRequestState>,
    /// Prevents any run from starting until the pause expires.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Pause>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub services: ServicesState,
    /// The sequence number of the event that raised the last decision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision_seq: Seq,
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: ChildrenState,
    /// The task's total usage when the captain last renewed its budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget_baseline: Usage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// The last status received from the second mate that the task is delegated to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remote_status: Option<Box<RemoteTaskStatus>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventPosition {
    pub seq: Seq,
    pub at: Timestamp,
}

impl Task {
    /// Returns whether the task has an open decision or a commit that can be approved.
    pub fn needs_captain(&self) -> bool {
        self.decision.is_some() || self.approvable_commit().is_some()
    }

    /// Returns whether the open decision accepts free text for the worker, in addition to its choices.
    pub fn accepts_free_text(&self) -> bool {
        self.step_state.is_agent_step() && self.decision.as_ref().is_some_and(Decision::accepts_free_text)
    }

    /// Whether the task is live, and delivers to the branch of `other`, whose checkout is at `checkout_path`.
    pub fn owns_branch(&self, other: &DeliveryTarget, checkout_path: &Path) -> bool {
        let (Some(target), Some(project)) = (&self.spec.destination, &self.settings.project) else {
            return false;
        };
        // Two projects can share a checkout.
        let is_same_repository = target.project == other.project || project.path == checkout_path;
        let branch = self.git_state.remote_branch().unwrap_or(&target.branch);
        self.terminal_status().is_none() && is_same_repository && *branch == other.branch
    }

    /// Returns the recorded commit of the task, or of the remote task if it is delegated.
    pub fn commit(&self) -> Option<&Commit> {
        self.remote_status
            .as_ref()
            .map_or(self.git_state.head(), |remote_status| remote_status.commit.as_ref())
    }

    pub fn title(&self) -> &str {
        text::first_line(&self.spec.brief)
    }

    pub fn status(&self) -> Status {
        match self.phase {
            Phase::Ended(status) => status.into(),
            _ if self.held || self.decision.is_some() => Status::Blocked,
            _ if self.crew.is_paused() => Status::Paused,
            Phase::Pending(_) => Status::Queued,
            Phase::Active
                if let Some(remote) =
                    self.remote_status.as_ref().filter(|remote| !remote.status.has_ended()) =>
            {
                remote.status
            }
            Phase::Active if self.run.is_some() => Status::Running,
            Phase::Active if self.queued_resource().is_some() => Status::Queued,
            Phase::Active => Status::Waiting,
        }
    }

    pub fn terminal_status(&self) -> Option<TerminalStatus> {
        match self.phase {
            Phase::Ended(status) => Some(status),
            Phase::Pending(_) | Phase::Active => None,
        }
    }

    /// Returns whether the engine has any remaining work for this task.
    pub fn is_live(&self) -> bool {
        self.terminal_status().is_none()
            || self.run.is_some()
            || !self.placement.abandoned().is_empty()
            || self.pr.as_ref().is_some_and(PullRequestState::is_queued)
    }

    /// Returns the dependencies that have not ended.
    pub fn pending_dependencies(&self) -> impl Iterator<Item = &TaskId> {
        let pending = match &self.phase {
            Phase::Pending(tasks) => Some(tasks),
            Phase::Active | Phase::Ended(_) => None,
        };
        pending.into_iter().flatten().filter(|(_, status)| status.is_none()).map(|(task, _)| task)
    }

    /// Returns the task's reservations, both admitted and queued.
    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.lock.iter().chain(&self.reservation)
    }

    /// Returns the resource that the task is queued for.
    pub fn queued_resource(&self) -> Option<&Resource> {
        self.reservations()
            .find(|reservation| !reservation.is_admitted)
            .map(|reservation| &reservation.resource)
    }

    /// Returns the earliest of the task's deadline, pause expiry and wake time.
    pub fn next_wakeup(&self) -> Option<Timestamp> {
        self.deadline()
            .into_iter()
            .chain(self.pause.as_ref().map(|pause| pause.until))
            .chain(self.step_state.wake_at())
            .min()
    }

    /// Returns the commit that the captain can approve: that of the open decision or of a waiting pull
    /// request.
    pub fn approvable_commit(&self) -> Option<&Commit> {
        if let Some(remote) = &self.remote_status {
            return if self.terminal_status().is_none() { remote.approvable.as_ref() } else { None };
        }
        let is_in_review = self.phase == Phase::Active
            && self.run.is_none()
            && !self.git_state.is_approved()
            && self.git_state.pushed() == self.git_state.head()
            && matches!(
                self.merge_readiness(),
                Some(MergeReadiness::Waiting(_) | MergeReadiness::Behind | MergeReadiness::Ready)
            )
            && self.reservation.is_none();
        match &self.decision {
            Some(Decision::Merge { commit }) => Some(commit),
            None if is_in_review && !self.git_state.has_uncaptured_changes() => self.git_state.head(),
            Some(_) | None => None,
        }
    }

    /// Returns when a waiting state times out. The runner enforces the timeout of a running step.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        if !self.is_waiting() {
            return None;
        }
        self.updated.at.checked_add(self.step_state.remaining_time()?).ok()
    }

    /// Returns whether the task is in a wait that its workflow declares: for a signal, a choice or approval.
    fn is_waiting(&self) -> bool {
        self.phase == Phase::Active
            && !self.held
            && !self.step_state.is_agent_step()
            && self.run.is_none()
            && self.reservation.is_none()
            && self.queued_resource().is_none()
            && (self.step_state.wake_at().is_none() || self.step_state.has_slept())
            && matches!(self.decision, None | Some(Decision::Ask { .. } | Decision::Merge { .. }))
    }

    /// Returns whether a merge is running, in which case the task can no longer be held or cancelled.
    pub fn is_merging(&self) -> bool {
        self.run.as_ref().is_some_and(|run| {
            matches!(run.job, Job::Git(GitJob::Merge { .. }) | Job::Forge(ForgeJob::MergePr { .. }))
        })
    }
}
