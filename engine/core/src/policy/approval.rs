//! Decides whether a new task needs the captain's approval to merge, even in a project with `auto-merge`.

use crate::authorization::Permission;
use crate::names::WorkflowName;
use crate::principal::Principal;

/// How a new task delivers its change.
#[derive(Debug, Clone, Copy)]
pub struct Delivery<'a> {
    pub workflow: &'a WorkflowName,
    /// The default workflow of the task's project, or `None` if the task has no project.
    pub project_workflow: Option<&'a WorkflowName>,
    /// Whether the task continues an existing branch or pull request.
    pub continues_branch: bool,
}

/// Returns whether a task that `actor` adds with `delivery` always needs approval.
///
/// `auto-merge` covers only new work under the project's default workflow, and the mate must not widen it.
pub fn requires_approval(actor: &Principal, delivery: Delivery<'_>) -> bool {
    let is_other_workflow = delivery.project_workflow.is_some_and(|default| default != delivery.workflow);
    !Permission::AutoMergeAnyWorkflow.is_granted_to(actor) && (delivery.continues_branch || is_other_workflow)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decides for a task in a project whose default workflow is `pr`.
    fn check(actor: &Principal, workflow: &str, continues_branch: bool) -> bool {
        let project_workflow = "pr".parse().unwrap();
        let workflow = workflow.parse().unwrap();
        requires_approval(
            actor,
            Delivery { workflow: &workflow, project_workflow: Some(&project_workflow), continues_branch },
        )
    }

    #[test]
    fn mate_needs_no_approval_for_the_default_workflow() {
        assert!(!check(&Principal::Mate, "pr", false));
    }

    #[test]
    fn mate_needs_approval_for_another_workflow() {
        assert!(check(&Principal::Mate, "local", false));
    }

    #[test]
    fn mate_needs_approval_to_continue_a_branch() {
        assert!(check(&Principal::Mate, "pr", true));
    }

    #[test]
    fn captain_may_choose_any_delivery() {
        assert!(!check(&Principal::Captain, "local", true));
    }
}
