//! The inputs that every executor has, and the errors for inputs that are missing.

use qd_core::event::{DeliveryTarget, ForgeRemotes};
use qd_core::names::{Branch, Class, RunId, StateName, TaskId};
use qd_core::policy::target::RunTarget;
use qd_core::run::job::Job;
use qd_core::settings::Project;
use qd_core::task::{BranchState, Run, Task, WorkerSession};
use qd_core::workflow::{Action, Workflow};

use crate::home::task_paths::TaskPaths;
use crate::{Error, ErrorKind, Home};

/// One run, with a snapshot of its task from when the run was started or resumed.
#[derive(Clone, Copy)]
pub(super) struct JobContext<'a> {
    pub home: &'a Home,
    pub task: &'a Task,
    pub workflow: &'a Workflow,
    pub run: &'a Run,
    /// The worktree of the run. In a recovery, it is not the task's current worktree.
    pub target: &'a RunTarget,
}

/// A run that contradicts its task or its runner, which implies a bug or a faulty host.
#[derive(Debug, thiserror::Error)]
pub(super) enum ExecutorError {
    #[error("job `{}` requires `{field}`, which is not set on task `{task_id}`", get_kind(.job))]
    MissingField { task_id: TaskId, job: Box<Job>, field: &'static str },
    #[error("job `{}` cannot run in state `{state}` of task `{task_id}`", get_kind(.job))]
    UnexpectedState { task_id: TaskId, job: Box<Job>, state: StateName },
    #[error("run {run_id} of task `{task_id}` returned an outcome that job `{}` cannot have", get_kind(.job))]
    UnexpectedOutcome { task_id: TaskId, run_id: RunId, job: Box<Job> },
    #[error("the runner of task `{task_id}` exited during job `{}` {attempt_count} times", get_kind(.job))]
    RunnerLost { task_id: TaskId, job: Box<Job>, attempt_count: usize },
}

/// Returns the name that `job` has in the log.
fn get_kind(job: &Job) -> String {
    serde_json::json!(job)["kind"].as_str().unwrap_or_default().to_owned()
}

impl From<ExecutorError> for Error {
    fn from(error: ExecutorError) -> Self {
        Self::from_source(ErrorKind::Internal, error)
    }
}

impl<'a> JobContext<'a> {
    /// Returns `value`, which is the task's `field`, or an error if it is not set.
    pub fn require<T>(&self, value: Option<T>, field: &'static str) -> Result<T, ExecutorError> {
        value.ok_or_else(|| ExecutorError::MissingField {
            task_id: self.task.id.clone(),
            job: self.run.job.clone().into(),
            field,
        })
    }

    pub fn delivery_target(&self) -> Result<&'a DeliveryTarget, ExecutorError> {
        self.require(self.task.spec.destination.as_ref(), "spec.destination")
    }

    pub fn project(&self) -> Result<&'a Project, ExecutorError> {
        self.require(self.task.settings.project.as_ref(), "settings.project")
    }

    pub fn branch_state(&self) -> Result<&'a BranchState, ExecutorError> {
        self.require(self.target.branch_state.as_ref(), "branch_state")
    }

    pub fn worker_session(&self, class: Option<&Class>) -> Result<&'a WorkerSession, ExecutorError> {
        self.require(self.task.crew.get_session(class), "crew.sessions")
    }

    pub fn forge_remotes(&self) -> Result<&'a ForgeRemotes, ExecutorError> {
        self.require(self.delivery_target()?.forge.as_ref(), "spec.destination.forge")
    }

    /// Returns the forge remotes if the workflow delivers by pull request.
    pub fn delivery_forge(&self) -> Result<Option<&'a ForgeRemotes>, ExecutorError> {
        let forge = self.delivery_target()?.forge.as_ref();
        Ok(if self.workflow.has_action(Action::OpenPr) { forge } else { None })
    }

    /// Returns the task's branch on the remote. It differs from the local name if that was already in use.
    pub fn remote_branch(&self) -> Result<&'a Branch, ExecutorError> {
        match self.task.git_state.remote_branch() {
            Some(branch) => Ok(branch),
            None => Ok(&self.delivery_target()?.branch),
        }
    }

    /// Returns the paths on the machine that has the worktree.
    pub fn paths(&self) -> TaskPaths<'a> {
        self.home.assignment_paths(self.task, self.target.assignment.as_ref())
    }
}
