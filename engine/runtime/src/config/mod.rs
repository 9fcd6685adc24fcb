//! The schema and validation of `config/config.toml`.

mod file;
mod harnesses;
mod hosts;
mod mate;
mod notify;
mod paths;
mod project;
mod routing;
mod sandbox;
mod schedules;
mod second_mates;
pub(crate) mod toolchain;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use qd_core::diagnostic::{Diagnostic, Source, suggest_name};
use qd_core::names::{HarnessName, HostName, MateName, ProjectName, ScheduleName};
use qd_core::settings::{Harness, Project, Protocol, SandboxMode, Settings};
use qd_core::task::Task;
use qd_workers::harness_profile::HarnessProfile;
use serde::Deserialize;
use toml::Spanned;

pub use self::file::ConfigFile;
use self::harnesses::HarnessConfig;
pub(crate) use self::hosts::{DEFAULT_UNREACHABLE_TIMEOUT, HostConfig};
use self::mate::MateConfig;
use self::notify::NotifyConfig;
pub use self::project::ProjectConfig;
pub(crate) use self::second_mates::{HomeAddress, SecondMateConfig};

use self::routing::{QuotaConfig, RoutingConfig};
use self::schedules::Schedule;
use crate::{Error, Result};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    default_harness: Option<Spanned<HarnessName>>,
    pub max_workers: NonZeroUsize,
    pub sandbox: SandboxMode,
    #[serde(with = "humantime_serde")]
    #[serde(rename = "stall-after")]
    stall_timeout: Duration,
    pub projects: IndexMap<ProjectName, ProjectConfig>,
    harnesses: IndexMap<HarnessName, HarnessConfig>,
    pub(crate) schedules: IndexMap<ScheduleName, Schedule>,
    pub(crate) notify: NotifyConfig,
    pub(crate) mate: MateConfig,
    pub(crate) routing: RoutingConfig,
    pub(crate) quota: QuotaConfig,
    pub(crate) hosts: IndexMap<HostName, Spanned<HostConfig>>,
    pub(crate) second_mates: IndexMap<MateName, SecondMateConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            default_harness: None,
            sandbox: SandboxMode::On,
            max_workers: const { NonZeroUsize::new(8).unwrap() },
            stall_timeout: Duration::from_secs(15 * 60),
            projects: IndexMap::new(),
            harnesses: IndexMap::new(),
            schedules: IndexMap::new(),
            notify: NotifyConfig::default(),
            mate: MateConfig::default(),
            routing: RoutingConfig::default(),
            quota: QuotaConfig::default(),
            hosts: IndexMap::new(),
            second_mates: IndexMap::new(),
        }
    }
}

impl Config {
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        let mut config: Self = source.parse()?;
        let mut problems = config.validate_hosts(source);
        for project in config.projects.values_mut() {
            project.sandbox.get_or_insert(config.sandbox);
            problems.extend(project.validate_env(source));
        }
        if let Some(name) =
            config.default_harness.as_ref().filter(|name| config.resolve_harness(name.get_ref()).is_err())
        {
            let help = suggest_name(name.get_ref().as_str(), config.harness_names());
            problems.push(source.create_diagnostic(
                name.span(),
                &format!("there is no harness `{}`", name.get_ref()),
                help.as_deref(),
            ));
        }
        problems.extend(config.validate_harness_commands(source));
        problems
            .extend(config.projects.values().filter_map(|project| project.validate_branch_template(source)));
        for name in config.schedules.values().filter_map(|schedule| schedule.project.as_ref()) {
            if let Err(error) = config.get_project(name.get_ref()) {
                problems.push(source.create_diagnostic(name.span(), &error.message, error.hint.as_deref()));
            }
        }
        Diagnostic::combine(problems).map_or(Ok(config), Err)
    }

    fn validate_harness_commands(&self, source: &Source) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        for (name, harness) in &self.harnesses {
            let mut extended_commands = Vec::from_iter(&harness.attach);
            let is_plain =
                self.resolve_harness(name).is_ok_and(|resolved| resolved.protocol == Protocol::Plain);
            if !is_plain {
                extended_commands.push(&harness.command);
            }
            for command in extended_commands.iter().filter(|command| !command.get_ref().is_argv()) {
                let message = "arguments are added to this command, so it must be an array";
                problems.push(source.create_diagnostic(command.span(), message, None));
            }
        }
        problems
    }

    pub fn get_project(&self, name: &ProjectName) -> Result<&ProjectConfig> {
        let known_names = self.projects.keys().map(ProjectName::as_str);
        self.projects.get(name).ok_or_else(|| {
            Error::unknown_name("project", name.as_str(), known_names, "add it with `qd project add PATH`")
        })
    }

    pub(crate) fn checkout_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.projects.values().map(|project| project.path.0.clone())
    }

    /// Returns the first project whose checkout is at `root`.
    pub fn find_project_at(&self, root: &Path) -> Option<&ProjectName> {
        self.projects.iter().find(|(_, project)| project.has_root(root)).map(|(name, _)| name)
    }

    /// Returns the innermost project that contains `directory`.
    pub(crate) fn find_project_containing(&self, directory: &Path) -> Option<&ProjectName> {
        directory.canonicalize().ok()?.ancestors().find_map(|root| self.find_project_at(root))
    }

    pub(crate) fn default_harness(&self) -> Option<&HarnessName> {
        self.default_harness.as_ref().map(Spanned::get_ref)
    }

    /// Returns all harness names, in order of preference for the default harness.
    pub(crate) fn harness_names(&self) -> impl Iterator<Item = &str> {
        let names = HarnessProfile::ALL[..1]
            .iter()
            .map(|profile| profile.name)
            .chain(self.harnesses.keys().map(HarnessName::as_str));
        names
            .chain(HarnessProfile::ALL.iter().map(|profile| profile.name))
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
    }

    pub fn resolve_harness(&self, name: &HarnessName) -> Result<Harness> {
        harnesses::resolve_harness(name, self.harnesses.get(name), self.stall_timeout)
            .ok_or_else(|| Error::unknown_name("harness", name.as_str(), self.harness_names(), ""))
    }

    /// Returns the name and the program of each harness.
    pub(crate) fn harness_programs(&self) -> impl Iterator<Item = (HarnessName, String)> {
        let names = self.harness_names().filter_map(|name| name.parse().ok());
        names.filter_map(|name| {
            self.resolve_harness(&name).ok().map(|harness| (name, harness.command.argv().0.to_owned()))
        })
    }

    /// Returns the current settings for `task`. A project or harness that has been removed from the file
    /// keeps its previous settings, except that `auto_merge` is disabled.
    pub(crate) fn resolve_task_settings(&self, task: &Task) -> Settings {
        let project =
            task.spec.destination.as_ref().and_then(|destination| self.projects.get(&destination.project));
        let previous_settings =
            || task.settings.project.clone().map(|project| Project { auto_merge: false, ..project });
        let harness =
            task.spec.plan.as_ref().and_then(|plan| self.resolve_harness(&plan.candidates[0].harness).ok());
        Settings {
            project: project.and_then(|project| project.get_task_settings(task)).or_else(previous_settings),
            harness: harness.or_else(|| task.settings.harness.clone()),
        }
    }
}
