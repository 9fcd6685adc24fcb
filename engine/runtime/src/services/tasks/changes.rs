//! A task's recorded change: its diff, and its branch in the captain's repository.

use qd_api::tasks::GetDiff;
use qd_api::view::TaskView;
use qd_core::event::DeliveryTarget;
use qd_core::names::TaskId;
use qd_core::task::{BranchState, Task};
use qd_delivery::Diff;

use super::TaskService;
use crate::repository::TaskRepository;
use crate::{Error, Result};

impl TaskService {
    /// Returns the diff of the recorded change of task `id`. It includes the patch if `with_patch` is set.
    pub async fn get_diff(&self, id: &TaskId, with_patch: bool) -> Result<Diff> {
        self.compute_diff(&self.queries.get_task(id)?, with_patch).await
    }

    /// Returns the diff of `task`, which may be a historical snapshot.
    pub async fn compute_diff(&self, task: &Task, with_patch: bool) -> Result<Diff> {
        if let Some(diff) = self.forwarder.fetch_remote(task, &GetDiff { patch: Some(with_patch) }).await? {
            if Some(&diff.commit) != task.commit() {
                let message =
                    format!("the task has another commit in the second mate's home: {}", diff.commit.short());
                return Err(Error::conflict(message).hint("request the diff again"));
            }
            return Ok(diff);
        }
        let (destination, branch_state) = require_recorded_commit(task)?;
        let mirror = self.mirrors.get(destination.mirror_name());
        let patch = if with_patch { Some(mirror.get_patch(&branch_state.head).await?) } else { None };
        Ok(Diff { patch, ..mirror.summarize_diff(&branch_state.head).await? })
    }

    /// Points the task's branch in the captain's repository at its recorded commit. Fails if that would lose
    /// one of the captain's commits.
    pub async fn export_task_branch(&self, id: &TaskId) -> Result<TaskView> {
        let mut task = self.queries.get_task(id)?;
        task.settings = self.config.load_or_default().resolve_task_settings(&task).into();
        let (destination, branch_state) = require_recorded_commit(&task)?;
        let repository = TaskRepository::new(&self.home, &task)
            .ok_or_else(|| Error::internal("the task has no project"))?;
        let mirror = self.mirrors.get(destination.mirror_name());
        repository
            .open_checkout()
            .await?
            .export_preview_branch(&mirror, &destination.branch, &branch_state.head.commit)
            .await?;
        self.queries.build_task_view(&task)
    }
}

fn require_recorded_commit(task: &Task) -> Result<(&DeliveryTarget, &BranchState)> {
    if let Some(delegation) = &task.spec.delegation {
        return Err(Error::task_delegated(&task.id, &delegation.mate));
    }
    let no_commit_error = || {
        Error::conflict(format!("task `{}` has no commit: it has no project, or has not started", task.id))
    };
    task.spec.destination.as_ref().zip(task.git_state.branch_state()).ok_or_else(no_commit_error)
}
