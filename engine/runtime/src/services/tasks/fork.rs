//! Creates a task from a point in another task's history.

use std::path::PathBuf;

use qd_api::tasks::{NewFork, NewTask};
use qd_api::view::TaskView;
use qd_core::authorization::{Permission, authorize};
use qd_core::names::TaskId;
use qd_core::principal::Principal;
use qd_core::task::Task;
use qd_core::text::Text;
use qd_core::workflow::Step;

use super::TaskService;
use crate::catalog::LoadedWorkflow;
use crate::repository::TaskRepository;
use crate::task_creation::{InheritedFields, InheritedFork};
use crate::{Error, Result};

impl TaskService {
    pub async fn fork_task(&self, actor: Principal, id: &TaskId, new_fork: NewFork) -> Result<TaskView> {
        authorize(&actor, Permission::ForkTask)?;
        let original = self.queries.replay_task(id, new_fork.at).await?;
        let spec = &original.spec;
        if let Some(delegation) = &spec.delegation {
            return Err(Error::task_delegated(id, &delegation.mate));
        }
        let loaded = match &new_fork.workflow {
            Some(name) => self.catalog.load(name)?,
            None => {
                LoadedWorkflow::from_stored(self.queries.read(|log| Ok(log.get_task_workflow(&original)?))?)
                    .into()
            }
        };
        if loaded.workflow.needs_project() && spec.destination.is_none() {
            return Err(Error::invalid(format!("that workflow needs a project, and task `{id}` has none")));
        }
        let (start, mut fork) = original.fork(&loaded.workflow);
        fork.note = new_fork.note.map(|note| Text::new((&actor).into(), note));
        if start == original.state && matches!(loaded.workflow.states[&start].step, Step::Command { .. }) {
            fork.stdin = self.find_stdin_path(&original)?;
        }
        let has_explicit_worker =
            new_fork.harness.is_some() || new_fork.model.is_some() || new_fork.effort.is_some();
        let (inherited_plan, inherited_harness) = match original.crew.get_session(None) {
            Some(session) if has_explicit_worker => (None, Some(session.current_worker().harness.clone())),
            Some(session) => (Some(session.plan.clone()), None),
            None => (None, None),
        };
        let inherited_inputs =
            spec.inputs.clone().into_iter().filter(|(name, _)| loaded.workflow.inputs.contains_key(name));
        // The checkout may have moved, or the target been renamed, since the event `new_fork.at`.
        let current = self.queries.get_task(id)?;
        if let Some(repository) = TaskRepository::new(&self.home, &current) {
            repository.verify_project(&*self.config.load()?).await?;
        }
        let destination = current.spec.destination.as_ref();
        let new_task = NewTask {
            brief: spec.brief.clone(),
            id: new_fork.id,
            workflow: Some(new_fork.workflow.unwrap_or_else(|| spec.workflow.clone())),
            project: destination.map(|destination| destination.project.clone()),
            inputs: inherited_inputs.chain(new_fork.inputs).collect(),
            after: spec.after.clone(),
            harness: new_fork.harness.or(inherited_harness),
            model: new_fork.model,
            effort: new_fork.effort,
            closes: destination.and_then(|destination| destination.closes_issue),
            key: new_fork.key,
            host: original.explicit_host().cloned(),
            // The fork inherits the commit, and so also any reason to require approval before merging it.
            needs_approval: spec.needs_approval || !original.git_state.merge_warnings().is_empty(),
            ..NewTask::default()
        };
        let inherited = InheritedFields {
            author: Some(original.author.clone()),
            workflow: Some(loaded),
            plan: inherited_plan,
            target: destination.map(|destination| destination.target.clone()),
            fork: Some(InheritedFork { start, fork: fork.into() }),
            ..InheritedFields::default()
        };
        self.create_task(actor, &new_task, &inherited).await
    }

    /// Returns the stdin file of the task's command step, relative to the home.
    fn find_stdin_path(&self, task: &Task) -> Result<Option<PathBuf>> {
        let Some(path) = self.home.stdin_path(task) else { return Ok(None) };
        if !path.exists() {
            let error = Error::conflict(format!("the stdin file of state `{}` has been deleted", task.state));
            return Err(error.hint("fork from an earlier state"));
        }
        Ok(path.strip_prefix(self.home.path()).ok().map(Into::into))
    }
}
