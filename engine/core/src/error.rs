//! The errors with which a command is rejected. A rejected command changes nothing.

use crate::limits;
use crate::names::{Commit, EventName, HostName, InputName, MateName, Seq, TaskId};
use crate::principal::Principal;
use crate::status::Status;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum CommandError {
    #[error("the {0} is not authorized to do that")]
    Forbidden(Principal),
    #[error("the text is empty")]
    EmptyText,
    #[error("the text is longer than {} KiB", limits::MAX_TEXT_BYTES >> 10)]
    TextTooLong,
    #[error("the data is larger than {} KiB, or nests deeper than {}", limits::MAX_DATA_BYTES >> 10, limits::MAX_DATA_DEPTH)]
    DataTooLarge,
    #[error("a task can wait for at most {} others", limits::MAX_DEPENDENCIES)]
    TooManyDependencies,
    #[error("the workflow has no input `{name}`")]
    UnknownInput { name: InputName, suggestion: Option<String> },
    #[error("the workflow needs the input `{0}`")]
    MissingInput(InputName),
    #[error("the input `{}` is larger than {} KiB", .0, limits::MAX_INPUT_BYTES >> 10)]
    InputTooLarge(InputName),
    #[error("the input `{0}` must be {1}")]
    InvalidInputType(InputName, String),
    #[error("these tasks would wait for each other: {}", .0.iter().map(TaskId::as_str).collect::<Vec<_>>().join(" → "))]
    DependencyCycle(Vec<TaskId>),
    #[error("the text is longer than {} KiB", limits::MAX_PROPOSAL_BYTES >> 10)]
    ProposalTooLong,
    #[error("no suggestion or proposal with the number {0} is open")]
    NotPending(Seq),
    #[error("the second mate `{0}` does not have the task")]
    NotDelegated(MateName),
    #[error("its worktree is on the abandoned host `{0}`")]
    WorktreeOnAbandonedHost(HostName),
    #[error("the task has already started")]
    AlreadyStarted,
    #[error("{0}")]
    UnsafeUpgrade(String),
    #[error("`{0}` is the name of an outcome, a choice or a forge event, so it cannot be a signal")]
    ReservedSignal(EventName),
    #[error("the task has reached the limit of unhandled signals")]
    TooManySignals,
    #[error("the task has no worker, or none has been chosen yet")]
    NoWorker,
    #[error("the task is not in an agent step")]
    NotInAgentStep,
    #[error("{} steers are already pending for the worker", limits::MAX_PENDING_STEERS)]
    TooManySteers,
    #[error("the task's rule has no other candidate")]
    NoOtherCandidate,
    #[error("the watch is running")]
    WatchIsRunning,
    #[error("that pull request is not being followed")]
    NotFollowed,
    #[error("the task has ended: it is {0}")]
    Ended(Status),
    #[error("the task has not ended: it is {0}")]
    NotEnded(Status),
    #[error("the task is being merged at this moment")]
    Merging,
    #[error("the task is not waiting for approval: it is {0}")]
    NothingToApprove(Status),
    #[error("the commit that waits for approval is {open}, not {given}")]
    CommitMismatch { open: Commit, given: String },
    #[error("that question has been resolved, and another was asked since")]
    StaleDecision,
    #[error("the task has no open question: it is {0}")]
    NothingToAnswer(Status),
    #[error("an answer cannot approve a merge")]
    AnswerToMerge,
    #[error("`{given}` is not one of the choices")]
    UnknownChoice { given: String, choices: Vec<String> },
}
