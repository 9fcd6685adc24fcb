//! Decides which project a child task belongs to.

use crate::names::ProjectName;
use crate::workflow::Workflow;

/// Returns the project of a child whose plan names none.
///
/// `child_workflow` is `None` if the plan names no workflow, or one that cannot be loaded.
pub fn select_inherited_project<'a>(
    parent_project: Option<&'a ProjectName>,
    parent_workflow: &Workflow,
    child_workflow: Option<&Workflow>,
) -> Option<&'a ProjectName> {
    let is_standalone =
        child_workflow.is_some_and(|workflow| !workflow.needs_project() && !workflow.has_children());
    // If the parent has workers, which could manipulate the child, then even a standalone child inherits the
    // project, and so runs in the sandbox.
    if is_standalone && !parent_workflow.needs_project() { None } else { parent_project }
}
