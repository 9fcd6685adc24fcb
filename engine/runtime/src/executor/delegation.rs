//! Executes the jobs that delegate a task to a second mate, poll its status and cancel it.

use std::collections::HashSet;
use std::time::Duration;

use qd_api::Client;
use qd_api::tasks::{CancelTask, GetReport, NewTask};
use qd_api::view::TaskView;
use qd_core::names::TaskId;
use qd_core::principal::Principal;
use qd_core::run::job::DelegationJob;
use qd_core::run::result::{Abort, DelegationResult, RunResult};
use qd_core::task::{Delegation, DelegationRequest, RemoteTaskStatus};
use qd_core::text::Origin;
use qd_system::{clock, files};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::context::JobContext;
use super::reconnect::Reconnector;
use crate::config::{ConfigFile, HomeAddress};
use crate::second_mate_client::{SecondMateClient, SecondMates};
use crate::store::Queries;
use crate::task_creation::{InheritedFields, TaskCreator};
use crate::{Error, ErrorKind, Home, Result};

/// How long one run of a cancelled task retries an unreachable second mate, from the task's last event before
/// the run.
const CANCEL_TIMEOUT: Duration = Duration::from_hours(10 * 24);

pub(super) struct DelegationContext<'a> {
    pub job: JobContext<'a>,
    pub reconnector: &'a Reconnector<'a>,
    pub cancellation: &'a CancellationToken,
    pub config: &'a ConfigFile,
    pub queries: &'a Queries,
    pub second_mates: &'a SecondMates,
    pub task_creator: &'a TaskCreator,
}

pub(super) async fn execute(context: &DelegationContext<'_>, job: &DelegationJob) -> Result<RunResult> {
    match job {
        DelegationJob::Delegate => match delegate_task(context).await {
            Err(error) if context.cancellation.is_cancelled() && context.is_second_mate_gone() => {
                Err(build_gone_error(&error))
            }
            result => result,
        },
        DelegationJob::PollDelegate => poll_remote_task(context).await,
        DelegationJob::CancelDelegate => match cancel_remote_task(context).await {
            Ok(view) => import_remote_status(context, view).await,
            Err(error) if error.kind == ErrorKind::NotFound => Err(error),
            Err(error) if context.is_second_mate_gone() => Err(build_gone_error(&error)),
            // The remote task would keep using quota, so the cancellation is retried like an outage.
            Err(mut error) => {
                error.kind = ErrorKind::Unreachable;
                Err(error)
            }
        },
    }
}

impl<'a> DelegationContext<'a> {
    fn delegation(&self) -> Result<&'a Delegation> {
        Ok(self.job.require(self.job.task.spec.delegation.as_ref(), "spec.delegation")?)
    }

    fn remote_status(&self) -> Result<&'a RemoteTaskStatus> {
        Ok(self.job.require(self.job.task.remote_status.as_deref(), "remote_status")?)
    }

    /// Returns a client that acts as the mate, which is sufficient for the engine's own requests.
    fn create_client(&self) -> Result<SecondMateClient<'a>> {
        Ok(self.second_mates.create_client(&self.delegation()?.mate, &Principal::Mate))
    }

    /// Returns whether a cancelled task stops retrying: its second mate is no longer in the settings, its
    /// local home has been deleted, or [`CANCEL_TIMEOUT`] has passed.
    fn is_second_mate_gone(&self) -> bool {
        if clock::now() > self.job.task.updated.at + CANCEL_TIMEOUT {
            return true;
        }
        let Ok(delegation) = self.delegation() else { return false };
        // Settings that cannot be loaded do not show that the second mate was removed.
        let Ok(config) = self.config.load() else { return false };
        match config.second_mates.get(&delegation.mate).map(|mate| &mate.home) {
            None => true,
            Some(HomeAddress::Local(path)) => {
                Home::locate(Some(path)).is_ok_and(|home| matches!(home.log_path().try_exists(), Ok(false)))
            }
            Some(HomeAddress::Remote(_)) => false,
        }
    }
}

/// Creates the task at the second mate. The idempotency key prevents a duplicate if this is interrupted.
async fn delegate_task(context: &DelegationContext<'_>) -> Result<RunResult> {
    let task = context.job.task;
    let delegation = context.delegation()?;
    let mut request = match &delegation.request {
        DelegationRequest::Add(request) => {
            NewTask::deserialize(request).map_err(|error| Error::from_source(ErrorKind::Internal, error))?
        }
        DelegationRequest::Follow(id) => {
            let view = context.create_client()?.get_task(id, None).await?;
            return import_remote_status(context, view).await;
        }
    };
    let author = if task.author == Origin::Captain { Principal::Captain } else { Principal::Mate };
    let client = context.second_mates.create_client(&delegation.mate, &author);
    request.key = Some(format!("errand:{}:{}", context.queries.get_home_id()?, task.id).parse()?);
    request.id = Some(task.id.clone());
    request.brief.clone_from(&task.spec.brief);
    // If the task was cancelled meanwhile, create it held, so that it cannot start before the cancellation.
    request.held = context.cancellation.is_cancelled();
    let view = match client.call(&request).await {
        // The id is in use there, so the second mate generates another.
        Err(error) if error.kind == ErrorKind::Conflict => {
            request.id = None;
            client.call(&request).await?
        }
        result => result?,
    };
    import_remote_status(context, view).await
}

/// Waits until the status of the remote task changes.
async fn poll_remote_task(context: &DelegationContext<'_>) -> Result<RunResult> {
    let known_status = context.remote_status()?;
    let client = context.create_client()?;
    let mut last_seq = None;
    let mut imported_children = HashSet::new();
    loop {
        let request = client.get_delegated_task(known_status, last_seq);
        let Some(response) = context.cancellation.run_until_cancelled(request).await else {
            return Ok(Abort::Stopped {}.into());
        };
        let view = response?;
        context.reconnector.record_connection().await;
        for child in &view.children {
            if imported_children.insert(child.clone()) {
                import_remote_child(context, child).await?;
            }
        }
        last_seq = Some(view.seq);
        if RemoteTaskStatus::from(view.clone()) != *known_status {
            return import_remote_status(context, view).await;
        }
    }
}

async fn cancel_remote_task(context: &DelegationContext<'_>) -> Result<TaskView> {
    let known_status = context.remote_status()?;
    let client = context.create_client()?;
    let mut last_seq = None;
    loop {
        let view = client.get_delegated_task(known_status, last_seq).await?;
        if view.status.has_ended() {
            return Ok(view);
        }
        match client.call_on(&known_status.task, &CancelTask {}).await {
            // The remote task is being merged. Wait for its next event.
            Err(error) if error.kind == ErrorKind::Conflict => last_seq = Some(view.seq),
            result => return result,
        }
    }
}

async fn import_remote_status(context: &DelegationContext<'_>, view: TaskView) -> Result<RunResult> {
    if view.report.is_some() {
        let report = context.create_client()?.call_on(&view.id, &GetReport).await?;
        files::write_atomic(&context.job.home.report_path(&context.job.task.id), report.as_bytes())?;
    }
    Ok(DelegationResult::RemoteStatusChanged(Box::new(view.into())).into())
}

/// Adds a local task that tracks the remote `child`, so that the captain also sees its decisions here.
async fn import_remote_child(context: &DelegationContext<'_>, child: &TaskId) -> Result<()> {
    let key = format!("child-of-errand:{}:{child}", context.job.task.id).parse()?;
    if context.queries.read(|log| Ok(log.find_by_idempotency_key(None, &key)?))?.is_some() {
        return Ok(());
    }
    let new_task = NewTask {
        brief: context.create_client()?.get_task(child, None).await?.brief,
        second_mate: Some(context.delegation()?.mate.clone()),
        key: Some(key),
        ..NewTask::default()
    };
    let inherited = InheritedFields {
        author: Some(Origin::Worker),
        remote_task: Some(child.clone()),
        ..InheritedFields::default()
    };
    context.task_creator.add_task(Principal::Engine, &new_task, &inherited, Some(child.clone())).await?;
    Ok(())
}

fn build_gone_error(cause: &Error) -> Error {
    Error::conflict(format!("the second mate is gone, so the task was not cancelled there\n{cause}"))
        .hint("if that home still exists, cancel the task there")
}
