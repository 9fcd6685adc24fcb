//! The requests that change a task, and their conversions to commands of the core.

use qd_core::command::Request;
use qd_core::event::Signal;
use qd_core::names::{Effort, HarnessName, Model, Seq, TaskId, WorkflowName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Sends a signal to a task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignalTask(pub Signal);

impl From<SignalTask> for Request {
    fn from(request: SignalTask) -> Self {
        Self::Signal(request.0)
    }
}

/// Approves the merge of a task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApproveTask {
    /// A prefix of the hash of the commit that must be awaiting approval.
    pub commit: Option<String>,
}

impl From<ApproveTask> for Request {
    fn from(request: ApproveTask) -> Self {
        Self::Approve { commit: request.commit }
    }
}

/// Returns a task's change to its worker, with instructions.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviseTask {
    pub text: String,
}

impl From<ReviseTask> for Request {
    fn from(request: ReviseTask) -> Self {
        Self::Revise { text: request.text }
    }
}

/// Answers a task's open decision.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerTask {
    pub text: String,
    /// The `seq` of the decision. If it is set, no other decision is answered.
    #[serde(rename = "decision")]
    pub decision_seq: Option<Seq>,
}

impl From<AnswerTask> for Request {
    fn from(request: AnswerTask) -> Self {
        Self::Answer { text: request.text, decision_seq: request.decision_seq }
    }
}

/// Makes a task that has not started wait for the tasks in `after`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddDependencies {
    pub after: Vec<TaskId>,
}

impl From<AddDependencies> for Request {
    fn from(request: AddDependencies) -> Self {
        Self::AddDependencies { after: request.after }
    }
}

/// Stops a task until it is released.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldTask {}

impl From<HoldTask> for Request {
    fn from(_: HoldTask) -> Self {
        Self::Hold
    }
}

/// Releases a held task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseTask {}

impl From<ReleaseTask> for Request {
    fn from(_: ReleaseTask) -> Self {
        Self::Release { capture_worktree: false }
    }
}

/// Records the work in the worktree of a held task, and releases the task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HandBackTask {}

impl From<HandBackTask> for Request {
    fn from(_: HandBackTask) -> Self {
        Self::Release { capture_worktree: true }
    }
}

/// Sends a message to a task's worker.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SteerTask {
    pub text: String,
}

impl From<SteerTask> for Request {
    fn from(request: SteerTask) -> Self {
        Self::Steer { text: request.text }
    }
}

/// Stops the turn of a task's worker, and keeps its conversation.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InterruptTask {}

impl From<InterruptTask> for Request {
    fn from(_: InterruptTask) -> Self {
        Self::Interrupt
    }
}

/// Resumes an interrupted or paused task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeTask {}

impl From<ResumeTask> for Request {
    fn from(_: ResumeTask) -> Self {
        Self::Resume
    }
}

/// Restarts a task's worker with a new conversation.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RelaunchTask {
    pub note: Option<String>,
}

impl From<RelaunchTask> for Request {
    fn from(request: RelaunchTask) -> Self {
        Self::Relaunch { note: request.note }
    }
}

/// Switches a task to another worker. The default is the next candidate of the task's rule.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FailOverTask {
    pub harness: Option<HarnessName>,
    pub model: Option<Model>,
    pub effort: Option<Effort>,
}

impl From<FailOverTask> for Request {
    fn from(request: FailOverTask) -> Self {
        Self::Failover { harness: request.harness, model: request.model, effort: request.effort }
    }
}

/// Lets a task exceed its budget or use the pool's reserve.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OverrideLimit {}

impl From<OverrideLimit> for Request {
    fn from(_: OverrideLimit) -> Self {
        Self::OverrideLimit
    }
}

/// Cancels a task, and keeps its work.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelTask {}

impl From<CancelTask> for Request {
    fn from(_: CancelTask) -> Self {
        Self::Cancel
    }
}

/// Hides an ended task from lists.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArchiveTask {}

impl From<ArchiveTask> for Request {
    fn from(_: ArchiveTask) -> Self {
        Self::Archive
    }
}

/// Removes the worktree of an ended task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CleanTask {
    /// Whether to remove it even if it has unsaved work.
    #[serde(default)]
    pub discard: bool,
}

impl From<CleanTask> for Request {
    fn from(request: CleanTask) -> Self {
        Self::Clean { discard: request.discard }
    }
}

/// Selects the tasks to upgrade. With no `workflow` and no `task`, it selects every live task.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpgradeRequest {
    pub workflow: Option<WorkflowName>,
    pub task: Option<TaskId>,
    pub dry_run: bool,
}

/// The result for a task whose workflow definition was out of date.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeResult {
    pub task: TaskId,
    pub workflow: WorkflowName,
    /// The reason why the task was not upgraded, if any.
    #[serde(rename = "obstacle")]
    pub blocker: Option<String>,
}
