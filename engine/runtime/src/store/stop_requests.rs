//! Applies `cancel`, `hold` and `interrupt` while the log cannot be written.
//!
//! The worker itself may be what fills the disk. So its run is stopped at once, and the request is prepended to
//! every later batch until one commits. The log then has the request before the end of the run, as it usually does.

use std::sync::Arc;

use jiff::Timestamp;
use qd_core::command::{Command, Request};
use qd_core::names::TaskId;
use qd_core::principal::Principal;
use qd_state::StateError;
use tokio::sync::oneshot;

use super::{CommandProcessor, Message, Reply, TaskUpdate, WriteRequest, WriteResult};
use crate::Error;

#[derive(Clone)]
struct StopRequest {
    task_id: TaskId,
    actor: Principal,
    request: Request,
}

impl StopRequest {
    fn from_write_request(write_request: &WriteRequest) -> Option<Self> {
        let WriteRequest::TaskCommand(task_id, command) = write_request else { return None };
        let Command::Request(actor, request @ (Request::Cancel | Request::Hold | Request::Interrupt)) =
            &**command
        else {
            return None;
        };
        Some(Self { task_id: task_id.clone(), actor: actor.clone(), request: request.clone() })
    }

    fn to_write_request(&self) -> WriteRequest {
        WriteRequest::TaskCommand(
            self.task_id.clone(),
            Command::Request(self.actor.clone(), self.request.clone()).into(),
        )
    }
}

pub(super) fn is_stop_request(write_request: &WriteRequest) -> bool {
    StopRequest::from_write_request(write_request).is_some()
}

/// The stop requests that have been accepted but not logged, oldest first.
#[derive(Default)]
pub(super) struct DeferredStops {
    requests: Vec<(StopRequest, oneshot::Sender<WriteResult>)>,
}

impl DeferredStops {
    /// Commits the deferred requests and then `messages` as one batch. Returns the replies to send.
    pub fn commit_batch(
        &mut self,
        processor: &mut CommandProcessor,
        messages: Vec<Message>,
        now: Timestamp,
    ) -> Vec<(oneshot::Sender<Reply>, Reply)> {
        let (write_requests, senders): (Vec<_>, Vec<_>) = messages.into_iter().unzip();
        let stop_requests: Vec<_> = write_requests.iter().map(StopRequest::from_write_request).collect();
        let replies: Vec<_> =
            match processor.commit(self.list_write_requests().chain(write_requests).collect(), now) {
                Ok(results) => {
                    let mut results = results.into_iter();
                    for ((_, sender), result) in self.requests.drain(..).zip(&mut results) {
                        drop(sender.send(result));
                    }
                    results.map(Reply::Completed).collect()
                }
                Err(error) => {
                    tracing::error!(%error, "a batch was not committed");
                    let error = Error::from(error);
                    let reply_to = |request| match request {
                        Some(request) => self.defer_request(processor, request, error.clone(), now),
                        None => Reply::Completed(Err(error.clone())),
                    };
                    stop_requests.into_iter().map(reply_to).collect()
                }
            };
        senders.into_iter().zip(replies).collect()
    }

    fn list_write_requests(&self) -> impl Iterator<Item = WriteRequest> {
        self.requests.iter().map(|(request, _)| request.to_write_request())
    }

    /// Defers `request` if the core accepts it. `cause` is the error of the failed commit.
    fn defer_request(
        &mut self,
        processor: &mut CommandProcessor,
        request: StopRequest,
        cause: Error,
        now: Timestamp,
    ) -> Reply {
        let write_requests = self.list_write_requests().chain([request.to_write_request()]).collect();
        match processor.stop_runs_without_commit(write_requests, now) {
            Ok(results) if matches!(results.last(), Some(Ok(Some(_)))) => {
                let (sender, result) = oneshot::channel();
                self.requests.push((request, sender));
                Reply::Deferred { result, cause }
            }
            Ok(_) | Err(_) => Reply::Completed(Err(cause)),
        }
    }
}

impl CommandProcessor {
    /// Decides `write_requests` and discards their events. The supervisor receives only the cancellations of
    /// logged runs.
    fn stop_runs_without_commit(
        &mut self,
        write_requests: Vec<WriteRequest>,
        now: Timestamp,
    ) -> Result<Vec<WriteResult>, StateError> {
        let mut cache = self.load_cache()?;
        let mut staging = super::processor::begin_staging(&mut self.log, &mut cache, &self.config, now)?;
        let results = write_requests
            .into_iter()
            .map(|request| staging.handle_request(request))
            .collect::<Result<_, _>>()?;
        let changed = std::mem::take(&mut staging.changed);
        drop(staging);
        for TaskUpdate { task: staged, workflow } in changed.into_values() {
            let Some(mut logged) = self.log.get_task(&staged.id)? else { continue };
            if let (Some(run), Some(staged_run)) = (&mut logged.run, &staged.run)
                && run.id == staged_run.id
                && staged_run.cancel_reason.is_some()
            {
                run.cancel_reason.clone_from(&staged_run.cancel_reason);
                drop(self.updates.send(TaskUpdate { task: Arc::new(logged), workflow }));
            }
        }
        Ok(results)
    }
}
