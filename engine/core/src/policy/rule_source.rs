//! Decides where the routing rule of a step comes from.

use crate::names::Class;
use crate::routing::{RoutingPlan, RoutingRules};
use crate::task::Task;

/// The sources of a rule, in order of precedence.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RuleSource<'a> {
    /// The captain named the rule, so its restrictions do not apply.
    Captain { rule: &'a str },
    /// The rule is named after the step's class.
    StepClass { rule: &'a str },
    /// The step reuses the plan of the task's author.
    AuthorPlan(&'a RoutingPlan),
    /// The rule was requested when the task was added.
    TaskClass { rule: &'a str },
    /// A model matches the brief against the rules.
    Classifier,
}

/// Returns the source of the rule for the step of `task` that has `class`.
pub fn select_rule_source<'a>(
    task: &'a Task,
    class: Option<&'a Class>,
    rules: &RoutingRules,
) -> RuleSource<'a> {
    if let Some(rule) = task.step_state.rule() {
        RuleSource::Captain { rule }
    } else if let Some(class) = class
        && rules.get_plan(class.as_str()).is_some()
    {
        RuleSource::StepClass { rule: class.as_str() }
    } else if let Some(author) = task.crew.get_session(None) {
        RuleSource::AuthorPlan(&author.plan)
    } else if let Some(rule) = &task.spec.requested_rule {
        RuleSource::TaskClass { rule }
    } else {
        RuleSource::Classifier
    }
}
