//! Binds a task to its repository. A project's name can be reused, and its path can be edited or replaced.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use qd_core::event::DeliveryTarget;
use qd_core::names::{Commit, ProjectName};
use qd_core::task::Task;
use qd_delivery::{Checkout, DeliveryError, Mirror};

use crate::config::Config;
use crate::{Error, Home, Result};

/// Opens the checkout of `project` at `path`. If it is missing, the hint names the command that records a move.
pub(crate) async fn open_project_checkout(project: &ProjectName, path: &Path) -> Result<Checkout> {
    Checkout::open(path).await.map_err(|error| match error {
        DeliveryError::DirectoryNotFound(_) | DeliveryError::NotARepository { .. } => {
            Error::from(error).hint(format_move_hint(project))
        }
        error => error.into(),
    })
}

fn format_move_hint(project: &ProjectName) -> String {
    format!("if the repository has moved, run `qd project add NEW_PATH --name {project}`")
}

/// The home's mirrors. Each has one shared instance, because a `Mirror` serializes its own operations.
#[derive(Clone)]
pub(crate) struct Mirrors {
    home: Home,
    by_name: Arc<Mutex<HashMap<ProjectName, Arc<Mirror>>>>,
}

impl Mirrors {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), by_name: Arc::default() }
    }

    pub fn get(&self, name: &ProjectName) -> Arc<Mirror> {
        let mut by_name = self.by_name.lock();
        Arc::clone(
            by_name.entry(name.clone()).or_insert_with(|| Mirror::new(self.home.mirror_path(name)).into()),
        )
    }
}

/// What a task's events record about its repository.
pub(crate) struct TaskRepository<'a> {
    home: &'a Home,
    pub task: &'a Task,
    pub destination: &'a DeliveryTarget,
    /// The checkout's path in the task's latest settings.
    pub path: &'a Path,
}

impl<'a> TaskRepository<'a> {
    /// Returns `None` for a task with no project.
    pub fn new(home: &'a Home, task: &'a Task) -> Option<Self> {
        let destination = task.spec.destination.as_ref()?;
        Some(Self { home, task, destination, path: &task.settings.project.as_ref()?.path })
    }

    /// Opens the task's checkout. Fails if its path now holds another repository.
    pub async fn open_checkout(&self) -> Result<Checkout> {
        let checkout = open_project_checkout(&self.destination.project, self.path).await?;
        if self.has_history_in(&checkout).await? {
            return Ok(checkout);
        }
        let message = format!(
            "the repository at {} shares no history with task `{}`",
            self.path.display(),
            self.task.id
        );
        Err(Error::conflict(message).hint(format_move_hint(&self.destination.project)))
    }

    /// Whether `checkout` is the task's repository: at its recorded path, or moved from there.
    pub async fn matches_checkout(&self, checkout: &Checkout) -> Result<bool> {
        if !self.has_history_in(checkout).await? {
            return Ok(false);
        }
        // Clones and forks share history, so the one at the recorded path takes precedence.
        Ok(match self.open_checkout().await {
            Ok(recorded) => recorded.root() == checkout.root(),
            Err(_) => true,
        })
    }

    /// Fails unless the task's project name still refers to its repository. Forks and children inherit that name.
    pub async fn verify_project(&self, config: &Config) -> Result<()> {
        let name = &self.destination.project;
        let checkout = open_project_checkout(name, &config.get_project(name)?.path.0).await?;
        if self.matches_checkout(&checkout).await? {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "project `{name}` is now the repository at {}, but task `{}` belongs to the one that was at {}",
            checkout.root().display(),
            self.task.id,
            self.path.display()
        )))
    }

    pub fn get_mirror(&self) -> Mirror {
        Mirror::new(self.home.mirror_path(self.destination.mirror_name()))
    }

    /// Whether `checkout` has a commit of the task's base history. True if the log records no such commit.
    async fn has_history_in(&self, checkout: &Checkout) -> Result<bool> {
        let branch_state = self.task.git_state.branch_state();
        let base_commits = branch_state.into_iter().flat_map(qd_core::task::BranchState::base_candidates);
        let commits: Vec<Commit> = self.destination.root_commit.iter().chain(base_commits).cloned().collect();
        if commits.is_empty() || checkout.has_any_commit(&commits).await? {
            return Ok(true);
        }
        // A task from an older log has no `root_commit`, and may start at a commit that only the upstream has.
        let Some(branch_state) = branch_state else { return Ok(false) };
        let root_commits = self.get_mirror().list_root_commits(&branch_state.start).await?;
        Ok(checkout.has_any_commit(&root_commits).await?)
    }
}

/// Returns a separate name for the mirror and caches of `project`, if an unrelated repository has used its own.
pub(crate) async fn choose_mirror_name(
    home: &Home,
    project: &ProjectName,
    root_commit: &Commit,
) -> Result<Option<ProjectName>> {
    let separate_name = format!("{:.50}-{:.12}", project.as_str(), root_commit.as_str()).parse()?;
    if home.mirror_path(&separate_name).exists() {
        return Ok(Some(separate_name));
    }
    let mirror = Mirror::new(home.mirror_path(project));
    if mirror.path().exists() && !mirror.has_commit(root_commit).await? {
        return Ok(Some(separate_name));
    }
    Ok(None)
}
