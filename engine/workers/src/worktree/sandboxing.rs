//! Builds a worktree's sandbox for what will run in it.

use std::io;

use qd_core::settings::{CommandLine, Harness};
use qd_sandbox::{ProgramAccess, Sandbox, SandboxConfig};
use qd_system::process::ProcessContext;

use crate::RunDirectory;
use crate::harness::home::HarnessHome;
use crate::harness::sandboxing as harness_rules;
use crate::protocol::run_spec::{CleanSpec, CommandSpec, Operation, SandboxSpec};

/// Describes what will run in a worktree.
#[derive(Default, Clone, Copy)]
pub(crate) struct Workload<'a> {
    pub harness: Option<&'a Harness>,
    /// Runs the harness under one account of the pool.
    pub pool_command: Option<&'a CommandLine>,
    pub command: Option<&'a CommandLine>,
    /// See [`ProgramAccess::is_short_lived`].
    pub is_short_lived: bool,
}

impl<'a> Workload<'a> {
    pub fn for_operation(operation: &'a Operation) -> Self {
        match operation {
            Operation::Turn(turn) => Self {
                harness: Some(&turn.harness),
                pool_command: turn.pool_command.as_ref(),
                ..Self::default()
            },
            Operation::Setup(command)
            | Operation::Check { command, .. }
            | Operation::Command(CommandSpec { command, .. }) => {
                Self { command: Some(command), ..Self::default() }
            }
            Operation::Clean(CleanSpec { teardown, .. }) => {
                Self { command: teardown.as_ref(), ..Self::default() }
            }
            Operation::Prepare(_) => Self { is_short_lived: true, ..Self::default() },
            // These run only git and its hooks, or have no sandbox.
            Operation::Capture(_)
            | Operation::Checkout { .. }
            | Operation::PrePush(_)
            | Operation::StartServices(_)
            | Operation::StartServicesFrom { .. }
            | Operation::StopServices { .. }
            | Operation::Watch { .. } => Self::default(),
        }
    }
}

/// A sandbox, and the config directory of the harness that runs in it.
pub(super) struct WorktreeSandbox {
    pub sandbox: Sandbox,
    pub harness_home: Option<HarnessHome>,
}

impl WorktreeSandbox {
    pub fn build(
        unsandboxed: &ProcessContext,
        spec: SandboxSpec,
        run_directory: &RunDirectory,
        workload: Workload<'_>,
    ) -> io::Result<Self> {
        let mut access = ProgramAccess {
            commands: workload.command.into_iter().cloned().collect(),
            is_short_lived: workload.is_short_lived,
            ..ProgramAccess::default()
        };
        let mut harness_home = None;
        if let Some(harness) = workload.harness {
            harness_home = HarnessHome::create(harness, unsandboxed, &run_directory.sandbox_directory())?;
            access.commands.push(harness.command.clone());
            harness_rules::allow_model_keys(&mut access, unsandboxed);
        }
        harness_rules::hide_config_directories(&mut access, unsandboxed, workload.harness);
        if let Some(harness_home) = &harness_home {
            harness_rules::allow_home(&mut access, harness_home);
        }
        if workload.pool_command.is_some() {
            harness_rules::remove_pool_overrides(&mut access);
        }
        let config = to_sandbox_config(spec, run_directory);
        let sandbox = Sandbox::build(qd_sandbox::native_backend(), unsandboxed, config, access)?;
        Ok(Self { sandbox, harness_home })
    }

    /// Returns the context that starts programs in the sandbox.
    pub fn build_context(&self) -> ProcessContext {
        let temp_directory = self.sandbox.inner_temp_directory();
        let context = self
            .sandbox
            .context()
            .clone()
            .with_variable(harness_rules::TEMP_DIRECTORY_VARIABLE, temp_directory);
        match &self.harness_home {
            Some(harness_home) => harness_home.set_variables(context),
            None => context,
        }
    }
}

fn to_sandbox_config(spec: SandboxSpec, run_directory: &RunDirectory) -> SandboxConfig {
    SandboxConfig {
        config_section: spec.config_section,
        home: spec.home,
        private_directories: spec.private_directories,
        checkout: spec.checkout,
        repositories: spec.repositories,
        cache_directory: spec.cache_directory,
        state_directory: run_directory.sandbox_directory(),
        socket_directory: run_directory.socket_directory(),
        allow: spec.allow,
        is_setup: spec.is_setup,
        project_variables: spec.project_variables,
    }
}
