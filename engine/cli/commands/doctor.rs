//! `qd doctor`: checks the prerequisites, and tests each project in a worker's environment.

use clap::Args;
use console::style;
use qd_api::Client;
use qd_api::hosts::{HealthCheck, HostView, ListSecondMates};
use qd_api::tasks::{ArchiveTask, CancelTask, CleanTask, NewTask};
use qd_api::view::TaskView;
use qd_core::event::Event;
use qd_core::names::{ProjectName, Seq};
use qd_core::run::result::{CommandStatus, RunResult, WorktreeResult};
use qd_core::settings::SandboxMode;
use qd_runtime::catalog::Catalog;
use qd_runtime::config::{Config, ConfigFile};
use qd_runtime::services::health::programs;
use qd_runtime::{Error, Result};
use qd_state::EventFilter;
use qd_system::git::{self, Git};

use super::Context;
use super::task::requests::wait_while;
use crate::builtins::BUILTINS;
use crate::event_log::for_each_event;
use crate::follow::Follower;
use crate::output;

#[derive(Args)]
pub struct Doctor {
    /// Check only this project [default: all]
    project: Option<ProjectName>,
}

pub(super) struct HealthReport<'a> {
    context: &'a Context,
    entries: Vec<HealthCheck>,
}

impl Doctor {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        let mut report = HealthReport::new(context);
        report.add_result("git", check_git().await);
        match ConfigFile::new(context.home()).load() {
            Err(error) => report.add_result("settings", Err(error)),
            Ok(config) => self.check_home(&config, &mut report).await?,
        }
        report.finish()
    }

    async fn check_home(&self, config: &Config, report: &mut HealthReport<'_>) -> Result<()> {
        if let Some(name) = &self.project {
            config.get_project(name)?;
        }
        let is_selected =
            |name: &&ProjectName| self.project.as_ref().is_none_or(|selected| selected == *name);
        report.add_result("settings", Ok(report.context.home().config_path().display().to_string()));
        let sandbox = match config.sandbox {
            SandboxMode::On => qd_sandbox::probe().await.map(|()| "it works".into()).map_err(Error::from),
            SandboxMode::Off => Ok("it is off, so workers have all your permissions".into()),
        };
        report.add_result("sandbox", sandbox);
        let catalog = Catalog::new(report.context.home(), &BUILTINS);
        for check in programs::check_required_tools(report.context.home(), config, &catalog).await {
            report.add_check(check);
        }
        report.add_host_checks(super::host::fetch_hosts(report.context, None).await?);
        for mate in report.context.client.call(&ListSecondMates).await? {
            report.add_result(
                &format!("second mate {}", mate.name),
                mate.error.map_or(Ok(mate.home), |error| Err(Error::conflict(error))),
            );
        }
        for name in config.projects.keys().filter(is_selected) {
            let context = report.context;
            report.add_result(
                &format!("{name}: harness"),
                programs::find_default_harness(context.home(), config, name)
                    .map(|harness| harness.to_string()),
            );
            report.add_result(&format!("{name}: worktree"), check_project(context, name).await);
        }
        Ok(())
    }
}

impl<'a> HealthReport<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, entries: Vec::new() }
    }

    fn add_result(&mut self, subject: &str, result: Result<String>) {
        self.add_check(HealthCheck::new(subject, result));
    }

    pub fn add_host_checks(&mut self, hosts: Vec<HostView>) {
        for HostView { name, health_checks, .. } in hosts {
            for check in health_checks {
                self.add_check(HealthCheck { subject: format!("{name}: {}", check.subject), ..check });
            }
        }
    }

    fn add_check(&mut self, entry: HealthCheck) {
        let HealthCheck { subject, ok, detail } = &entry;
        if !self.context.json {
            output::print_text(if *ok {
                format!("{} {subject}: {}\n", style("✓").green(), output::escape(detail))
            } else {
                format!("{} {subject}\n{}", style("✗").red(), output::format_excerpt(detail, 30))
            });
        }
        self.entries.push(entry);
    }

    pub fn finish(self) -> Result<()> {
        if self.context.json {
            output::print_json(&self.entries);
        }
        if self.entries.is_empty() {
            return Err(
                Error::invalid("there is nothing to check").hint("add a `[hosts.NAME]` to the settings")
            );
        }
        match self.entries.iter().filter(|entry| !entry.ok).count() {
            0 => Ok(()),
            count => Err(Error::conflict(format!("{count} of {} checks failed", self.entries.len()))),
        }
    }
}

async fn check_git() -> Result<String> {
    let version_output =
        Git::in_directory("/".as_ref()).run(&["version"]).await.ok().map(|output| output.text());
    git::check_version(version_output.as_deref()).map_err(Error::invalid)
}

/// Runs a real task in `project`, so that the environment is exactly a worker's, and then removes it.
async fn check_project(context: &Context, project: &ProjectName) -> Result<String> {
    let client = &context.client;
    let new_task = NewTask {
        brief: format!("Doctor: try {project}"),
        workflow: Some("doctor".parse()?),
        project: Some(project.clone()),
        ..NewTask::default()
    };
    let TaskView { id, .. } = client.call(&new_task).await?;
    let mut follower = Follower::quiet(client, &id);
    let finished_task = tokio::select! { task = follower.wait_for_decision() => Some(task?), _ = tokio::signal::ctrl_c() => None };
    let mut passed = Vec::new();
    let mut failure = None;
    for_each_event(context.home(), EventFilter::Task(&id), &mut Seq(0), |record| match &record.event {
        Event::RunResult(RunResult::Worktree(WorktreeResult::ServicesStarted { .. })) => {
            passed.push("the services");
        }
        Event::RunResult(RunResult::Worktree(WorktreeResult::SetupFinished {})) => passed.push("setup"),
        Event::RunResult(RunResult::Worktree(WorktreeResult::CommandEnded {
            status: CommandStatus::Ok,
            ..
        })) => passed.push("a commit"),
        Event::RunResult(RunResult::Worktree(WorktreeResult::Checked {
            status: CommandStatus::Ok, ..
        })) => passed.push("the check"),
        Event::RunResult(RunResult::Worktree(WorktreeResult::Checked { output, .. })) => {
            failure = Some(format!("The check failed.\n{output}"));
        }
        Event::RunResult(RunResult::Worktree(WorktreeResult::CommandEnded { output, .. })) => {
            failure = Some(format!("A commit failed.\n{output}"));
        }
        Event::RunResult(RunResult::Worktree(WorktreeResult::ServicesStopped { error })) => {
            failure = failure.take().or(error.clone());
        }
        _ => {}
    })?;
    if !finished_task.as_ref().is_some_and(|task| task.status.has_ended()) {
        client.call_on(&id, &CancelTask {}).await?;
    }
    wait_while(context, client.call_on(&id, &CleanTask { discard: true }).await?, |task| task.busy).await?;
    client.call_on(&id, &ArchiveTask {}).await?;
    let Some(task) = finished_task else { std::process::exit(130) };
    match task.decision.map(|decision| format!("{}\n{}", decision.question, decision.detail)).or(failure) {
        Some(failure) => Err(Error::conflict(failure)),
        None => Ok(format!("{} passed", passed.join(", "))),
    }
}
