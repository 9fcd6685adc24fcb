//! The paths of a task's files on the machine that has its worktree.

use std::path::{Path, PathBuf};

use qd_core::task::{HostAssignment, HostPaths, Task};
use qd_workers::RunDirectory;

use crate::Home;

pub(crate) struct TaskPaths<'a> {
    /// The local home or, on a host, this home's directory there.
    pub home: Home,
    pub run_directory: RunDirectory,
    pub worktree: PathBuf,
    pub host_paths: Option<&'a HostPaths>,
}

impl Home {
    pub(crate) fn task_paths<'a>(&self, task: &'a Task) -> TaskPaths<'a> {
        self.assignment_paths(task, task.placement.assignment())
    }

    /// Returns the paths of `task` under `assignment`, or its local paths if the host's are not known.
    pub(crate) fn assignment_paths<'a>(
        &self,
        task: &Task,
        assignment: Option<&'a HostAssignment>,
    ) -> TaskPaths<'a> {
        let Some(HostAssignment { id: assignment_id, paths: Some(host_paths), .. }) = assignment else {
            return TaskPaths {
                home: self.clone(),
                run_directory: self.run_directory(task),
                worktree: self.worktree_path(&task.id),
                host_paths: None,
            };
        };
        let home = Self::from_host_paths(host_paths);
        let with_assignment_suffix =
            |path: &Path| PathBuf::from(format!("{}-{assignment_id}", path.display()));
        TaskPaths {
            run_directory: RunDirectory::new(with_assignment_suffix(home.run_directory(task).path())),
            worktree: with_assignment_suffix(&home.worktree_path(&task.id)),
            home,
            host_paths: Some(host_paths),
        }
    }
}

impl TaskPaths<'_> {
    /// Returns `local_checkout` for a local task. On a host, returns the services' checkout of the target.
    pub fn checkout_path(&self, local_checkout: &Path) -> PathBuf {
        self.host_paths.map_or_else(
            || local_checkout.to_owned(),
            |_| self.run_directory.services_directory().path().join("checkout"),
        )
    }

    /// Maps a `path` under the local user's home directory to the same path under the host user's.
    pub fn translate_path(&self, path: &Path) -> PathBuf {
        let host_path =
            || Some(self.host_paths?.user_home_dir.join(path.strip_prefix(std::env::home_dir()?).ok()?));
        host_path().unwrap_or_else(|| path.to_owned())
    }
}
