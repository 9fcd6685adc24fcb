//! The directory layout of a home.

mod absolute_path;
mod guard;
pub(crate) mod task_paths;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod tokens;

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use qd_api::view::TaskView;
use qd_core::names::{ProjectName, TaskId, WatchName};
use qd_core::task::{HostPaths, Task};
use qd_forge::ForgeRegistry;
use qd_state::Reader;
use qd_system::files;
use qd_workers::RunDirectory;

pub(crate) use self::absolute_path::AbsolutePath;
pub use self::guard::HomeGuard;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub const PATH_VARIABLE: &str = "QD_HOME";
    /// The environment variable that passes a token to a process. If it is set, no other token is used.
    pub const TOKEN_VARIABLE: &str = "QD_TOKEN";

    /// Returns the home at `path`, or else the default in the user's data directory. It need not exist yet.
    pub fn locate(path: Option<&Path>) -> Result<Self> {
        let path = match path.filter(|path| !path.is_empty()) {
            Some(path) => std::path::absolute(path)?,
            None => etcetera::base_strategy::choose_native_strategy()
                .map_err(|error| Error::invalid(error).hint("set QD_HOME"))?
                .data_dir()
                .join("quarterdeck"),
        };
        // The home's paths are written to JSON and to colon-separated lists.
        if path.to_str().is_none_or(|path| path.contains([':', '\n'])) {
            return Err(Error::invalid(format!("{} cannot be a home", path.display()))
                .hint("use a UTF-8 path with no colon in it"));
        }
        Ok(Self(path))
    }

    /// Returns the directory in which a host stores the files of other homes. `directory` may start with
    /// `~/`.
    pub fn host_root_dir(directory: Option<&str>) -> Result<PathBuf> {
        const DIRECTORY_NAME: &str = "quarterdeck-hosts";
        match directory {
            Some(directory) => Ok(AbsolutePath::try_from(PathBuf::from(directory))
                .map_err(Error::invalid)?
                .0
                .join(DIRECTORY_NAME)),
            None => Ok(Self::locate(None)?.0.with_file_name(DIRECTORY_NAME)),
        }
    }

    pub(crate) fn from_host_paths(host_paths: &HostPaths) -> Self {
        Self(host_paths.directory.clone())
    }

    /// Creates the home's directories, accessible only to their owner.
    pub fn create_directories(&self) -> Result<()> {
        [self.state_dir(), self.0.join("config"), self.workflows_dir(), self.watches_dir()]
            .iter()
            .try_for_each(|directory| files::create_directory(directory))?;
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config_path(&self) -> PathBuf {
        self.0.join("config/config.toml")
    }

    pub fn rules_path(&self) -> PathBuf {
        self.0.join("config/crew-dispatch.json")
    }

    /// Returns the file that caches the quota samples reported by harnesses.
    pub(crate) fn quota_samples_path(&self, machine: Option<&str>) -> PathBuf {
        self.state_dir().join(machine.map_or("gauges.json".into(), |name| format!("gauges/{name}.json")))
    }

    /// Returns the empty working directory of the routing classifier.
    pub(crate) fn classifier_dir(&self) -> PathBuf {
        self.state_dir().join("classifier")
    }

    pub fn workflows_dir(&self) -> PathBuf {
        self.0.join("workflows")
    }

    pub fn watches_dir(&self) -> PathBuf {
        self.0.join("watches")
    }

    /// Returns the shared cache directory for forge rate limits and immutable responses.
    pub fn forge_cache_dir(&self) -> PathBuf {
        self.state_dir().join("forges")
    }

    pub fn forge_registry(&self) -> ForgeRegistry {
        ForgeRegistry::new(self.forge_cache_dir())
    }

    pub(crate) fn backlog_path(&self) -> PathBuf {
        self.0.join("data/backlog.md")
    }

    pub fn report_path(&self, task: &TaskId) -> PathBuf {
        self.0.join(format!("data/{task}/report.md"))
    }

    pub(crate) fn mate_prompt_path(&self) -> PathBuf {
        self.0.join("config/charter.md")
    }

    pub fn captain_instructions_path(&self) -> PathBuf {
        self.0.join("data/captain.md")
    }

    pub fn learnings_path(&self) -> PathBuf {
        self.0.join("data/learnings.md")
    }

    pub(crate) fn dismissals_path(&self) -> PathBuf {
        self.0.join("data/suggestions-dismissed.md")
    }

    /// Returns the mate's working directory. No task id starts with `_`, so no report is written there.
    pub(crate) fn mate_dir(&self) -> PathBuf {
        self.0.join("data/_mate")
    }

    /// Returns the mate's run directory, which has the same layout as a task's.
    pub(crate) fn mate_run_directory(&self) -> RunDirectory {
        RunDirectory::new(self.state_dir().join("tasks/mate"))
    }

    pub(crate) fn uploads_dir(&self) -> PathBuf {
        self.0.join("uploads")
    }

    /// Returns the file that stores the sequence number of the last notified event.
    pub(crate) fn notification_cursor_path(&self) -> PathBuf {
        self.state_dir().join("notified")
    }

    /// Returns the file with the suffix that distinguishes a restored home from the original and other
    /// restores.
    pub(crate) fn restore_suffix_path(&self) -> PathBuf {
        self.state_dir().join("surname")
    }

    /// Returns the lock file held while mirrors are copied or repacked. Repacking moves files that a copy
    /// needs.
    pub(crate) fn mirrors_lock_path(&self) -> PathBuf {
        self.state_dir().join("mirrors.lock")
    }

    pub(crate) fn builtin_watch_path(&self, name: &str) -> PathBuf {
        self.state_dir().join("builtin-watches").join(name)
    }

    pub(crate) fn watch_run_directory(&self, watch: &WatchName) -> RunDirectory {
        RunDirectory::new(self.state_dir().join("watches").join(watch.as_str()))
    }

    pub fn log_path(&self) -> PathBuf {
        self.state_dir().join("log.db")
    }

    pub fn socket_path(&self) -> PathBuf {
        self.state_dir().join("socket")
    }

    pub fn token_path(&self) -> PathBuf {
        self.state_dir().join("token")
    }

    pub fn daemon_lock_path(&self) -> PathBuf {
        self.state_dir().join("daemon.lock")
    }

    pub fn log_dir(&self) -> PathBuf {
        self.state_dir().join("traces")
    }

    pub(crate) fn port_path(&self) -> PathBuf {
        self.state_dir().join("port")
    }

    pub(crate) fn config_lock_path(&self) -> PathBuf {
        self.state_dir().join("config.lock")
    }

    pub(crate) fn toolchain_path(&self, project: &ProjectName) -> PathBuf {
        self.state_dir().join(format!("toolchains/{project}.json"))
    }

    pub(crate) fn mirror_path(&self, project: &ProjectName) -> PathBuf {
        self.0.join(format!("repos/{project}.git"))
    }

    pub(crate) fn cache_dir(&self, project: &ProjectName) -> PathBuf {
        self.0.join("caches").join(project.as_str())
    }

    /// Returns the directories that workers must not read.
    pub(crate) fn private_dirs(&self) -> [PathBuf; 4] {
        ["state", "worktrees", "caches", "uploads"].map(|name| self.0.join(name))
    }

    pub(crate) fn worktree_path(&self, task: &TaskId) -> PathBuf {
        self.0.join("worktrees").join(task.as_str())
    }

    /// Builds the user-facing view of `task`.
    pub fn build_task_view(&self, task: &Task, log: &Reader) -> qd_state::Result<TaskView> {
        let view =
            TaskView::from_task(task, &*log.get_task_workflow(task)?, || self.task_paths(task).worktree);
        Ok(TaskView { report: view.report.as_ref().map(|_| self.report_path(&task.id)), ..view })
    }

    /// Returns the stdin file of the task's command step: the previous step's stdout. For the first step of a
    /// fork, that file belongs to the original task.
    pub(crate) fn stdin_path(&self, task: &Task) -> Option<PathBuf> {
        if let Some(run) = task.step_state.stdin_run() {
            return Some(self.run_directory(task).stdout_path(run));
        }
        if task.children.planned_count() > 0 {
            return None;
        }
        Some(self.0.join(task.spec.fork.as_ref()?.stdin.as_ref()?))
    }

    /// Returns the run directory of `task`. The creation time in its name prevents reusing the runs of an
    /// earlier task with the same id after the log was replaced.
    pub fn run_directory(&self, task: &Task) -> RunDirectory {
        RunDirectory::new(self.state_dir().join(format!(
            "tasks/{}-{}",
            task.id,
            task.created.at.as_millisecond()
        )))
    }

    pub(crate) fn state_dir(&self) -> PathBuf {
        self.0.join("state")
    }
}
