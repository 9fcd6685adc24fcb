//! The event log as the daemon uses it: one [`Writer`] commits, and [`Queries`] reads.

mod batch;
mod disk_reserve;
pub mod history;
mod processor;
mod queries;
mod stop_requests;
mod writer;

use std::sync::Arc;

use qd_core::command::Command;
use qd_core::event::TaskSpec;
use qd_core::home;
use qd_core::names::TaskId;
use qd_core::principal::Principal;
use qd_core::settings::Settings;
use qd_core::task::Task;
use qd_core::workflow::Workflow;
use tokio::sync::oneshot;

pub(crate) use self::disk_reserve::DiskReserve;
pub use self::processor::CommandProcessor;
pub use self::queries::Queries;
pub(crate) use self::writer::Writer;
use crate::catalog::LoadedWorkflow;
use crate::{Error, Result};

/// A task after a commit, with its workflow.
#[derive(Debug, Clone)]
pub struct TaskUpdate {
    pub task: Arc<Task>,
    pub workflow: Arc<Workflow>,
}

/// A validated task that is ready to be written to the log.
#[derive(Debug)]
pub struct PreparedTask {
    pub id: TaskId,
    pub spec: TaskSpec,
    pub workflow: Arc<Workflow>,
    pub settings: Arc<Settings>,
}

pub enum WriteRequest {
    AddTask(Box<PreparedTask>, Principal),
    TaskCommand(TaskId, Box<Command>),
    Upgrade {
        id: TaskId,
        actor: Principal,
        to: Arc<LoadedWorkflow>,
        is_dry_run: bool,
    },
    HomeCommand(Principal, Box<home::Command>),
    /// Only re-evaluates the queues.
    ProcessQueues,
}

/// The task after a command, or `None` if there is no task to return.
pub type WriteResult = Result<Option<Arc<Task>>>;

type Message = (WriteRequest, oneshot::Sender<Reply>);

enum Reply {
    Completed(WriteResult),
    /// A stop request is in effect, but `cause` has kept it out of the log. `result` resolves once it is logged.
    Deferred {
        result: oneshot::Receiver<WriteResult>,
        cause: Error,
    },
}
