//! Asks a small model which routing rule matches a brief.

use std::time::Duration;

use qd_core::names::{Model, Provider};
use qd_core::quota::QuotaScope;
use qd_core::routing::{DEFAULT_RULE, RoutingRules, Selector};
use qd_core::settings::{CommandLine, Harness, Protocol};
use qd_core::template::{self, Variables};
use qd_core::text::{Origin, truncate_chars};
use qd_system::process::{self, ProcessContext};
use qd_system::{clock, files};
use qd_workers::harness_profile;

use super::{Router, Selection};
use crate::machine::LocalMachine;
use crate::quota::{Cswap, QuotaCache};
use crate::{Error, Home, Result};

const CLASSIFIER_TIMEOUT: Duration = Duration::from_secs(90);
/// Maximum length of the brief that is sent to the classifier.
const MAX_BRIEF_CHARS: usize = 6000;
/// Maximum length of an error message that quotes the classifier's output.
const MAX_ERROR_CHARS: usize = 1000;

impl Router<'_> {
    /// Matches `brief` against `rules`, with the prompt that `template` renders.
    pub async fn classify_brief(
        &self,
        rules: &RoutingRules,
        brief: &str,
        template: &str,
        quota_cache: &QuotaCache,
    ) -> Result<Selection> {
        let selector = Selector::Classifier;
        if rules.rules.is_empty() {
            return Ok(Selection {
                rule: DEFAULT_RULE.into(),
                reason: "there are no rules".into(),
                selector,
            });
        }
        let prompt = render_prompt(rules, brief, template)?;
        let command = self.build_classifier_command(quota_cache).await?;
        let output = process::run_with_input(command, prompt.as_bytes(), CLASSIFIER_TIMEOUT).await?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        // A launcher, such as claude-swap, may print lines of its own.
        if output.status.success()
            && let Some((rule, reason)) = stdout.lines().find_map(|line| rules.parse_rule_choice(line))
        {
            return Ok(Selection { rule, reason, selector });
        }
        let message =
            format!("The classifier named no rule ({}).\n{stdout}\n{}", output.status, output.stderr);
        Err(Error::invalid(truncate_chars(message.trim(), MAX_ERROR_CHARS)))
    }

    /// Builds a one-shot harness command that runs outside any repository, with tools disabled if possible.
    async fn build_classifier_command(&self, quota_cache: &QuotaCache) -> Result<tokio::process::Command> {
        let routing = &self.config.routing;
        let name = self.find_installed_harness(routing.harness.as_ref())?;
        let harness = self.config.resolve_harness(&name)?;
        let model = routing.model.as_ref().map(Model::as_str);
        let process_context = ProcessContext::new(self.home.classifier_dir())
            .without_variables(Harness::NESTING_VARIABLES)
            .without_variables(qd_forge::list_credential_variables())
            .with_variable(Home::TOKEN_VARIABLE, "none")
            .with_variable_changes(self.toolchain.variables());
        files::create_directory(process_context.directory())?;

        let command_line = self.select_account(&harness, model, quota_cache).await;
        let (program, args) = command_line.argv();
        let mut command = process_context.build_command(self.find_program(program).map_err(Error::invalid)?);
        command.args(args);
        if let Some(classifier_args) = harness_profile::build_classifier_args(harness.protocol, model) {
            command.args(classifier_args);
        } else if harness.protocol == Protocol::Plain && routing.harness.is_some() {
            // A plain program may treat the prompt as a task, so `[routing]` must select it explicitly.
            command.envs(model.map(|model| (harness_profile::MODEL_VARIABLE, model)));
        } else {
            return Err(Error::invalid(format!(
                "The harness `{name}` is not used to choose rules. Name one under `[routing]`."
            )));
        }
        Ok(command)
    }

    /// Returns the command of `harness`, under a slot of the pool if it has one, because the captain's active
    /// account may have no quota left.
    async fn select_account(
        &self,
        harness: &Harness,
        model: Option<&str>,
        quota_cache: &QuotaCache,
    ) -> CommandLine {
        if self.is_pooled(harness) {
            let snapshot = quota_cache.get_report(false, &LocalMachine).await.snapshot;
            let pool = snapshot.get_pool(QuotaScope { provider: &Provider::claude(), model }, clock::now());
            if let Some(slot) = pool.and_then(|pool| pool.select_slot(None)) {
                return Cswap::local().wrap_command(slot, &harness.command);
            }
        }
        harness.command.clone()
    }
}

fn render_prompt(rules: &RoutingRules, brief: &str, template: &str) -> Result<String> {
    let choices: Vec<_> =
        rules.names().zip(&rules.rules).map(|(name, rule)| format!("{name}: {}", rule.when)).collect();
    let brief = truncate_chars(brief, MAX_BRIEF_CHARS);
    let variables = Variables::default().with("rules", choices).with_origin(&Origin::Engine, "brief", brief);
    template::render(template, &variables).map_err(Error::internal)
}
