//! A task's exclusive resources: ports, a unique name and the project's services.

use serde::{Deserialize, Serialize};

use super::Task;
use crate::run::job::{Job, WorktreeJob};
use crate::run::result::{Abort, HostResult, Lease, RunResult, WorktreeResult};
use crate::settings::{Services, Settings};
use crate::template::Variables;

/// The names that a project's `env` may use.
pub const ENV_VARIABLES: [&str; 3] = ["port", "name", "id"];

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServicesState {
    lease: Option<Lease>,
    running: Option<RunningServices>,
    /// The error of the last `stop` command.
    stop_error: Option<String>,
}

/// Services that were started, or were about to be, and must therefore be stopped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunningServices {
    /// The commands as configured at start time, since only that `stop` is known to undo that `start`.
    pub services: Services,
    /// The machine's boot id when the services started. `None` if it is unknown whether they are running.
    pub boot_id: Option<String>,
}

impl ServicesState {
    pub fn lease(&self) -> Option<&Lease> {
        self.lease.as_ref()
    }

    pub fn running(&self) -> Option<&RunningServices> {
        self.running.as_ref()
    }

    pub fn stop_error(&self) -> Option<&str> {
        self.stop_error.as_deref()
    }

    /// Returns the next job that must finish before the services in `settings` are known to be running.
    pub(crate) fn next_job(&self, settings: &Settings) -> Option<WorktreeJob> {
        match &self.running {
            None if settings.services().is_some() => Some(WorktreeJob::StartServices),
            Some(RunningServices { boot_id: None, .. }) => Some(WorktreeJob::StopServices),
            None | Some(_) => None,
        }
    }

    pub(super) fn take_running(&mut self) -> Option<RunningServices> {
        self.running.take()
    }

    pub(super) fn release_lease(&mut self) {
        self.lease = None;
    }

    pub(super) fn on_run_started(&mut self, job: &Job, settings: &Settings) {
        if *job == Job::Worktree(WorktreeJob::StartServices) {
            self.running = settings
                .services()
                .map(|services| RunningServices { services: services.clone(), boot_id: None });
        }
    }

    /// Applies the `result` of `job`, even if its run was superseded.
    pub(super) fn apply_run_result(&mut self, job: &Job, result: &RunResult) {
        match result {
            RunResult::Host(HostResult::Leased(lease)) => self.lease = Some(lease.clone()),
            RunResult::Worktree(WorktreeResult::ServicesStarted { boot_id }) => {
                self.set_boot_id(Some(boot_id.clone()));
            }
            // The cause that ended the runner may also have ended the services.
            RunResult::Worktree(WorktreeResult::ServicesLost {}) | RunResult::Aborted(Abort::Lost {}) => {
                self.set_boot_id(None);
            }
            RunResult::Worktree(WorktreeResult::ServicesStopped { error }) => {
                self.running = None;
                self.stop_error.clone_from(error);
            }
            RunResult::Aborted(Abort::Stopped {}) => {}
            // However else it ends, `StopServices` is not retried.
            _ => {
                if *job == Job::Worktree(WorktreeJob::StopServices) {
                    self.running = None;
                }
            }
        }
    }

    fn set_boot_id(&mut self, boot_id: Option<String>) {
        if let Some(running) = &mut self.running {
            running.boot_id = boot_id;
        }
    }
}

impl Task {
    pub fn env_variables(&self, lease: &Lease) -> Variables {
        Variables::default()
            .with("port", lease.port)
            .with("name", lease.name.as_str())
            .with("id", self.id.as_str())
    }
}
