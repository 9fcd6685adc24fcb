//! Prepares interactive sessions in a task's sandbox.

use std::sync::Arc;

use qd_api::tasks::ShellLaunch;
use qd_core::names::TaskId;
use qd_core::policy::target::RunTarget;
use qd_core::settings::{CommandLine, SandboxMode};
use qd_workers::InteractiveSession;

use crate::config::ConfigFile;
use crate::executor::runner::environment::{EnvironmentBuilder, ProcessRole};
use crate::machine::Machines;
use crate::store::Queries;
use crate::{Error, Home, Result, quota};

#[derive(Clone)]
pub struct ShellService {
    pub(crate) home: Home,
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) queries: Queries,
    pub(crate) machines: Machines,
}

impl ShellService {
    /// Prepares an interactive session in task `id`. It runs `program`, or a shell if that is `None`.
    pub async fn prepare_interactive_session(
        &self,
        id: &TaskId,
        mut program: Option<CommandLine>,
        has_terminal: bool,
    ) -> Result<ShellLaunch> {
        let mut task = self.queries.get_task(id)?;
        task.settings = self.config.load()?.resolve_task_settings(&task).into();
        let worker_session = task.crew.current_session();
        let paths = self.home.task_paths(&task);
        let sandbox = task.settings.project.as_ref().map_or(SandboxMode::Off, |project| project.sandbox);
        let cswap = quota::Cswap::for_task(&task);
        let config = self.config.load_or_default();
        let target = RunTarget::from_task(&task);
        let session = InteractiveSession {
            environment: EnvironmentBuilder::new(&self.home, &config, &task, &target)
                .build(task.last_run, ProcessRole::Worktree)?,
            run_directory: paths.run_directory.path().to_owned(),
            harness: worker_session.and_then(|worker_session| worker_session.harness.clone()),
            pool_command: cswap.configure_launch(
                worker_session.and_then(|worker_session| worker_session.slot),
                sandbox,
                program.as_mut(),
            ),
            program,
        };
        let Some(assignment) = task.placement.assignment() else {
            return Ok(ShellLaunch::Local(serde_json::to_value(&session).map_err(Error::internal)?));
        };
        let relay = self.machines.connect_now(id, assignment).await?;
        // Sent as a file, because the variables may be secrets and other users can read a command line.
        let file = tempfile::tempfile_in(self.home.state_dir())?;
        let path = paths.run_directory.session_spec_path();
        serde_json::to_writer(&file, &session).map_err(Error::internal)?;
        relay.put_file(file, path.clone()).await?;
        let argv = relay.build_interactive_argv(has_terminal, &[&path.to_string_lossy()])?;
        Ok(ShellLaunch::Remote(CommandLine::from_argv(
            &argv[0],
            &argv[1..].iter().map(String::as_str).collect::<Vec<_>>(),
        )))
    }
}
