//! Matches a brief to a routing rule, and assesses the availability of the rule's candidates.

mod classifier;
mod duration;

use std::path::{Path, PathBuf};

use qd_core::names::{HarnessName, ProjectName};
use qd_core::quota::QuotaSnapshot;
use qd_core::routing::selection::{Availability, QuotaSource, SelectionContext};
use qd_core::routing::{
    Admission, DEFAULT_RULE, QuotaContext, RoutingPlan, RoutingRules, Selector, WorkerProfile,
};
use qd_core::settings::Harness;
use qd_core::text::{format_list, truncate_chars};
use qd_system::clock;
use qd_workers::harness_profile;

pub(crate) use self::duration::estimate_duration;
use crate::config::Config;
use crate::config::toolchain::Toolchain;
use crate::machine::{Machine, ProgramLookup};
use crate::{Error, Home, Result, quota};

/// The program that launches Claude Code under a slot of the pool.
const CSWAP_PROGRAM: &str = "cswap";

/// Routes tasks with one project's toolchain and the current settings.
pub(crate) struct Router<'a> {
    home: &'a Home,
    config: &'a Config,
    directory: &'a Path,
    toolchain: Toolchain,
    programs: ProgramLookup,
}

/// A rule that something other than the captain has selected.
pub(crate) struct Selection {
    pub rule: String,
    pub reason: String,
    pub selector: Selector,
}

/// The result of applying a rule's restrictions to a [`Selection`].
pub(crate) enum Resolution {
    Routed { plan: RoutingPlan, reason: String },
    NeedsDecision { reason: String },
}

impl<'a> Router<'a> {
    pub fn new(
        home: &'a Home,
        config: &'a Config,
        project: &ProjectName,
        directory: &'a Path,
    ) -> Result<Self> {
        Ok(Self {
            home,
            config,
            directory,
            toolchain: Toolchain::load(home, project)?,
            programs: ProgramLookup::Local,
        })
    }

    /// Creates a router that has no project, and uses the daemon's toolchain.
    pub fn for_home(home: &'a Home, config: &'a Config) -> Self {
        Self {
            home,
            config,
            directory: home.path(),
            toolchain: Toolchain::from_current_process(),
            programs: ProgramLookup::Local,
        }
    }

    /// Makes the router check which harnesses are installed on `machine`.
    pub async fn on_machine(self, machine: &dyn Machine) -> Result<Self> {
        let harness_programs = self.config.harness_programs().map(|(_, program)| program);
        let programs = harness_programs.chain([CSWAP_PROGRAM.into()]).collect();
        Ok(Self { programs: machine.look_up_programs(programs).await?, ..self })
    }

    /// Makes the router treat every harness as installed if the task `runs_on_host`, which it has not reached
    /// yet.
    pub fn assume_installed_on_host(mut self, runs_on_host: bool) -> Self {
        if runs_on_host {
            self.programs = ProgramLookup::Remote { missing_programs: Vec::new() };
        }
        self
    }

    pub fn load_rules(&self) -> Result<Option<RoutingRules>> {
        self.config.routing.load_rules(self.home)
    }

    /// Returns an error message if the program of `harness` is not installed.
    pub fn describe_missing_program(&self, name: &HarnessName, harness: &Harness) -> Option<String> {
        let (program, _) = harness.command.argv();
        match &self.programs {
            ProgramLookup::Local => self.find_program(program).is_err().then(|| {
                format!(
                    "the harness `{name}` is not installed: its program `{program}` is not on the project's \
                     PATH, or not executable"
                )
            }),
            ProgramLookup::Remote { missing_programs } => {
                let is_in_repository = program.contains('/') && !program.starts_with('/');
                let is_missing =
                    !is_in_repository && missing_programs.iter().any(|missing| missing == program);
                is_missing.then(|| {
                    format!(
                        "the harness `{name}` is not installed on the host: its program `{program}` is not on \
                         the PATH of a login shell"
                    )
                })
            }
        }
    }

    fn find_program(&self, program: &str) -> which::Result<PathBuf> {
        which::which_in(program, self.toolchain.path(), self.directory)
    }

    /// Returns the `requested` harness, or the default, or else the first that is installed.
    pub fn find_installed_harness(&self, requested: Option<&HarnessName>) -> Result<HarnessName> {
        let candidates = match requested.or(self.config.default_harness()) {
            Some(name) => vec![name.clone()],
            None => self.config.harness_names().map(str::parse).collect::<Result<_, _>>()?,
        };
        let mut first_missing = None;
        for name in candidates {
            match self.describe_missing_program(&name, &self.config.resolve_harness(&name)?) {
                None => return Ok(name),
                missing => first_missing = first_missing.or(missing),
            }
        }
        Err(Error::invalid(first_missing.unwrap_or_default()).hint(
            "install it (Claude Code: `npm install -g @anthropic-ai/claude-code`), or add a `[harnesses.NAME]` to the settings; \
             if your PATH has changed, run `qd project add` again",
        ))
    }

    /// Returns the plan of rule `name`, a class or a number. A missing `default` rule uses the default
    /// harness.
    pub fn resolve_plan(&self, rules: &RoutingRules, name: &str) -> Result<RoutingPlan> {
        match rules.get_plan(name) {
            Some(plan) => Ok(plan),
            None if name == DEFAULT_RULE => {
                Ok(RoutingPlan::from_worker(WorkerProfile::new(self.find_installed_harness(None)?)))
            }
            None => {
                let names: Vec<_> = rules.names().collect();
                let error = Error::invalid(format!(
                    "{} has no rule `{}`",
                    self.config.routing.rules_path(self.home).display(),
                    truncate_chars(name, 80)
                ));
                Err(error.hint(format!(
                    "choose from {}",
                    format_list(names.iter().map(String::as_str).chain([DEFAULT_RULE]))
                )))
            }
        }
    }

    /// Applies the restrictions of the selected rule, and those of the default if it falls back to that.
    pub fn resolve_selection(
        &self,
        rules: &RoutingRules,
        selection: Selection,
        snapshot: &QuotaSnapshot,
    ) -> Result<Resolution> {
        let get_harness_provider =
            |worker: &WorkerProfile| self.config.resolve_harness(&worker.harness).ok()?.provider;
        let quota = QuotaContext {
            readings: snapshot,
            now: clock::now(),
            get_harness_provider: &get_harness_provider,
        };
        match rules.admit_plan(self.resolve_plan(rules, &selection.rule)?, selection.selector, &quota) {
            Admission::Allowed { plan, remarks } => {
                Ok(Resolution::Routed { plan, reason: [vec![selection.reason], remarks].concat().join("; ") })
            }
            Admission::UseDefault { reason } => self.resolve_selection(
                rules,
                Selection { rule: DEFAULT_RULE.into(), reason, ..selection },
                snapshot,
            ),
            Admission::NeedsDecision { reason } => Ok(Resolution::NeedsDecision { reason }),
        }
    }

    pub fn assess_availability(
        &self,
        context: &SelectionContext<'_>,
        worker: &WorkerProfile,
        harness: Result<Harness>,
    ) -> Availability {
        let harness = match harness {
            Ok(harness) => harness,
            Err(error) => return Availability::Unavailable { reason: error.message },
        };
        if let Some(reason) = self.describe_missing_program(&worker.harness, &harness) {
            return Availability::Unavailable { reason };
        }
        let source = QuotaSource { is_pooled: self.is_pooled(&harness), provider: harness.provider };
        context.check_availability(worker, &source)
    }

    /// Returns whether `harness` runs through claude-swap.
    fn is_pooled(&self, harness: &Harness) -> bool {
        if !harness_profile::supports_account_pool(harness) {
            return false;
        }
        match &self.programs {
            ProgramLookup::Local => quota::find_cswap().is_some(),
            ProgramLookup::Remote { missing_programs } => {
                !missing_programs.iter().any(|missing| missing == CSWAP_PROGRAM)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use qd_core::diagnostic::Source;

    use super::*;
    use crate::machine::fake::FakeMachine;

    /// Assesses a harness that runs `program`, on a host where no program is installed.
    async fn assess_on_empty_host(program: &str) -> Availability {
        let text = format!("harnesses.custom.command = ['{program}']");
        let config = Config::parse(&Source::new("config.toml", &text)).unwrap();
        let directory = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(directory.path())).unwrap();
        let router = Router::for_home(&home, &config).on_machine(&FakeMachine::default()).await.unwrap();
        let worker = WorkerProfile::new("custom".parse().unwrap());
        let snapshot = QuotaSnapshot::default();
        let context = SelectionContext::new(&snapshot, clock::now());
        router.assess_availability(&context, &worker, config.resolve_harness(&worker.harness))
    }

    #[tokio::test]
    async fn locally_installed_program_is_unavailable_on_a_host_that_lacks_it() {
        std::assert_matches!(assess_on_empty_host("/bin/sh").await, Availability::Unavailable { .. });
    }

    #[tokio::test]
    async fn program_in_the_repository_need_not_be_installed_on_the_host() {
        std::assert_matches!(assess_on_empty_host("scripts/agent").await, Availability::Ready { .. });
    }
}
