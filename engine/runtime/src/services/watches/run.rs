//! Executes one run of a watch, and logs its result.

use std::io;
use std::sync::Arc;

use qd_core::home::{Command, WatchResult};
use qd_core::names::{RunId, WatchName};
use qd_core::principal::Principal;
use qd_core::run::result::{Abort, RunnerResult};
use qd_workers::RunOutcome;
use qd_workers::protocol::run_spec::{ExecutionEnvironment, Operation, RunSpec};
use tokio_util::sync::CancellationToken;

use super::discovery;
use super::discovery::WatchScript;
use super::state_dir::WatchStateDir;
use crate::catalog::builtins::Builtins;
use crate::error::retry_forever;
use crate::interop::backlog::BacklogWriter;
use crate::machine::run_follower::RunFollower;
use crate::store::Writer;
use crate::{Error, Home, Result, Tokens};

#[derive(Clone)]
pub(crate) struct WatchExecutor {
    pub home: Home,
    pub builtins: &'static Builtins,
    pub tokens: Arc<Tokens>,
    pub writer: Writer,
    pub backlog: BacklogWriter,
}

impl WatchExecutor {
    /// Runs the logged `run` to completion, resuming it if an earlier daemon started it.
    pub async fn execute_run(&self, name: WatchName, run: RunId) {
        let run_directory = self.home.watch_run_directory(&name);
        let state_directory = WatchStateDir::new(run_directory.path(), run);
        let cancellation = CancellationToken::new();
        let follower = RunFollower::new(&run_directory, run, 0, &cancellation);
        let build_request = || async {
            let script = discovery::find_script(&self.home, self.builtins, &name)?;
            self.backlog.write().await?;
            run_blocking(&state_directory, WatchStateDir::begin).await?;
            Ok(self.build_watch_run_spec(script, &state_directory).into())
        };
        let to_failure = |reason: String| WatchResult::Failed { reason, stderr: String::new() };
        let result = match follower
            .follow_run(build_request, |_, _| async {})
            .await
            .map(|finished| finished.outcome)
        {
            Ok(RunOutcome::WatchFinished(succeeded @ WatchResult::Succeeded(_))) => {
                match run_blocking(&state_directory, WatchStateDir::commit).await {
                    Ok(()) => succeeded,
                    Err(error) => to_failure(format!("its state directory cannot be committed: {error}")),
                }
            }
            Ok(RunOutcome::WatchFinished(result)) => result,
            Ok(RunOutcome::Finished(ref run_result))
                if let RunnerResult::Aborted(Abort::Failed(fault)) = &**run_result =>
            {
                to_failure(fault.detail.clone())
            }
            Ok(_) => WatchResult::Lost,
            Err(error) => to_failure(error.message),
        };
        if !matches!(result, WatchResult::Succeeded(_)) {
            retry_forever(|| run_blocking(&state_directory, WatchStateDir::rollback)).await;
        }
        let end_command = Command::EndWatch { watch: name.clone(), run, result };
        retry_forever(|| self.writer.send_home_command(Principal::Watch(name.clone()), end_command.clone()))
            .await;
        if let Err(error) =
            run_directory.delete_run_files_and_transcript(run).and_then(|()| state_directory.delete_backup())
        {
            tracing::warn!(watch = %name, %error, "failed to remove the run's files");
        }
    }

    fn build_watch_run_spec(&self, script: WatchScript, state_directory: &WatchStateDir) -> RunSpec {
        let home = &self.home;
        let path = |path: &std::path::Path| path.display().to_string();
        let shared = [
            ("HOME", path(home.path())),
            ("BACKLOG", path(&home.backlog_path())),
            ("WATCH_NAME", script.name.to_string()),
            ("WATCH_STATE", path(&state_directory.directory)),
        ];
        let shared = ["QD", "FIRSTMATE"]
            .into_iter()
            .flat_map(|prefix| shared.clone().map(|(name, value)| (format!("{prefix}_{name}"), value)));
        let variables =
            shared.chain([(Home::TOKEN_VARIABLE.to_owned(), self.tokens.watch_token(&script.name))]);
        RunSpec {
            environment: ExecutionEnvironment {
                directory: home.path().to_owned(),
                variables: variables.map(|(name, value)| (name, Some(value))).collect(),
                sandbox: None,
            },
            services_boot_id: None,
            timeout: Some(script.header.timeout),
            operation: Operation::Watch { script: script.path, output_limit: script.header.output_limit },
        }
    }
}

async fn run_blocking(
    state_directory: &WatchStateDir,
    operation: fn(&WatchStateDir) -> io::Result<()>,
) -> Result<()> {
    let state_directory = state_directory.clone();
    Ok(tokio::task::spawn_blocking(move || operation(&state_directory)).await.map_err(Error::internal)??)
}
