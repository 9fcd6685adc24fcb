//! The representation of a task for users and scripts.

mod activity;
mod remote;

use std::path::PathBuf;

use jiff::Timestamp;
use qd_core::decision::{Decision, DecisionKind, RemoteDecision};
use qd_core::forge::{CiStatus, PrRef};
use qd_core::names::{
    Branch, Commit, Conversation, Effort, EventName, HarnessName, HostName, MateName, Model, ProjectName,
    Seq, Slot, StateName, TaskId, WorkflowName,
};
use qd_core::schema::TimestampSchema;
use qd_core::task::{Lease, QuotaPause, RecoveryResult, Status, Steer, Task, WorkerSession, WorkerUsage};
use qd_core::workflow::{Inputs, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::activity::{describe_activity, describe_entry_reason};
use self::remote::overlay_remote_status;

/// The group in which a task is listed, in `qd bearings` and on the board.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskGroup {
    NeedsCaptain,
    InProgress,
    Upcoming,
    Ended,
}

impl TaskGroup {
    pub fn from_task(task: &Task) -> Self {
        match task.status() {
            Status::Done | Status::Failed | Status::Cancelled => Self::Ended,
            _ if task.needs_captain() => Self::NeedsCaptain,
            Status::Queued | Status::Blocked => Self::Upcoming,
            Status::Running | Status::Waiting | Status::Paused => Self::InProgress,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskView {
    pub id: TaskId,
    pub title: String,
    pub brief: String,
    pub project: Option<ProjectName>,
    pub workflow: WorkflowName,
    pub inputs: Inputs,
    pub state: StateName,
    pub status: Status,
    /// A short description of what the task is doing or waiting for.
    pub activity: String,
    /// How the task entered its state.
    #[serde(rename = "why")]
    pub entry_reason: String,
    #[schemars(with = "TimestampSchema")]
    pub entered_at: Timestamp,
    /// When the task continues automatically, or its state times out.
    #[schemars(with = "Option<TimestampSchema>")]
    pub due_at: Option<Timestamp>,
    /// The signals that the current state handles.
    pub signals: Vec<EventName>,
    /// Whether the task has an active run. An ended task is busy until it has been stopped or cleaned.
    pub busy: bool,
    /// Whether the active run has been asked to stop.
    pub stopping: bool,
    pub decision: Option<DecisionView>,
    pub after: Vec<TaskId>,
    pub parent: Option<TaskId>,
    /// The children of the current step.
    pub children: Vec<TaskId>,
    pub forked_from: Option<TaskId>,
    pub held: bool,
    pub archived: bool,
    pub harness: Option<HarnessName>,
    pub model: Option<Model>,
    pub effort: Option<Effort>,
    /// The routing rule, by its class or number.
    pub class: Option<String>,
    pub slot: Option<Slot>,
    pub conversation: Option<Conversation>,
    pub quota: Option<QuotaPause>,
    /// The steers that have not been delivered to a worker.
    pub steers: Vec<Steer>,
    pub usage: Vec<WorkerUsage>,
    #[serde(rename = "last_word")]
    pub last_message: Option<String>,
    pub branch: Option<Branch>,
    pub target: Option<Branch>,
    pub commit: Option<Commit>,
    pub base: Option<Commit>,
    pub merged: Option<Commit>,
    /// The path of the worktree, on `host` if that is set.
    pub worktree: Option<PathBuf>,
    pub host: Option<HostName>,
    pub second_mate: Option<MateName>,
    /// Why the task's host or second mate is unreachable.
    #[serde(rename = "out_of_reach")]
    pub unreachable_reason: Option<String>,
    /// The hosts that the task abandoned and that have not been recovered yet.
    #[serde(rename = "stranded")]
    pub abandoned_hosts: Vec<HostName>,
    #[serde(rename = "salvages")]
    pub recoveries: Vec<RecoveryResult>,
    /// The task's ports and unique name, while it is live.
    pub lease: Option<Lease>,
    /// The reasons why the last cleanup did not remove the worktree.
    #[serde(rename = "kept")]
    pub cleanup_blockers: Vec<String>,
    /// The error from stopping the task's services, which may still be running.
    #[serde(rename = "leftovers")]
    pub services_stop_error: Option<String>,
    pub pr: Option<PrRef>,
    /// The error of the last poll of the pull request, if it failed.
    #[serde(rename = "stale")]
    pub poll_error: Option<String>,
    /// The status of the pull request's checks, or else whether the project's check passed on the commit.
    pub checks: Option<CiStatus>,
    /// The commit that `approve` would approve now.
    pub approvable: Option<Commit>,
    pub report: Option<PathBuf>,
    #[schemars(with = "TimestampSchema")]
    pub created_at: Timestamp,
    #[schemars(with = "TimestampSchema")]
    pub updated_at: Timestamp,
    /// The sequence number of the task's last event.
    pub seq: Seq,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DecisionView {
    pub kind: DecisionKind,
    /// The sequence number of the event that raised the decision.
    pub seq: Seq,
    pub question: String,
    /// Untrusted text that is relevant to the question.
    pub detail: String,
    pub choices: Vec<String>,
    /// Whether an answer that is not in `choices` is sent to the worker.
    #[serde(default)]
    #[serde(rename = "takes_words")]
    pub accepts_free_text: bool,
    pub commit: Option<Commit>,
}

impl TaskView {
    /// Creates the view of `task`. `worktree` returns the path of its worktree, and is called only if that
    /// exists.
    pub fn from_task(task: &Task, workflow: &Workflow, worktree: impl FnOnce() -> PathBuf) -> Self {
        let spec = &task.spec;
        let git_state = &task.git_state;
        let destination = spec.destination.as_ref();
        let session = task.crew.current_session();
        let handles_signals = task.terminal_status().is_none() && spec.delegation.is_none();
        let worker = session.map(WorkerSession::current_worker);
        let decision = task.decision.as_ref().map(|decision| DecisionView::new(task, decision));
        let view = Self {
            id: task.id.clone(),
            title: task.title().to_owned(),
            brief: spec.brief.clone(),
            project: destination.map(|destination| destination.project.clone()),
            workflow: spec.workflow.clone(),
            inputs: spec.inputs.clone(),
            state: task.state.clone(),
            status: task.status(),
            activity: describe_activity(task, workflow),
            entry_reason: describe_entry_reason(task),
            entered_at: task.entered_at,
            due_at: task.next_wakeup(),
            signals: if handles_signals {
                workflow.signals(&task.state).cloned().collect()
            } else {
                Vec::new()
            },
            busy: task.run.is_some(),
            stopping: task.run.as_ref().is_some_and(|run| run.cancel_reason.is_some()),
            decision,
            after: spec.after.clone(),
            parent: spec.parent_link.as_ref().map(|parent_link| parent_link.parent.clone()),
            children: task
                .step_state
                .child_group()
                .into_iter()
                .flat_map(|group| &group.entries)
                .filter_map(|entry| entry.task.clone())
                .collect(),
            forked_from: spec.fork.as_ref().map(|fork| fork.task.clone()),
            held: task.held,
            archived: task.archived,
            harness: worker.map(|worker| worker.harness.clone()),
            model: worker.and_then(|worker| worker.model.clone()),
            effort: worker.and_then(|worker| worker.effort.clone()),
            class: session.and_then(|session| session.plan.rule.clone()),
            slot: session.and_then(|session| session.slot),
            conversation: session.and_then(|session| session.conversation.clone()),
            quota: task.crew.quota_pause().cloned(),
            steers: task.crew.steers().to_vec(),
            usage: task.crew.usage_by_worker().to_vec(),
            last_message: task.last_message.clone(),
            branch: git_state.remote_branch().or(destination.map(|destination| &destination.branch)).cloned(),
            target: destination.map(|destination| destination.target.clone()),
            commit: git_state.head().cloned(),
            base: git_state.branch_state().map(|branch_state| branch_state.head.base.clone()),
            merged: git_state.merged().cloned(),
            worktree: git_state.is_present().then(worktree),
            host: task.placement.assignment().map(|assignment| assignment.host.clone()),
            second_mate: spec.delegation.as_ref().map(|delegation| delegation.mate.clone()),
            unreachable_reason: task.placement.outage().map(|outage| outage.reason.clone()),
            abandoned_hosts: task
                .placement
                .abandoned()
                .iter()
                .map(|abandoned| abandoned.assignment.host.clone())
                .collect(),
            recoveries: task.placement.recoveries().to_vec(),
            lease: if task.is_live() { task.services.lease().cloned() } else { None },
            cleanup_blockers: git_state.cleanup_blockers().to_vec(),
            services_stop_error: task.services.stop_error().map(ToOwned::to_owned),
            pr: task.pr.as_ref().map(|pr| pr.address.clone()),
            poll_error: task.pr.as_ref().and_then(|pr| pr.poll_error().map(ToOwned::to_owned)),
            checks: task
                .ci_status()
                .or_else(|| git_state.has_passed(task.settings.check()?).then_some(CiStatus::Passed)),
            approvable: task.approvable_commit().cloned(),
            report: git_state.report().map(ToOwned::to_owned),
            created_at: task.created.at,
            updated_at: task.updated.at,
            seq: task.updated.seq,
        };
        match task.remote_status.as_deref() {
            Some(remote_status) => overlay_remote_status(view, remote_status.clone()),
            None => view,
        }
    }

    pub fn needs_captain(&self) -> bool {
        self.decision.is_some() || self.approvable.is_some()
    }
}

impl DecisionView {
    fn new(task: &Task, decision: &Decision) -> Self {
        if let Decision::Remote { decision: remote } = decision {
            return Self { seq: task.decision_seq, ..Self::from(RemoteDecision::clone(remote)) };
        }
        Self {
            kind: decision.kind(),
            seq: task.decision_seq,
            question: decision.to_string(),
            detail: task.describe_decision(decision),
            choices: decision.choices(),
            accepts_free_text: task.accepts_free_text(),
            commit: if let Decision::Merge { commit } = decision { Some(commit.clone()) } else { None },
        }
    }
}
