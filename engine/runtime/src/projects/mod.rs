//! Adds and removes projects. This edits the settings file, and needs no daemon.

mod relocation;

use std::collections::BTreeSet;
use std::path::PathBuf;

use qd_core::decision::Decision;
use qd_core::names::{Branch, ProjectName, WorkflowName};
use qd_core::task::Task;
use qd_core::text::format_list;
use qd_delivery::{Checkout, RemoteSettings};
use qd_system::files;
use toml_edit::{InlineTable, Item, Table, Value};

use self::relocation::{Relocation, list_open_tasks};
use crate::catalog::Catalog;
use crate::catalog::builtins::Builtins;
use crate::config::toolchain::Toolchain;
use crate::config::{Config, ConfigFile};
use crate::task_creation::delivery_target::default_delivery_workflow;
use crate::{Error, Home, Result};

/// A project to add. If the project exists, the fields that are set replace its settings.
#[derive(Debug, Default)]
pub struct NewProject {
    pub path: PathBuf,
    pub name: Option<ProjectName>,
    pub delivery: Option<WorkflowName>,
    pub target: Option<Branch>,
    pub check: Option<String>,
    pub setup: Option<String>,
    pub auto_merge: bool,
    /// The template for the branch names of the project's tasks.
    pub branch: Option<String>,
}

/// Adds a project, and saves the toolchain variables of this process for it.
pub async fn add_project(
    home: &Home,
    builtins: &'static Builtins,
    new_project: NewProject,
) -> Result<ProjectName> {
    let file = ConfigFile::new(home);
    let checkout = Checkout::open(&new_project.path).await?;
    let config = file.load()?;
    let is_named = new_project.name.is_some();
    let name = resolve_project_name(&config, &checkout, new_project.name)?;
    let existing = config.projects.get(&name);
    let configured_target = existing.and_then(|project| project.target.as_ref());
    let target = checkout.resolve_target(new_project.target.as_ref().or(configured_target)).await?;
    let relocation = Relocation::detect(home, &name, &checkout, configured_target).await?;
    let is_moved = match existing {
        Some(project) if !project.has_root(checkout.root()) => {
            let is_missing = !project.path.0.join(".git").exists();
            (is_named && is_missing) || !relocation.old_paths.is_empty()
        }
        Some(_) | None => false,
    };
    verify_name_is_free(&config, &checkout, &name, is_moved)?;
    if let Some(delivery) = &new_project.delivery {
        Catalog::new(home, builtins).load(delivery)?;
    }

    let is_new = !config.projects.contains_key(&name);
    let is_on_forge =
        is_new && checkout.detect_forge_remotes(&target, RemoteSettings::default()).await.is_some();
    let delivery = new_project.delivery.or_else(|| is_new.then(|| default_delivery_workflow(is_on_forge)));

    let root = checkout.root().display().to_string();
    let texts = [
        ("path", (is_new || is_moved).then(|| root.clone())),
        ("target", Some(target.to_string())),
        ("delivery", delivery.map(|delivery| delivery.to_string())),
        ("branch", new_project.branch),
        ("setup", new_project.setup),
        ("check", new_project.check),
    ];
    let values = texts.into_iter().filter_map(|(key, text)| Some((key, Value::from(text?))));
    let values = values.chain(new_project.auto_merge.then(|| ("auto-merge", Value::from(true))));
    file.edit(builtins.config_template, |config, document| {
        // Another process may have added a project with this name in the meantime.
        verify_name_is_free(config, &checkout, &name, is_moved)?;
        let mut projects = Table::new();
        projects.set_implicit(true);
        let project = &mut document.entry("projects").or_insert(Item::Table(projects))[name.as_str()];
        project.or_insert(toml_edit::table());
        for (key, mut value) in values {
            if let Some(old_value) = project.get(key).and_then(Item::as_value) {
                value.decor_mut().clone_from(old_value.decor());
            }
            project[key] = Item::Value(value);
        }
        set_mapping(project, "moved-paths", &relocation.old_paths, &root);
        set_mapping(project, "renamed-targets", &relocation.old_targets, target.as_str());
        Ok(())
    })?;
    Toolchain::from_current_process().save(home, &name)?;
    Ok(name)
}

/// Sets `key` to a table that maps each of `old_values` to `new_value`, or removes `key` if there are none.
fn set_mapping(project: &mut Item, key: &str, old_values: &BTreeSet<String>, new_value: &str) {
    if !old_values.is_empty() {
        let mapping: InlineTable =
            old_values.iter().map(|old_value| (old_value.as_str(), new_value)).collect();
        project[key] = toml_edit::value(mapping);
    } else if let Some(table) = project.as_table_like_mut() {
        table.remove(key);
    }
}

/// Returns the tasks of `project` that are blocked on a fault whose advice is to run `qd project add`.
pub fn list_tasks_to_retry(home: &Home, project: &ProjectName) -> Result<Vec<Task>> {
    let mut tasks = list_open_tasks(home, project)?;
    tasks.retain(|task| {
        matches!(&task.decision, Some(Decision::Fault(fault)) if fault.summary.contains("`qd project add"))
    });
    Ok(tasks)
}

/// Parses `text` as a project name, slugifying it if necessary.
pub fn derive_project_name(text: &str) -> Result<ProjectName> {
    let name = text.parse().or_else(|_| slug::slugify(text).parse());
    name.map_err(|error| {
        Error::from(error).hint("give the project a name with `qd project add PATH --name NAME`")
    })
}

fn resolve_project_name(
    config: &Config,
    checkout: &Checkout,
    requested_name: Option<ProjectName>,
) -> Result<ProjectName> {
    match requested_name.or_else(|| config.find_project_at(checkout.root()).cloned()) {
        Some(name) => Ok(name),
        None => derive_project_name(&checkout.root().file_name().unwrap_or_default().to_string_lossy()),
    }
}

/// Fails if another repository has `name`. `is_moved` is whether project `name` has moved to `checkout`.
fn verify_name_is_free(
    config: &Config,
    checkout: &Checkout,
    name: &ProjectName,
    is_moved: bool,
) -> Result<()> {
    // The name is also a directory name, and some file systems are case-insensitive.
    match config
        .projects
        .iter()
        .find(|(other, _)| other.as_str().to_lowercase() == name.as_str().to_lowercase())
    {
        Some((other, project)) if other != name || !(is_moved || project.has_root(checkout.root())) => {
            let hint = if project.path.0.exists() {
                "give this one another name with `qd project add PATH --name NAME`".to_owned()
            } else {
                format!(
                    "if it has moved here, add `--name {other}`; otherwise choose another name with `--name`"
                )
            };
            Err(Error::conflict(format!("the project `{other}` is already at {}", project.path.0.display()))
                .hint(hint))
        }
        _ => Ok(()),
    }
}

/// Removes a project that has no live tasks from the settings. Its mirror and worktrees stay.
pub fn remove_project(home: &Home, name: &ProjectName) -> Result<()> {
    let tasks = list_open_tasks(home, name)?;
    let live_ids: Vec<_> =
        tasks.iter().filter(|task| task.terminal_status().is_none()).map(|task| &task.id).collect();
    if !live_ids.is_empty() {
        return Err(Error::conflict(format!("project `{name}` has live tasks: {}", format_list(live_ids))).hint(format!(
            "finish or cancel them first; if the repository has moved, run `qd project add NEW_PATH --name {name}`"
        )));
    }
    ConfigFile::new(home).edit("", |config, document| {
        config.get_project(name)?;
        let removed =
            document["projects"].as_table_like_mut().and_then(|projects| projects.remove(name.as_str()));
        // Keep the comments above the table header, which may be unrelated to the project.
        let header_prefix =
            removed.as_ref().and_then(|project| project.as_table()?.decor().prefix()?.as_str());
        if let Some(comments) = header_prefix.filter(|header_prefix| header_prefix.contains('#')) {
            document.set_trailing(format!("{}{comments}", document.trailing().as_str().unwrap_or_default()));
        }
        Ok(())
    })?;
    // The teardown of a remaining worktree needs the toolchain.
    if tasks.is_empty() {
        files::ignore_not_found(std::fs::remove_file(home.toolchain_path(name)))?;
    }
    Ok(())
}
