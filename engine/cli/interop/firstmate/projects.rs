//! Plans the import of projects.

use std::path::PathBuf;

use qd_core::names::{Branch, ProjectName, WorkflowName};
use qd_delivery::{Checkout, RemoteSettings};
use qd_forge::ForgeRegistry;
use qd_runtime::config::Config;
use qd_runtime::projects::NewProject;
use qd_runtime::{Error, Result};

use super::parse::projects::{self, Entry};
use super::parse::{DELIVERY_MODES, SkippedLine, get_workflow_for_mode};
use super::{Action, ImportPlan};

const PROJECTS_FILE: &str = "data/projects.md";

/// A project that tasks can be imported into.
pub(super) struct ImportedProject {
    pub source_name: String,
    pub name: ProjectName,
    pub checkout: Checkout,
    pub target: Branch,
    pub is_on_forge: bool,
    pub delivery: WorkflowName,
    pub branch_prefix: String,
}

impl ImportedProject {
    /// Returns `requested`, or the `branch` workflow if `requested` needs a forge and the project
    /// is not on it.
    pub fn resolve_workflow(&self, requested: WorkflowName) -> Result<WorkflowName> {
        Ok(if self.is_on_forge || requested.as_str() == "local" { requested } else { "branch".parse()? })
    }
}

impl ImportPlan {
    pub(super) async fn plan_projects(&mut self, config: &Config) -> Vec<ImportedProject> {
        let text = self.read_source_file(PROJECTS_FILE).unwrap_or_default();
        let parsed = projects::parse(&text);
        let mut imported = Vec::new();
        for line in parsed.skipped {
            self.skip_line(PROJECTS_FILE, line);
        }
        for entry in &parsed.items {
            match self.plan_project(entry, config, &imported).await {
                Ok(project) => imported.push(project),
                Err(error) => {
                    let text = text.lines().nth(entry.line - 1).unwrap_or_default().to_owned();
                    self.skip_line(
                        PROJECTS_FILE,
                        SkippedLine {
                            line: entry.line,
                            text,
                            reason: error.format_with_hint().replace('\n', "; "),
                        },
                    );
                }
            }
        }
        imported
    }

    async fn plan_project(
        &mut self,
        entry: &Entry,
        config: &Config,
        earlier: &[ImportedProject],
    ) -> Result<ImportedProject> {
        let path = self.resolve_project_path(entry);
        let checkout = Checkout::open(&path).await?;
        // A firstmate home is itself a repository, which git would discover from any subdirectory.
        if self.source.starts_with(checkout.root()) {
            return Err(Error::invalid(format!("{} is not the root of a repository", path.display())));
        }
        let existing = config.find_project_at(checkout.root());
        let name =
            existing.cloned().map_or_else(|| qd_runtime::projects::derive_project_name(&entry.name), Ok)?;
        if earlier.iter().any(|other| other.name == name)
            || (existing.is_none() && config.projects.contains_key(&name))
        {
            return Err(Error::conflict(format!("there is already a project `{name}`")));
        }
        let target =
            checkout.resolve_target(existing.and_then(|name| config.projects[name].target.as_ref())).await?;
        let mode = entry.mode.as_deref().unwrap_or(DELIVERY_MODES[0].0);
        let requested = get_workflow_for_mode(mode)
            .ok_or_else(|| Error::invalid(format!("`{mode}` is not a delivery mode")))?;
        let mut imported = ImportedProject {
            source_name: entry.name.clone(),
            is_on_forge: checkout.detect_forge_remotes(&target, RemoteSettings::default()).await.is_some(),
            delivery: requested.clone(),
            branch_prefix: entry.branch_prefix.clone().unwrap_or("fm/".into()),
            name,
            checkout,
            target,
        };
        imported.delivery = imported.resolve_workflow(requested.clone())?;
        let mut detail = format!("{}: {mode} → {}", imported.checkout.root().display(), imported.delivery);
        if imported.delivery != requested {
            detail += ", since it is not on ";
            detail += ForgeRegistry::DEFAULT_PROFILE.display_name;
        }
        if entry.is_yolo {
            detail += ", with auto-merge";
        }
        let new_project = NewProject {
            path,
            name: Some(imported.name.clone()),
            delivery: Some(imported.delivery.clone()),
            auto_merge: entry.is_yolo,
            branch: entry.branch_prefix.as_ref().map(|prefix| format!("{prefix}{{{{ id }}}}")),
            ..NewProject::default()
        };
        self.add_step(
            "project",
            &imported.name,
            detail,
            if existing.is_some() { Action::AlreadyImported } else { Action::Project(new_project) },
        );
        Ok(imported)
    }

    /// Returns the project's path. A project with a URL or no location is a clone in the source home.
    fn resolve_project_path(&self, entry: &Entry) -> PathBuf {
        match entry
            .location
            .as_deref()
            .filter(|location| !location.contains("://") && !location.starts_with("git@"))
        {
            Some(path) => path
                .strip_prefix("~/")
                .zip(std::env::home_dir())
                .map_or_else(|| self.source.join(path), |(rest, home)| home.join(rest)),
            None => self.source.join("projects").join(&entry.name),
        }
    }
}
