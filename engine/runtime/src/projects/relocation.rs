//! Detects the checkout paths and target branches that a project's tasks still record after a move or a rename.

use std::collections::BTreeSet;

use qd_core::names::{Branch, ProjectName};
use qd_core::task::Task;
use qd_core::text::format_list;
use qd_core::workflow::Action;
use qd_delivery::Checkout;
use qd_state::TaskFilter;

use crate::repository::TaskRepository;
use crate::store::history;
use crate::{Error, Home, Result};

/// Returns the tasks of `project` that are live or still have a worktree.
pub(super) fn list_open_tasks(home: &Home, project: &ProjectName) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    let Some(log) = history::open_log(home)? else { return Ok(tasks) };
    log.for_each_task(TaskFilter::All, |task| {
        let is_in_project =
            task.spec.destination.as_ref().is_some_and(|destination| destination.project == *project);
        if is_in_project && (task.is_live() || task.git_state.is_present()) {
            tasks.push(task);
        }
        Ok(())
    })?;
    Ok(tasks)
}

/// The stale paths and targets that open tasks still record.
#[derive(Debug, Default)]
pub(super) struct Relocation {
    pub old_paths: BTreeSet<String>,
    pub old_targets: BTreeSet<String>,
}

impl Relocation {
    /// Compares the tasks of `project` with `checkout`. Fails if a live one belongs to another repository.
    pub async fn detect(
        home: &Home,
        project: &ProjectName,
        checkout: &Checkout,
        configured_target: Option<&Branch>,
    ) -> Result<Self> {
        let mut relocation = Self::default();
        let mut foreign_tasks = Vec::new();
        let tasks = list_open_tasks(home, project)?;
        for repository in tasks.iter().filter_map(|task| TaskRepository::new(home, task)) {
            if !repository.matches_checkout(checkout).await? {
                if repository.task.terminal_status().is_none() {
                    foreign_tasks.push(&repository.task.id);
                }
                continue;
            }
            if !repository.path.canonicalize().is_ok_and(|path| path == checkout.root()) {
                relocation.old_paths.insert(repository.path.display().to_string());
                let mirror = repository.get_mirror();
                if mirror.path().exists() {
                    mirror.link_lfs_store(checkout)?;
                }
            }
            if is_target_stale(home, &repository, checkout, configured_target).await? {
                relocation.old_targets.insert(repository.destination.target.to_string());
            }
        }
        if foreign_tasks.is_empty() {
            return Ok(relocation);
        }
        let message = format!(
            "project `{project}` has live tasks in a repository other than {}: {}",
            checkout.root().display(),
            format_list(foreign_tasks)
        );
        Err(Error::conflict(message).hint("finish or cancel them, or choose another name with `--name`"))
    }
}

async fn is_target_stale(
    home: &Home,
    repository: &TaskRepository<'_>,
    checkout: &Checkout,
    configured_target: Option<&Branch>,
) -> Result<bool> {
    let TaskRepository { task, destination, .. } = *repository;
    let Some(log) = history::open_log(home)? else { return Ok(false) };
    let opens_pr = log.get_task_workflow(task)?.has_action(Action::OpenPr);
    // A continued pull request has its own base branch, which the checkout may never have fetched.
    if opens_pr && destination.uses_existing_branch && configured_target != Some(&destination.target) {
        return Ok(false);
    }
    if checkout.is_branch_deleted(&destination.target).await? {
        return Ok(true);
    }
    // A pull request targets the remote's branch, which a local rename does not affect.
    Ok(!opens_pr && checkout.is_branch_renamed(&destination.target).await?)
}
