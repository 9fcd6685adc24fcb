//! Converts between a second mate's view of a task and the status that the local log stores.

use qd_core::decision::RemoteDecision;
use qd_core::task::RemoteTaskStatus;

use super::{DecisionView, TaskView};

impl From<TaskView> for RemoteTaskStatus {
    fn from(view: TaskView) -> Self {
        Self {
            task: view.id,
            project: view.project,
            state: view.state,
            status: view.status,
            activity: view.activity,
            busy: view.busy,
            held: view.held,
            decision: view.decision.map(RemoteDecision::from),
            last_message: view.last_message,
            target: view.target,
            commit: view.commit,
            approvable: view.approvable,
            merged: view.merged,
            checks: view.checks,
            pr: view.pr,
            cleanup_blockers: view.cleanup_blockers,
            report: view.report,
            created_at: Some(view.created_at),
        }
    }
}

/// Overlays the remote status on the `local` view. The local activity is kept after the task ends or
/// during an outage.
pub(super) fn overlay_remote_status(local: TaskView, remote: RemoteTaskStatus) -> TaskView {
    let has_ended = local.status.has_ended();
    TaskView {
        project: remote.project,
        state: remote.state,
        activity: if has_ended || local.unreachable_reason.is_some() {
            local.activity
        } else {
            remote.activity
        },
        entry_reason: format!("it is the second mate's task `{}`", remote.task),
        busy: if has_ended { local.busy } else { remote.busy },
        held: remote.held,
        last_message: remote.last_message,
        target: remote.target,
        commit: remote.commit,
        merged: remote.merged,
        checks: remote.checks,
        pr: remote.pr,
        cleanup_blockers: remote.cleanup_blockers,
        ..local
    }
}

impl From<DecisionView> for RemoteDecision {
    fn from(view: DecisionView) -> Self {
        Self {
            kind: view.kind,
            seq: view.seq,
            question: view.question,
            detail: view.detail,
            choices: view.choices,
            accepts_free_text: view.accepts_free_text,
            commit: view.commit,
        }
    }
}

impl From<RemoteDecision> for DecisionView {
    fn from(remote: RemoteDecision) -> Self {
        Self {
            kind: remote.kind,
            seq: remote.seq,
            question: remote.question,
            detail: remote.detail,
            choices: remote.choices,
            accepts_free_text: remote.accepts_free_text,
            commit: remote.commit,
        }
    }
}
