//! Executes each kind of operation.

mod capture;
mod clean;
mod commands;

use std::fs::File;

use qd_core::run::result::WorktreeResult;
use qd_system::{clock, files};

use super::run::Run;
use super::{services, turn, watch_script};
use crate::error::Result;
use crate::protocol::RunOutcome;
use crate::protocol::run_spec::Operation;
use crate::worktree::{self, artifacts};

pub(super) async fn execute_operation(
    run: &Run,
    operation: Operation,
    archive: Option<File>,
) -> Result<RunOutcome> {
    if let Some(boot_id) = &run.services_boot_id
        && *boot_id != clock::read_boot_id()?
    {
        return Ok(WorktreeResult::ServicesLost {}.into());
    }
    match &operation {
        Operation::Prepare(_)
        | Operation::Clean(_)
        | Operation::Watch { .. }
        | Operation::StartServices(_)
        | Operation::StartServicesFrom { .. }
        | Operation::StopServices { .. } => {}
        Operation::Command(command) if command.is_scratch => {
            files::create_directory(run.worktree.directory())?;
        }
        _ if !run.worktree.directory().exists() => return Ok(WorktreeResult::WorktreeMissing {}.into()),
        _ => {
            run.worktree.clear_stale_lock().await?;
            if artifacts::has_interrupted_check(&run.worktree) {
                run.stash_artifacts().await?;
            }
        }
    }
    let result = match operation {
        Operation::Prepare(spec) => worktree::prepare(&run.worktree, spec, archive).await?,
        Operation::Setup(command) => commands::run_setup(run, &command).await?,
        Operation::Turn(spec) => turn::run_turn(run, &spec).await?,
        Operation::Command(command) => commands::run_command(run, &command).await?,
        Operation::Check { command, commit } => commands::run_check(run, command, commit).await?,
        Operation::Capture(spec) => return capture::capture(run, &spec).await,
        Operation::Checkout { from, to, branch_context } => {
            run.worktree.reset_to(&from, to, &branch_context).await?
        }
        Operation::PrePush(spec) => commands::run_pre_push_hook(run, spec).await?,
        Operation::Watch { script, output_limit } => {
            return Ok(RunOutcome::WatchFinished(watch_script::run_watch(run, &script, output_limit).await?));
        }
        Operation::Clean(spec) => clean::clean(run, &spec).await?,
        Operation::StartServices(command) => services::start_services(run, &command).await?,
        Operation::StartServicesFrom { command, mirror, commit } => {
            services::check_out_scripts(run, &mirror, &commit).await?;
            services::start_services(run, &command).await?
        }
        Operation::StopServices { command, is_final } => {
            services::stop_services(run, command.as_ref(), is_final).await?
        }
    };
    Ok(result.into())
}
