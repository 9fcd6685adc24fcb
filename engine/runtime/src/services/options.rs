//! Lists the available projects, workflows and classes.

use std::sync::Arc;

use qd_api::tasks::{TaskOptions, WorkflowSummary};

use crate::catalog::Catalog;
use crate::config::ConfigFile;
use crate::{Home, Result};

#[derive(Clone)]
pub struct OptionsService {
    pub(crate) home: Home,
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) catalog: Arc<Catalog>,
}

impl OptionsService {
    /// Returns the values that a new task can use.
    pub fn get_task_options(&self) -> Result<TaskOptions> {
        let config = self.config.load()?;
        let rules = config.routing.load_rules(&self.home)?.unwrap_or_default();
        let catalog = &self.catalog;
        let workflows =
            catalog.list().into_keys().filter_map(|name| Some((name.clone(), catalog.load(&name).ok()?)));
        Ok(TaskOptions {
            projects: config
                .projects
                .iter()
                .map(|(name, project)| (name.clone(), project.path.0.clone()))
                .collect(),
            workflows: workflows
                .map(|(name, loaded)| {
                    let summary = WorkflowSummary {
                        description: loaded.workflow.description.clone(),
                        inputs: loaded.workflow.inputs.clone(),
                    };
                    (name, summary)
                })
                .collect(),
            hosts: config
                .hosts
                .iter()
                .map(|(name, host)| {
                    (
                        name.clone(),
                        host.get_ref().labels.iter().map(|label| label.get_ref().clone()).collect(),
                    )
                })
                .collect(),
            second_mates: config
                .second_mates
                .iter()
                .map(|(name, mate)| (name.clone(), mate.scope.clone()))
                .collect(),
            classes: rules.names().zip(&rules.rules).map(|(name, rule)| (name, rule.when.clone())).collect(),
        })
    }
}
