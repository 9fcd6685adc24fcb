//! Forwards requests and reads for a delegated task to its second mate.

use std::time::Duration;

use qd_api::view::TaskView;
use qd_api::{Client, EncodedRequest, Operation, tasks};
use qd_core::authorization::{Permission, authorize};
use qd_core::command::Request;
use qd_core::error::CommandError;
use qd_core::machine;
use qd_core::names::TaskId;
use qd_core::principal::Principal;
use qd_core::task::{RemoteTaskStatus, Task};

use crate::second_mate_client::SecondMates;
use crate::store::Queries;
use crate::{Error, Result};

/// How long a forwarded request waits for the local copy of the task to reflect the result.
const SYNC_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct RequestForwarder {
    pub queries: Queries,
    pub second_mates: SecondMates,
}

impl RequestForwarder {
    /// Calls the read-only `operation` on the remote task of `task`. Returns `None` if the task has not been delegated.
    pub(crate) async fn fetch_remote<O: Operation<Target = TaskId>>(
        &self,
        task: &Task,
        operation: &O,
    ) -> Result<Option<O::Response>> {
        let Some((delegation, remote_status)) =
            task.spec.delegation.as_ref().zip(task.remote_status.as_ref())
        else {
            return Ok(None);
        };
        let client = self.second_mates.create_client(&delegation.mate, &Principal::Mate);
        client.get_delegated_task(remote_status, None).await?;
        client.call_on(&remote_status.task, operation).await.map(Some)
    }

    /// Forwards `request` to the task's second mate. It is not queued: it takes effect immediately or fails.
    pub(crate) async fn forward_request(
        &self,
        actor: &Principal,
        task: &Task,
        request: Request,
    ) -> Result<Task> {
        let to_error = |error| Error::from_command_error(&error, &task.id);
        let delegation = task
            .spec
            .delegation
            .as_ref()
            .ok_or_else(|| Error::internal(format!("task `{}` is not delegated", task.id)))?;
        let known_status = task
            .remote_status
            .as_deref()
            .ok_or_else(|| to_error(CommandError::NotDelegated(delegation.mate.clone())))?;
        let is_signal = matches!(request, Request::Signal(_));
        authorize(actor, if is_signal { Permission::ForwardSignal } else { Permission::Delegate })
            .map_err(to_error)?;
        let remote_request = encode_remote_request(task, known_status, request)?;
        let client = self.second_mates.create_client(&delegation.mate, actor);
        client.get_delegated_task(known_status, None).await?;
        let mut remote_view = client.send::<TaskView>(remote_request).await?.body;
        if task.terminal_status().is_some() {
            // The task has ended, so no run polls the second mate any more.
            while remote_view.busy {
                remote_view = client.get_task(&known_status.task, Some(remote_view.seq)).await?;
            }
            return Ok(Task { remote_status: Some(Box::new(remote_view.into())), ..task.clone() });
        }
        if RemoteTaskStatus::from(remote_view) != *known_status {
            let synced = self
                .queries
                .wait_until(|| Ok(self.queries.get_task(&task.id)?.remote_status != task.remote_status));
            drop(tokio::time::timeout(SYNC_TIMEOUT, synced).await);
        }
        self.queries.get_task(&task.id)
    }
}

/// Converts `request` to the operation on the remote task. An approval or an answer applies to
/// `known_status`, which this home has shown, not to a newer remote state.
fn encode_remote_request(
    task: &Task,
    known_status: &RemoteTaskStatus,
    request: Request,
) -> Result<EncodedRequest> {
    let to_error = |error| Error::from_command_error(&error, &task.id);
    let id = &known_status.task;
    let encoded = match request {
        Request::Approve { commit } => {
            let commit = machine::resolve_approved_commit(task, commit).map_err(to_error)?;
            EncodedRequest::new(id, &tasks::ApproveTask { commit: Some(commit.to_string()) })
        }
        Request::Answer { decision_seq: Some(decision_seq), .. } if decision_seq != task.decision_seq => {
            return Err(to_error(CommandError::StaleDecision));
        }
        Request::Answer { text, .. } => {
            let Some(decision) = &known_status.decision else {
                return Err(to_error(CommandError::NothingToAnswer(task.status())));
            };
            EncodedRequest::new(id, &tasks::AnswerTask { text, decision_seq: Some(decision.seq) })
        }
        Request::Signal(signal) => EncodedRequest::new(id, &tasks::SignalTask(signal)),
        Request::Revise { text } => EncodedRequest::new(id, &tasks::ReviseTask { text }),
        Request::Steer { text } => EncodedRequest::new(id, &tasks::SteerTask { text }),
        Request::Relaunch { note } => EncodedRequest::new(id, &tasks::RelaunchTask { note }),
        Request::Failover { harness, model, effort } => {
            EncodedRequest::new(id, &tasks::FailOverTask { harness, model, effort })
        }
        Request::Clean { discard } => EncodedRequest::new(id, &tasks::CleanTask { discard }),
        Request::Hold => EncodedRequest::new(id, &tasks::HoldTask {}),
        Request::Release { capture_worktree: false } => EncodedRequest::new(id, &tasks::ReleaseTask {}),
        Request::Release { capture_worktree: true } => EncodedRequest::new(id, &tasks::HandBackTask {}),
        Request::Interrupt => EncodedRequest::new(id, &tasks::InterruptTask {}),
        Request::Resume => EncodedRequest::new(id, &tasks::ResumeTask {}),
        Request::OverrideLimit => EncodedRequest::new(id, &tasks::OverrideLimit {}),
        Request::Cancel => EncodedRequest::new(id, &tasks::CancelTask {}),
        Request::Archive | Request::AddDependencies { .. } => {
            unreachable!("`route_request` never forwards this request")
        }
    };
    Ok(encoded?)
}
