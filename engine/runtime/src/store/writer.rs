//! The single writer: a thread that processes commands in batches, and replies once the batch is on disk.
//!
//! It never polls, and blocks only on disk I/O. Requests that arrive during a commit form the next batch.

use std::sync::Arc;
use std::time::Duration;

use qd_core::command::Command;
use qd_core::home;
use qd_core::home::HomeState;
use qd_core::names::{Seq, TaskId};
use qd_core::principal::Principal;
use qd_core::task::Task;
use qd_state::Log;
use qd_system::clock;
use tokio::sync::{mpsc, oneshot, watch};

use super::stop_requests::DeferredStops;
use super::{
    CommandProcessor, DiskReserve, Message, PreparedTask, Reply, TaskUpdate, WriteRequest, WriteResult,
    stop_requests,
};
use crate::catalog::LoadedWorkflow;
use crate::config::ConfigFile;
use crate::{Error, Result};

/// Maximum number of commands in one commit, and the capacity of the request channel.
const MAX_BATCH_SIZE: usize = 1024;
/// How long the caller of a deferred stop request waits for it to be logged.
const DEFERRED_STOP_TIMEOUT: Duration = Duration::from_secs(20);
const COMMIT_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// A handle to the writer thread.
#[derive(Clone)]
pub(crate) struct Writer {
    requests: mpsc::Sender<Message>,
    disk_reserve: DiskReserve,
    /// The sequence number of the last committed event.
    pub head: watch::Receiver<Seq>,
    /// The last committed state of the mate, the watches and the schedules.
    pub home_state: watch::Receiver<Arc<HomeState>>,
}

impl Writer {
    /// Starts the writer thread. `updates` receives every live task immediately, and then each changed task.
    pub fn start(
        log: Log,
        disk_reserve: DiskReserve,
        config: Arc<ConfigFile>,
        updates: mpsc::UnboundedSender<TaskUpdate>,
    ) -> Result<Self> {
        let (request_sender, mut messages) = mpsc::channel::<Message>(MAX_BATCH_SIZE);
        let (head, head_receiver) = watch::channel(log.head());
        let mut processor = CommandProcessor::open(
            log,
            Box::new(move || config.load_or_last_valid()),
            updates,
            clock::now(),
        )?;
        head.send_replace(processor.log.head());
        let (home_state, home_state_receiver) = watch::channel(Arc::new(processor.log.get_home_state()?));
        std::thread::Builder::new().name("writer".into()).spawn(move || {
            let mut batch = Vec::new();
            let mut deferred_stops = DeferredStops::default();
            while messages.blocking_recv_many(&mut batch, MAX_BATCH_SIZE) > 0 {
                let replies =
                    deferred_stops.commit_batch(&mut processor, std::mem::take(&mut batch), clock::now());
                if let Some(committed) = processor.home_state() {
                    publish_home_state(&home_state, committed);
                }
                head.send_if_modified(|head| std::mem::replace(head, processor.log.head()) != *head);
                for (sender, reply) in replies {
                    // The caller may have dropped the receiver. The command is still committed.
                    let _ = sender.send(reply);
                }
            }
        })?;
        disk_reserve.refill();
        Ok(Self {
            requests: request_sender,
            disk_reserve,
            head: head_receiver,
            home_state: home_state_receiver,
        })
    }

    /// Adds a task. Returns `None` if its id is already in use.
    pub async fn add_task(&self, prepared: PreparedTask, actor: Principal) -> WriteResult {
        self.disk_reserve.refill();
        self.submit(WriteRequest::AddTask(Box::new(prepared), actor)).await
    }

    pub async fn send_command(&self, id: &TaskId, command: Command) -> Result<Arc<Task>> {
        self.submit(WriteRequest::TaskCommand(id.clone(), Box::new(command)))
            .await?
            .ok_or_else(|| Error::task_not_found(id))
    }

    pub async fn upgrade_task(
        &self,
        id: &TaskId,
        actor: Principal,
        to: Arc<LoadedWorkflow>,
        is_dry_run: bool,
    ) -> Result<()> {
        self.submit(WriteRequest::Upgrade { id: id.clone(), actor, to, is_dry_run }).await.map(drop)
    }

    pub async fn send_home_command(&self, actor: Principal, command: home::Command) -> Result<()> {
        self.submit(WriteRequest::HomeCommand(actor, Box::new(command))).await.map(drop)
    }

    pub async fn process_queues(&self) -> Result<()> {
        self.submit(WriteRequest::ProcessQueues).await.map(drop)
    }

    async fn submit(&self, request: WriteRequest) -> WriteResult {
        let is_stop_request = stop_requests::is_stop_request(&request);
        let (result, cause) = match self.enqueue(request).await? {
            Reply::Completed(Ok(task)) if is_stop_request && self.disk_reserve.is_disk_full() => {
                tokio::spawn(self.clone().release_disk_reserve());
                return Ok(task);
            }
            Reply::Completed(result) => return result,
            Reply::Deferred { result, cause } => (result, cause),
        };
        tokio::spawn(self.clone().release_disk_reserve());
        match tokio::time::timeout(DEFERRED_STOP_TIMEOUT, result).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) | Err(_) => Err(Error::internal(format!(
                "the task's run is stopped, but the request is not logged yet: {cause}"
            ))
            .hint("free disk space before the daemon restarts, and the request is logged automatically")),
        }
    }

    async fn enqueue(&self, request: WriteRequest) -> Result<Reply> {
        let stopping_error = || Error::unavailable("the daemon is stopping");
        let (sender, reply) = oneshot::channel();
        self.requests.send((request, sender)).await.map_err(|_| stopping_error())?;
        reply.await.map_err(|_| stopping_error())
    }

    /// Releases the whole reserve, since ending a run takes several commits. Retries until any deferred stop
    /// requests are logged.
    async fn release_disk_reserve(self) {
        loop {
            // The stopped processes get time to exit first, or they would take the released space.
            tokio::time::sleep(COMMIT_RETRY_INTERVAL).await;
            let has_released = self.disk_reserve.release_slice();
            let has_failed =
                matches!(self.enqueue(WriteRequest::ProcessQueues).await, Ok(Reply::Completed(Err(_))));
            if !has_released && !has_failed {
                return;
            }
        }
    }
}

fn publish_home_state(sender: &watch::Sender<Arc<HomeState>>, committed: &HomeState) {
    sender.send_if_modified(|published| {
        let has_changed = **published != *committed;
        if has_changed {
            *published = Arc::new(committed.clone());
        }
        has_changed
    });
}
