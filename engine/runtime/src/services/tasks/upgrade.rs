//! Upgrades live tasks to the current definitions of their workflows.

use qd_api::tasks::{UpgradeRequest, UpgradeResult};
use qd_core::principal::Principal;
use qd_state::TaskFilter;

use super::TaskService;
use crate::{ErrorKind, Result};

impl TaskService {
    pub async fn upgrade_tasks(
        &self,
        actor: Principal,
        request: &UpgradeRequest,
    ) -> Result<Vec<UpgradeResult>> {
        if let Some(name) = &request.workflow {
            self.catalog.load(name)?;
        }
        let tasks = match &request.task {
            Some(id) => vec![self.queries.get_task(id)?],
            None => {
                self.queries
                    .collect_tasks(TaskFilter::Live, |task| task.terminal_status().is_none().then_some(task))
                    .await?
            }
        };
        let mut results = Vec::new();
        for task in tasks
            .iter()
            .filter(|task| task.spec.delegation.is_none())
            .filter(|task| request.workflow.as_ref().is_none_or(|name| *name == task.spec.workflow))
        {
            let result = match self.catalog.load(&task.spec.workflow) {
                Ok(loaded) if loaded.hash == task.spec.workflow_hash => continue,
                Ok(loaded) => {
                    self.writer.upgrade_task(&task.id, actor.clone(), loaded, request.dry_run).await
                }
                Err(error) => Err(error),
            };
            let blocker = match result {
                Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Conflict) => {
                    Some(error.message)
                }
                result => result.map(|()| None)?,
            };
            results.push(UpgradeResult {
                task: task.id.clone(),
                workflow: task.spec.workflow.clone(),
                blocker,
            });
        }
        Ok(results)
    }
}
