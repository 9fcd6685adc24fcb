//! The task variables that prompts and guards can read.

use serde_json::{Map, json};

use super::Task;
use crate::branch_state::BranchState;
use crate::cause::{Cause, WorkflowEvent};
use crate::template::Variables;
use crate::workflow::Workflow;

impl Task {
    /// Returns the task's variables, where `last` is the event being handled or just handled.
    pub fn variables(&self, workflow: &Workflow, last: &Cause) -> Variables {
        let spec = &self.spec;
        let visits = workflow
            .states
            .keys()
            .map(|state| (state.to_string(), self.visits.get(state).copied().unwrap_or(0).into()));
        let mut variables = Variables::default()
            .with_origin(&self.author, "inputs", json!(spec.inputs))
            .with_origin(&self.author, "task.title", self.title())
            .with_origin(&self.author, "brief", spec.brief.as_str())
            .with("task.id", self.id.as_str())
            .with("task.state", self.state.as_str())
            .with("task.changed", self.git_state.has_changes())
            .with("task.commit", json!(self.git_state.head()))
            .with(
                "task.base",
                json!(self.git_state.branch_state().map(|branch_state| &branch_state.head.base)),
            )
            .with("task.catch_up", self.git_state.branch_state().map(BranchState::update_command))
            .with("task.pr", self.pr.as_ref().map(|pr| pr.address.to_string()))
            .with("visits", visits.collect::<Map<_, _>>());
        if let Some(destination) = &spec.destination {
            variables = variables
                .with_origin(&self.author, "task.branch", destination.branch.as_str())
                .with("project.name", destination.project.as_str())
                .with("project.target", destination.target.as_str())
                .with("project.check", self.settings.check().map(ToString::to_string));
        }
        let results = self.results.iter().map(|(name, result)| (format!("results.{name}"), result.clone()));
        results.chain(last.to_workflow_event().map(|last| ("last".into(), last))).fold(variables, with_event)
    }

    /// Returns the variables for a guard, which include the result that the current state is about to store.
    pub(crate) fn guard_variables(&self, workflow: &Workflow, last: &Cause) -> Variables {
        let pending_result = last.result_name(&workflow.states[&self.state]).zip(last.to_workflow_event());
        pending_result
            .map(|(name, result)| (format!("results.{name}"), result))
            .into_iter()
            .fold(self.variables(workflow, last), with_event)
    }
}

fn with_event(variables: Variables, (path, event): (String, WorkflowEvent)) -> Variables {
    variables
        .with(&format!("{path}.event"), event.name.as_str())
        .with_origin(&event.output.origin, &format!("{path}.data"), event.data)
        .with_text(&format!("{path}.output"), &event.output)
}
