//! Starts and stops a project's services. They have a separate runner, so they outlive the task's runs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use qd_core::limits::MAX_OUTPUT_TAIL_BYTES;
use qd_core::names::Commit;
use qd_core::run::result::{Abort, Fault, RunnerResult, WorktreeResult};
use qd_core::settings::CommandLine;
use qd_system::clock;
use qd_system::files::{self, PathContext};
use qd_system::git::Git;

use super::run::Run;
use crate::error::Result;

/// How a service command ended.
enum ServiceCommandResult {
    Succeeded,
    /// The tail of its output, followed by the reason.
    Failed(String),
}

/// Checks out `commit` for the service scripts. They run unsandboxed, so must not come from the worktree.
pub(super) async fn check_out_scripts(run: &Run, mirror: &Path, commit: &Commit) -> Result<()> {
    let git = Git::in_directory(run.worktree.directory()).with_config("core.hooksPath", "/dev/null");
    files::create_directory(git.directory())?;
    if !git.directory().join(".git").exists() {
        git.run(
            &[
                &["clone", "--quiet", "--shared", "--no-checkout", "--"].map(Path::new)[..],
                &[mirror, ".".as_ref()],
            ]
            .concat(),
        )
        .await?;
    }
    Ok(git.run(&["checkout", "--quiet", "--force", "--detach", commit.as_str()]).await.map(drop)?)
}

pub(super) async fn start_services(run: &Run, command: &CommandLine) -> Result<RunnerResult> {
    let Some(result) = run.stop_token.run_until_cancelled(run_service_command(run, command, false)).await
    else {
        return Ok(Abort::Stopped {}.into());
    };
    Ok(match result? {
        ServiceCommandResult::Succeeded => {
            WorktreeResult::ServicesStarted { boot_id: clock::read_boot_id()? }.into()
        }
        ServiceCommandResult::Failed(output) => {
            let summary = format!("The project's services, `{command}`, did not start.");
            Abort::Failed(Fault::new(summary, output)).into()
        }
    })
}

pub(super) async fn stop_services(
    run: &Run,
    command: Option<&CommandLine>,
    is_final: bool,
) -> Result<RunnerResult> {
    let mut stop_error = None;
    if let Some(command) = command
        && let ServiceCommandResult::Failed(output) = run_service_command(run, command, is_final).await?
    {
        stop_error = Some(format!("The project's `services.stop`, `{command}`, failed.\n{output}"));
    }
    // Any remaining process with this runner's marker variable was started by `start_services`.
    run.runner.process_tree.kill_with_orphans(None).await?;
    if is_final && stop_error.is_none() {
        files::remove_directory(&data_directory(run))?;
    }
    Ok(WorktreeResult::ServicesStopped { error: stop_error }.into())
}

fn data_directory(run: &Run) -> PathBuf {
    run.runner.run_directory.path().join("data")
}

async fn run_service_command(
    run: &Run,
    line: &CommandLine,
    is_final: bool,
) -> io::Result<ServiceCommandResult> {
    files::create_directory(&data_directory(run))?;
    // Use a file, because a server that writes to a pipe would be killed after this runner exits.
    let path = run.runner.run_directory.path().join("output.log");
    let output = File::options().create(true).append(true).open(&path).with_path(&path)?;
    let start = output.metadata()?.len();
    let mut command = run.worktree.build_command(line);
    command.env("QD_SERVICES_DIR", data_directory(run));
    if is_final {
        command.env("QD_TASK_ENDED", "1");
    }
    command.stdout(output.try_clone()?).stderr(output);
    let reason = match tokio::time::timeout(run.timeout.unwrap_or(Duration::MAX), command.status()).await {
        Ok(Ok(status)) if status.success() => return Ok(ServiceCommandResult::Succeeded),
        Ok(Ok(status)) => status.to_string(),
        Ok(Err(error)) => format!("the program cannot be started: {error}"),
        Err(_) => "the command timed out; it must exit once the servers are running in the background".into(),
    };
    let mut output = File::open(&path).with_path(&path)?;
    let mut tail = Vec::new();
    let end = output.metadata()?.len();
    output.seek(SeekFrom::Start(start.max(end.saturating_sub(MAX_OUTPUT_TAIL_BYTES as u64))))?;
    output.take(MAX_OUTPUT_TAIL_BYTES as u64).read_to_end(&mut tail)?;
    Ok(ServiceCommandResult::Failed(format!("{}[{reason}]", String::from_utf8_lossy(&tail))))
}
