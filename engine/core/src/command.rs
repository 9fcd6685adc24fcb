//! The commands that a task accepts.

use std::sync::Arc;

use crate::error::CommandError;
use crate::event::{Outage, RecoveryResult, Signal};
use crate::forge::{PrObservation, PrRef};
use crate::limits;
use crate::names::{Effort, HarnessName, HostName, Model, RunId, Seq, TaskId};
use crate::principal::Principal;
use crate::run::result::{Progress, RunResult};
use crate::status::TerminalStatus;
use crate::task_spec::{ChildResult, ParentLink};
use crate::workflow::Workflow;

/// A request from the captain, the mate or a watch.
#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    Signal(Signal),
    /// Approves the open merge decision. If `commit` is set, it must be a prefix of the decision's commit
    /// hash.
    Approve {
        commit: Option<String>,
    },
    Revise {
        text: String,
    },
    Answer {
        text: String,
        /// The sequence number of the event that raised the decision being answered.
        decision_seq: Option<Seq>,
    },
    AddDependencies {
        after: Vec<TaskId>,
    },
    Hold,
    Release {
        capture_worktree: bool,
    },
    Steer {
        text: String,
    },
    Interrupt,
    Resume,
    Relaunch {
        note: Option<String>,
    },
    /// Switches to another worker. If `harness` is `None`, the rule's next candidate is used.
    Failover {
        harness: Option<HarnessName>,
        model: Option<Model>,
        effort: Option<Effort>,
    },
    OverrideLimit,
    Cancel,
    Archive,
    Clean {
        discard: bool,
    },
}

/// A command that only the engine sends. No `Request` can be converted into one.
#[derive(Debug, Clone, PartialEq)]
pub enum InternalCommand {
    DependencyEnded {
        task: TaskId,
        status: TerminalStatus,
    },
    ChildEnded {
        parent_link: ParentLink,
        result: Box<ChildResult>,
    },
    /// The parent has left the step that spawned this task.
    Orphaned,
    /// The pool is above its reserve again, or the captain has allowed all tasks to use the reserve.
    PoolAvailable,
    /// The resource that the task is queued for is available.
    Admit,
    /// Assigns a host that has free capacity and matches the name or label that the task is queued for.
    AssignHost(HostName),
    /// A run lost its connection to the host or second mate, or regained it if `outage` is `None`.
    ReachabilityChanged {
        run: RunId,
        outage: Option<Outage>,
    },
    /// The log has been restored from a backup.
    Restored,
    /// Recovery of an abandoned host assignment has finished.
    HostRecovered {
        assignment_id: Seq,
        recovery: RecoveryResult,
    },
    /// The state's deadline, or the end of a pause, may have passed.
    Expire,
    /// The next line of a run's journal. `offset` is zero-based.
    Progress {
        run: RunId,
        offset: u32,
        progress: Progress,
    },
    FinishRun {
        run: RunId,
        result: RunResult,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Request(Principal, Request),
    InternalCommand(InternalCommand),
    /// Upgrades the task from the given workflow to `Context::workflow`.
    Upgrade(Principal, Arc<Workflow>),
    /// The result of polling the task's pull request.
    ObservePr(Principal, PrRef, PrObservation),
}

/// Rejects user `text` that is blank or longer than `MAX_TEXT_BYTES`.
pub(crate) fn validate_text(text: &str) -> Result<(), CommandError> {
    if text.len() > limits::MAX_TEXT_BYTES {
        return Err(CommandError::TextTooLong);
    }
    if text.trim().is_empty() {
        return Err(CommandError::EmptyText);
    }
    Ok(())
}
