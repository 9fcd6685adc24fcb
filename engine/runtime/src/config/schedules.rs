//! The `[schedules]` table.

use qd_api::tasks::NewTask;
use qd_core::cron::Crontab;
use qd_core::names::{Effort, HarnessName, Model, ProjectName, WorkflowName};
use qd_core::workflow::Inputs;
use serde::Deserialize;
use toml::Spanned;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Schedule {
    pub cron: Crontab,
    brief: String,
    pub project: Option<Spanned<ProjectName>>,
    workflow: Option<WorkflowName>,
    #[serde(default)]
    inputs: Inputs,
    harness: Option<HarnessName>,
    model: Option<Model>,
    effort: Option<Effort>,
}

impl Schedule {
    pub fn to_new_task(&self) -> NewTask {
        NewTask {
            brief: self.brief.clone(),
            project: self.project.clone().map(Spanned::into_inner),
            workflow: self.workflow.clone(),
            inputs: self.inputs.clone(),
            harness: self.harness.clone(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            ..NewTask::default()
        }
    }
}
