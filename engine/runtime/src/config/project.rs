//! The `[projects.NAME]` tables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::names::{Branch, HostName, Remote, ServerName, VariableName, WorkflowName};
use qd_core::settings::{
    CommandLine, McpServer, MergeMethod, Permissions, PrSettings, Project, SandboxMode, Services,
};
use qd_core::task::Task;
use qd_core::template;
use qd_delivery::RemoteSettings;
use serde::Deserialize;
use toml::Spanned;

use super::paths::CopyPath;
use super::sandbox::AllowConfig;
use crate::home::AbsolutePath;

/// The variables that a project's `branch` template may use.
const BRANCH_VARIABLES: [&str; 2] = ["id", "inputs"];
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
const DEFAULT_CI_GRACE_PERIOD: Duration = Duration::from_mins(2);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProjectConfig {
    pub path: AbsolutePath,
    /// `None` selects `pr` if the remote is on GitHub, and otherwise `local`.
    pub delivery: Option<WorkflowName>,
    pub target: Option<Branch>,
    /// Maps a path that tasks still record to the checkout's new one. `qd project add` maintains it.
    #[serde(default)]
    moved_paths: BTreeMap<PathBuf, AbsolutePath>,
    /// Maps a target that tasks still record to the branch's new name. `qd project add` maintains it.
    #[serde(default)]
    renamed_targets: BTreeMap<Branch, Branch>,
    #[serde(rename = "branch")]
    branch_template: Option<Spanned<String>>,
    #[serde(default)]
    auto_merge: bool,
    check: Option<CommandLine>,
    setup: Option<CommandLine>,
    teardown: Option<CommandLine>,
    #[serde(default)]
    copy: Vec<CopyPath>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
    remote: Option<Remote>,
    push_remote: Option<Remote>,
    github_host: Option<String>,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    reviewers: Vec<String>,
    #[serde(default)]
    trusted_reviewers: Vec<String>,
    #[serde(default)]
    ignore_checks: Vec<String>,
    merge_method: Option<MergeMethod>,
    #[serde(default, with = "humantime_serde")]
    ci_grace: Option<Duration>,
    issue_label: Option<String>,
    #[serde(default)]
    permissions: Permissions,
    #[serde(default)]
    mcp: BTreeMap<ServerName, McpServer>,
    /// `None` only during parsing. `Config::parse` defaults it to the top-level `sandbox`.
    pub(super) sandbox: Option<SandboxMode>,
    #[serde(default)]
    allow: AllowConfig,
    #[serde(default)]
    allow_setup: AllowConfig,
    #[serde(default)]
    env: BTreeMap<VariableName, Spanned<String>>,
    services: Option<Services>,
    pub(super) host: Option<Spanned<HostName>>,
}

impl ProjectConfig {
    pub(super) fn validate_env(&self, source: &Source) -> Vec<Diagnostic> {
        self.env
            .iter()
            .filter_map(|(name, value)| super::sandbox::validate_env_variable(source, name, value))
            .collect()
    }

    pub(super) fn validate_branch_template(&self, source: &Source) -> Option<Diagnostic> {
        let branch = self.branch_template.as_ref()?;
        let message = match template::find_template_variables(branch.get_ref()) {
            Err(error) => error.to_string(),
            Ok(names) if names.is_empty() => "every task would get the same branch".to_owned(),
            Ok(names) => {
                let unknown =
                    names.iter().find(|name| !BRANCH_VARIABLES.contains(&template::root_name(name)))?;
                format!("unknown variable `{unknown}`")
            }
        };
        let help = "write it like \"agents/{{ id }}\"; it can use `id` and `inputs`";
        Some(source.create_diagnostic(branch.span(), &message, Some(help)))
    }

    /// Returns whether the project's checkout is at `root`, which must be a canonical path.
    pub(crate) fn has_root(&self, root: &Path) -> bool {
        self.path.0.canonicalize().is_ok_and(|path| path == root)
    }

    /// Returns the settings for `task`, or `None` if the project's name now refers to another checkout.
    pub(super) fn get_task_settings(&self, task: &Task) -> Option<Project> {
        let recorded = task.settings.project.as_ref()?;
        let destination = task.spec.destination.as_ref()?;
        let is_same_checkout = recorded.path == self.path.0
            || self.moved_paths.get(&recorded.path).is_some_and(|new_path| self.has_root(&new_path.0))
            || recorded.path.canonicalize().is_ok_and(|root| self.has_root(&root));
        if !is_same_checkout {
            return None;
        }
        let renamed_target = match self.renamed_targets.get(&destination.target) {
            Some(new_name) if self.target.as_ref() == Some(new_name) => Some(new_name.clone()),
            _ => recorded.renamed_target.clone(),
        };
        Some(Project { renamed_target, ..self.to_settings() })
    }

    pub(crate) fn remote_settings(&self) -> RemoteSettings<'_> {
        RemoteSettings {
            remote: self.remote.as_ref(),
            push_remote: self.push_remote.as_ref(),
            host: self.github_host.as_deref(),
        }
    }

    /// Returns the label for which `issue-watch` creates a task from an issue.
    pub fn issue_label(&self) -> &str {
        self.issue_label.as_deref().unwrap_or("quarterdeck")
    }

    /// Returns the template for the branch names of the project's tasks.
    pub(crate) fn branch_template(&self) -> &str {
        self.branch_template.as_ref().map_or("qd/{{ id }}", |branch| branch.get_ref())
    }

    pub fn to_settings(&self) -> Project {
        Project {
            path: self.path.0.clone(),
            renamed_target: None,
            auto_merge: self.auto_merge,
            check: self.check.clone(),
            setup: self.setup.clone(),
            teardown: self.teardown.clone(),
            copy: self.copy.iter().map(|path| path.0.clone()).collect(),
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            permissions: self.permissions,
            mcp: self.mcp.clone(),
            sandbox: self.sandbox.unwrap_or_default(),
            allow: (&self.allow).into(),
            allow_setup: (&self.allow_setup).into(),
            env: self.env.iter().map(|(name, value)| (name.clone(), value.get_ref().clone())).collect(),
            services: self.services.clone(),
            host: self.host.as_ref().map(|host| host.get_ref().clone()),
            pr: PrSettings {
                draft: self.draft,
                reviewers: self.reviewers.clone(),
                trusted_reviewers: self.trusted_reviewers.clone(),
                ignore_checks: self.ignore_checks.clone(),
                merge_method: self.merge_method,
                ci_grace_period: self.ci_grace.unwrap_or(DEFAULT_CI_GRACE_PERIOD),
            },
        }
    }
}
