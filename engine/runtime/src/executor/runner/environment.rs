//! Builds the execution environment of a task's processes: working directory, variables and sandbox spec.

use std::path::PathBuf;

use qd_core::event::DeliveryTarget;
use qd_core::names::RunId;
use qd_core::policy::target::RunTarget;
use qd_core::settings::{Project, SandboxMode};
use qd_core::task::{Lease, Task};
use qd_core::template;
use qd_delivery::Identity;
use qd_workers::protocol::run_spec::{ExecutionEnvironment, SandboxSpec};
use serde_json::Value;

use crate::config::Config;
use crate::config::toolchain::Toolchain;
use crate::home::task_paths::TaskPaths;
use crate::{Error, Home, Result};

const PORT_VARIABLES: [&str; 2] = ["QD_PORT", "PORT"];
const NAME_VARIABLES: [&str; 2] = ["QD_NAME", "COMPOSE_PROJECT_NAME"];

/// The kind of process that an execution environment is built for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProcessRole {
    Worktree,
    Setup,
    Services,
}

pub(crate) struct EnvironmentBuilder<'a> {
    home: &'a Home,
    config: &'a Config,
    task: &'a Task,
    target: &'a RunTarget,
    paths: TaskPaths<'a>,
}

impl<'a> EnvironmentBuilder<'a> {
    pub fn new(home: &'a Home, config: &'a Config, task: &'a Task, target: &'a RunTarget) -> Self {
        Self { home, config, task, target, paths: home.assignment_paths(task, target.assignment.as_ref()) }
    }

    pub fn build(&self, run: RunId, role: ProcessRole) -> Result<ExecutionEnvironment> {
        let mut environment = ExecutionEnvironment {
            directory: self.paths.worktree.clone(),
            variables: self.list_variable_changes(run)?,
            sandbox: None,
        };
        // A task without a project has no worker, so it runs only the captain's own commands.
        let (Some(destination), Some(project)) = (&self.task.spec.destination, &self.task.settings.project)
        else {
            return Ok(environment);
        };
        if self.is_local() {
            let mirror = self.home.mirror_path(destination.mirror_name());
            qd_workers::repair_alternates(&self.paths.worktree, &mirror)?;
        }
        if role == ProcessRole::Services {
            environment.directory = self.get_services_directory(project);
        } else if project.sandbox == SandboxMode::On {
            environment.sandbox = Some(self.build_sandbox_spec(destination, project, role));
        }
        Ok(environment)
    }

    fn is_local(&self) -> bool {
        self.paths.host_paths.is_none()
    }

    fn get_services_directory(&self, project: &Project) -> PathBuf {
        let checkout = self.paths.checkout_path(&project.path);
        // Services must be stopped even if the checkout has been deleted.
        if self.target.is_final() && self.is_local() && !checkout.is_dir() {
            return self.paths.run_directory.services_directory().path().to_owned();
        }
        checkout
    }

    fn build_sandbox_spec(
        &self,
        destination: &DeliveryTarget,
        project: &Project,
        role: ProcessRole,
    ) -> SandboxSpec {
        let is_setup = role == ProcessRole::Setup;
        let mut allow =
            if is_setup { project.allow.merge(&project.allow_setup) } else { project.allow.clone() };
        for path in allow.read.iter_mut().chain(&mut allow.write) {
            *path = self.paths.translate_path(path);
        }
        let home = &self.paths.home;
        let mut private_directories = Vec::from(home.private_dirs());
        let mut repositories = Vec::new();
        let checkout = if self.is_local() {
            private_directories.extend(self.config.second_mate_state_directories());
            repositories.extend(self.config.checkout_paths());
            repositories.push(project.path.clone());
            project.path.clone()
        } else {
            // The parent directory has the other homes that use the host.
            private_directories.extend(home.path().parent().map(PathBuf::from));
            // A host's checkout belongs to the services, so the mirror is used instead.
            home.mirror_path(destination.mirror_name())
        };
        SandboxSpec {
            config_section: format!("projects.{}", destination.project),
            home: home.path().to_owned(),
            private_directories,
            checkout,
            repositories,
            cache_directory: home.cache_dir(destination.mirror_name()),
            allow,
            is_setup,
            project_variables: project.env.keys().cloned().collect(),
        }
    }

    /// Returns the variables to set, and with `None` those to remove. Later entries override earlier ones.
    fn list_variable_changes(&self, run: RunId) -> Result<Vec<(String, Option<String>)>> {
        let spec = &self.task.spec;
        // Only the engine accesses the forge, so no task has its credentials, sandboxed or not.
        let credentials = qd_forge::list_credential_variables();
        let removed = credentials.into_iter().chain(Identity::VARIABLES).chain(PORT_VARIABLES);
        let mut changes: Vec<_> = removed.map(|name| (name.to_owned(), None)).collect();
        // On a host, the toolchain comes from the host's login shell.
        if let Some(destination) = &spec.destination
            && self.target.assignment.is_none()
        {
            changes.extend(Toolchain::load(self.home, &destination.project)?.variables());
        }
        // This stops `qd` from reading the captain's token file. The daemon rejects the value `none`.
        changes.push(set_variable(Home::TOKEN_VARIABLE, "none"));
        changes.push(set_variable("QD_TASK", &self.task.id));
        changes.push(set_variable("QD_RUN", &run));
        for (name, value) in &spec.inputs {
            let name = format!("QD_INPUT_{}", name.as_str().to_uppercase().replace(['-', '.'], "_"));
            changes.push(match value {
                Value::String(text) => set_variable(&name, text),
                json => set_variable(&name, json),
            });
        }
        if let Some(destination) = &spec.destination {
            changes.push(set_variable("QD_PROJECT", &destination.project));
            changes.push(set_variable("QD_TARGET", &destination.target));
        }
        if let Some(lease) = self.task.services.lease() {
            changes.extend(self.list_lease_variables(lease)?);
        }
        Ok(changes)
    }

    /// Returns the variables of `lease`, and the project's `env`, whose templates may refer to the lease.
    fn list_lease_variables(&self, lease: &Lease) -> Result<Vec<(String, Option<String>)>> {
        let mut changes = Vec::from(NAME_VARIABLES.map(|name| set_variable(name, &lease.name)));
        if let Some(port) = &lease.port {
            changes.extend(PORT_VARIABLES.map(|name| set_variable(name, port)));
        }
        let Some(project) = &self.task.settings.project else { return Ok(changes) };
        let template_variables = self.task.env_variables(lease);
        for (name, template) in &project.env {
            let value = template::render(template, &template_variables).map_err(|error| {
                Error::invalid(format!("the project's `env.{name}` cannot be rendered\n{error}"))
            })?;
            changes.push(set_variable(name.as_str(), &value));
        }
        Ok(changes)
    }
}

fn set_variable(name: &str, value: &(impl ToString + ?Sized)) -> (String, Option<String>) {
    (name.to_owned(), Some(value.to_string()))
}
