//! Verifies the harnesses, workflows, rules, hosts and programs that settings, rules and workflows refer to.

use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use qd_api::hosts::HealthCheck;
use qd_api::tasks::NewTask;
use qd_core::names::{Class, HarnessName, ProjectName, WorkflowName};
use qd_core::routing::{DEFAULT_RULE, RoutingPlan, RoutingRules};
use qd_core::settings::{CommandLine, McpServer, Protocol};
use qd_core::workflow::{Action, Child, Step, Workflow};
use qd_delivery::Checkout;

use crate::catalog::Catalog;
use crate::config::toolchain::Toolchain;
use crate::config::{Config, ProjectConfig};
use crate::routing::Router;
use crate::task_creation::delivery_target::ProjectRepository;
use crate::task_creation::select_project;
use crate::{Error, Home, Result};

pub(crate) struct ReferenceReport {
    /// One entry for each broken reference.
    pub problems: Vec<HealthCheck>,
    /// Whether a workflow in use has the `open-pr` action.
    pub opens_pull_requests: bool,
}

struct Verifier<'a> {
    home: &'a Home,
    config: &'a Config,
    catalog: &'a Catalog,
    /// The workflows in use that have loaded.
    workflows: IndexMap<WorkflowName, Arc<Workflow>>,
    problems: Vec<HealthCheck>,
}

pub(crate) async fn verify_references(home: &Home, config: &Config, catalog: &Catalog) -> ReferenceReport {
    let mut verifier = Verifier { home, config, catalog, workflows: IndexMap::new(), problems: Vec::new() };
    verifier.verify_home_settings();
    let rules =
        verifier.record("routing rules", config.routing.load_rules(home)).flatten().unwrap_or_default();
    verifier.verify_rules(&rules);
    for (name, project) in &config.projects {
        verifier.verify_project_programs(name, project);
        verifier.verify_delivery(name, project).await;
    }
    for (name, schedule) in &config.schedules {
        verifier.verify_schedule(&format!("schedule {name}"), &schedule.to_new_task());
    }
    for name in catalog.list_user_workflows() {
        verifier.load_workflow(&format!("workflow {name}"), &name);
    }
    // Verifying a workflow appends the workflows of its children.
    let mut index = 0;
    while let Some((name, workflow)) = verifier.workflows.get_index(index) {
        let subject = format!("workflow {name}");
        let workflow = Arc::clone(workflow);
        verifier.verify_workflow(&subject, &workflow, &rules);
        index += 1;
    }
    let opens_pull_requests = verifier.workflows.values().any(|workflow| workflow.has_action(Action::OpenPr));
    ReferenceReport { problems: verifier.problems, opens_pull_requests }
}

impl Verifier<'_> {
    /// Records an error as a problem of `subject`.
    fn record<T>(&mut self, subject: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.problems.push(HealthCheck::new(subject, Err(error)))).ok()
    }

    fn verify_home_settings(&mut self) {
        let config = self.config;
        if let Some(harness) = &config.mate.harness {
            self.record(
                "mate.harness",
                Router::for_home(self.home, config).find_installed_harness(Some(harness)),
            );
        }
        if let Some(harness) = &config.routing.harness {
            self.record(
                "routing.harness",
                Router::for_home(self.home, config).find_installed_harness(Some(harness)),
            );
        }
        let toolchain = Toolchain::from_current_process();
        for (name, server) in &config.mate.mcp {
            if let McpServer::Command(command) = server {
                self.record(&format!("mate.mcp.{name}"), find_program(command, &toolchain));
            }
        }
        if let Some(command) = &config.notify.command {
            self.record("notify.command", find_program(command, &toolchain));
        }
    }

    fn verify_rules(&mut self, rules: &RoutingRules) {
        for name in rules.names().chain([DEFAULT_RULE.to_owned()]) {
            if let Some(plan) = rules.get_plan(&name) {
                self.verify_plan(&format!("rule {name}"), &plan);
            }
        }
        if !rules.rules.is_empty() {
            self.record("routing.harness", verify_classifier(self.home, self.config));
        }
    }

    fn verify_plan(&mut self, subject: &str, plan: &RoutingPlan) {
        if let Some(host) = &plan.host {
            self.record(subject, self.config.validate_host_selector(host));
        }
        let is_remote = plan.host.as_ref().is_some_and(|host| !host.is_local());
        let harnesses: IndexSet<_> = plan.candidates.iter().map(|worker| &worker.harness).collect();
        for harness in harnesses {
            // The hosts' own health checks report which harnesses they have installed.
            let result = if is_remote {
                self.config.resolve_harness(harness).map(drop)
            } else {
                self.find_harness(harness)
            };
            self.record(subject, result);
        }
    }

    /// Succeeds if at least one project can run the harness.
    fn find_harness(&self, harness: &HarnessName) -> Result<()> {
        let mut result = Router::for_home(self.home, self.config).find_installed_harness(Some(harness));
        for (name, project) in &self.config.projects {
            let router = Router::new(self.home, self.config, name, &project.path.0)?;
            result =
                router.assume_installed_on_host(runs_on_host(project)).find_installed_harness(Some(harness));
            if result.is_ok() {
                break;
            }
        }
        result.map(drop)
    }

    /// Verifies the commands whose absence the trial task does not detect.
    fn verify_project_programs(&mut self, name: &ProjectName, project: &ProjectConfig) {
        let Some(toolchain) = self.record(&format!("{name}: toolchain"), Toolchain::load(self.home, name))
        else {
            return;
        };
        if has_unknown_path(project) {
            return;
        }
        let settings = project.to_settings();
        if let Some(command) = &settings.teardown {
            self.record(&format!("{name}: teardown"), find_program(command, &toolchain));
        }
        for (server_name, server) in &settings.mcp {
            if let McpServer::Command(command) = server {
                self.record(&format!("{name}: mcp.{server_name}"), find_program(command, &toolchain));
            }
        }
    }

    async fn verify_delivery(&mut self, name: &ProjectName, project: &ProjectConfig) {
        // The trial task reports a repository that cannot be opened.
        let Ok(repository) = ProjectRepository::open(name, project).await else { return };
        let subject = format!("{name}: delivery");
        let Some(workflow) = self.load_workflow(&subject, &repository.delivery_workflow()) else { return };
        if workflow.has_action(Action::OpenPr) {
            self.record(&subject, verify_forge(project).await);
        }
    }

    fn verify_schedule(&mut self, subject: &str, task: &NewTask) {
        if let Some(harness) = &task.harness {
            self.record(subject, self.find_harness(harness));
        }
        let mut needs_project = true;
        if let Some(workflow) = task.workflow.as_ref().and_then(|name| self.load_workflow(subject, name)) {
            needs_project = workflow.needs_project();
            let inputs = workflow.resolve_inputs(task.inputs.clone());
            self.record(subject, inputs.map_err(Error::invalid));
        }
        if needs_project {
            self.record(subject, select_project(task, self.config));
        }
    }

    fn load_workflow(&mut self, subject: &str, name: &WorkflowName) -> Option<Arc<Workflow>> {
        let loaded = self.record(subject, self.catalog.load(name))?;
        self.workflows.insert(name.clone(), Arc::clone(&loaded.workflow));
        Some(Arc::clone(&loaded.workflow))
    }

    fn verify_workflow(&mut self, subject: &str, workflow: &Workflow, rules: &RoutingRules) {
        for (state_name, state) in &workflow.states {
            let subject = format!("{subject}, state {state_name}");
            if let Step::Command { command, .. } = &state.step {
                self.record(&subject, self.find_step_program(command));
            }
            if let Step::Children(children) = &state.step {
                for child in &children.each {
                    self.verify_child(&subject, child, rules);
                }
            }
        }
    }

    /// Succeeds if the program is found for a task with no project, or for at least one project.
    fn find_step_program(&self, command: &CommandLine) -> Result<()> {
        for (name, project) in &self.config.projects {
            let toolchain = Toolchain::load(self.home, name)?;
            if has_unknown_path(project) || find_program(command, &toolchain).is_ok() {
                return Ok(());
            }
        }
        find_program(command, &Toolchain::from_current_process())
    }

    /// A value that does not parse as a name is a template, which only a task can render.
    fn verify_child(&mut self, subject: &str, child: &Child, rules: &RoutingRules) {
        if let Some(name) = &child.workflow {
            self.load_workflow(subject, name);
        }
        if let Some(Ok(project)) = child.project.as_deref().map(str::parse) {
            self.record(subject, self.config.get_project(&project));
        }
        if let Some(Ok(harness)) = child.harness.as_deref().map(str::parse) {
            self.record(subject, self.find_harness(&harness));
        }
        if let Some(Ok(class)) = child.class.as_deref().map(str::parse::<Class>)
            && class.as_str() != DEFAULT_RULE
        {
            self.record(
                subject,
                Router::for_home(self.home, self.config).resolve_plan(rules, class.as_str()),
            );
        }
    }
}

fn runs_on_host(project: &ProjectConfig) -> bool {
    project.to_settings().host.is_some_and(|host| !host.is_local())
}

/// Returns whether the project's commands use a `PATH` other than its toolchain's.
fn has_unknown_path(project: &ProjectConfig) -> bool {
    runs_on_host(project) || project.to_settings().env.contains_key("PATH")
}

fn find_program(command: &CommandLine, toolchain: &Toolchain) -> Result<()> {
    let (program, _) = command.argv();
    // A relative path is resolved in a worktree, and `qd` is always on a worktree's PATH.
    let is_in_worktree = program == "qd" || (program.contains('/') && Path::new(program).is_relative());
    if is_in_worktree || which::which_in(program, toolchain.path(), "/").is_ok() {
        return Ok(());
    }
    Err(Error::invalid(format!("the program `{program}` is not on the PATH, or not executable"))
        .hint("install it, or correct the command"))
}

async fn verify_forge(project: &ProjectConfig) -> Result<()> {
    let checkout = Checkout::open(&project.path.0).await?;
    let target = checkout.resolve_target(project.target.as_ref()).await?;
    checkout.resolve_forge_remotes(&target, project.remote_settings())?;
    Ok(())
}

/// Fails if the harness that would match briefs to rules has a protocol that cannot do that.
fn verify_classifier(home: &Home, config: &Config) -> Result<()> {
    // A harness that is not installed is reported separately.
    let Ok(name) = Router::for_home(home, config).find_installed_harness(config.routing.harness.as_ref())
    else {
        return Ok(());
    };
    match config.resolve_harness(&name)?.protocol {
        Protocol::Claude | Protocol::Codex => Ok(()),
        Protocol::Plain if config.routing.harness.is_some() => Ok(()),
        Protocol::Plain | Protocol::Acp => {
            Err(Error::invalid(format!("the harness `{name}` is not used to choose rules"))
                .hint("set `harness` under `[routing]`"))
        }
    }
}
