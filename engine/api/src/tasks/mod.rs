//! The operations on tasks.

mod control;
mod create;
mod inspect;

use qd_core::diff::Diff;
use qd_core::names::TaskId;
use qd_core::transcript::TranscriptPage;

pub use self::control::{
    AddDependencies, AnswerTask, ApproveTask, ArchiveTask, CancelTask, CleanTask, FailOverTask, HandBackTask,
    HoldTask, InterruptTask, OverrideLimit, RelaunchTask, ReleaseTask, ResumeTask, ReviseTask, SignalTask,
    SteerTask, UpgradeRequest, UpgradeResult,
};
pub use self::create::{GetTaskOptions, NewFork, NewTask, TaskOptions, WorkflowSummary};
pub use self::inspect::{
    ExportBranch, GetDiff, GetReport, GetTask, GetTranscript, ListTasks, PrepareSession, ShellLaunch,
};
use crate::operation::declare_operations;
use crate::view::TaskView;

declare_operations! {
    GetTaskOptions: Get "/v1/options", Empty -> TaskOptions, Server checks Read;
    NewTask: Post "/v1/tasks", Json -> TaskView, Engine checks AddTask;
    NewFork: Post "/v1/tasks/{id}/fork" of TaskId, Json -> TaskView, Engine checks ForkTask;
    ListTasks: Get "/v1/tasks", Query -> Vec<TaskView>, Server checks Read;
    GetTask: Get "/v1/tasks/{id}" of TaskId, Query -> TaskView, Server checks Read;
    GetDiff: Get "/v1/tasks/{id}/diff" of TaskId, Query -> Diff, Server checks Read;
    GetTranscript: Get "/v1/tasks/{id}/transcript" of TaskId, Query -> TranscriptPage, Server checks Read;
    GetReport: Get "/v1/tasks/{id}/report" of TaskId, Empty -> String, Server checks Read;
    ExportBranch: Post "/v1/tasks/{id}/checkout" of TaskId, Empty -> TaskView, Server checks AccessWorktree;
    PrepareSession: Post "/v1/tasks/{id}/visit" of TaskId, Json -> ShellLaunch, Server checks AccessWorktree;
    SignalTask: Post "/v1/tasks/{id}/signals" of TaskId, Json -> TaskView, Engine checks SignalTask;
    ApproveTask: Post "/v1/tasks/{id}/approve" of TaskId, Json -> TaskView, Engine checks ResolveDecision;
    ReviseTask: Post "/v1/tasks/{id}/revise" of TaskId, Json -> TaskView, Engine checks ResolveDecision;
    AnswerTask: Post "/v1/tasks/{id}/answer" of TaskId, Json -> TaskView, Engine checks ControlTask;
    AddDependencies: Post "/v1/tasks/{id}/depend" of TaskId, Json -> TaskView, Engine checks ControlTask;
    HoldTask: Post "/v1/tasks/{id}/hold" of TaskId, Json -> TaskView, Engine checks ControlTask;
    ReleaseTask: Post "/v1/tasks/{id}/release" of TaskId, Json -> TaskView, Engine checks ReleaseTask;
    HandBackTask: Post "/v1/tasks/{id}/hand-back" of TaskId, Json -> TaskView, Engine checks ReleaseTask;
    SteerTask: Post "/v1/tasks/{id}/steer" of TaskId, Json -> TaskView, Engine checks ControlTask;
    InterruptTask: Post "/v1/tasks/{id}/interrupt" of TaskId, Json -> TaskView, Engine checks ControlTask;
    ResumeTask: Post "/v1/tasks/{id}/resume" of TaskId, Json -> TaskView, Engine checks ControlTask;
    RelaunchTask: Post "/v1/tasks/{id}/relaunch" of TaskId, Json -> TaskView, Engine checks ControlTask;
    FailOverTask: Post "/v1/tasks/{id}/failover" of TaskId, Json -> TaskView, Engine checks ControlTask;
    OverrideLimit: Post "/v1/tasks/{id}/go-ahead" of TaskId, Json -> TaskView, Engine checks OverrideLimit;
    CancelTask: Post "/v1/tasks/{id}/cancel" of TaskId, Json -> TaskView, Engine checks ControlTask;
    ArchiveTask: Post "/v1/tasks/{id}/archive" of TaskId, Json -> TaskView, Engine checks ControlTask;
    CleanTask: Post "/v1/tasks/{id}/clean" of TaskId, Json -> TaskView, Engine checks ControlTask;
    UpgradeRequest: Post "/v1/workflows/upgrade", Json -> Vec<UpgradeResult>, Engine checks UpgradeTask;
}
