//! The `children` step: plans child tasks, spawns them up to `max-parallel`, and joins them.

use serde_json::{Value, json};

use super::raise_fault;
use super::runs::{check_budget, start_run};
use super::transitions::resolve_with_retry;
use crate::cause::{Cause, WorkflowEvent};
use crate::event::Transition;
use crate::limits;
use crate::names::EventName;
use crate::run::job::TaskJob;
use crate::run::result::Fault;
use crate::status::Status;
use crate::task::{ChildGroup, Task};
use crate::task_spec::{ChildEntry, ChildResult};
use crate::template::{self, TemplateError, Variables};
use crate::text::{Origin, Text, first_line, truncate_chars};
use crate::workflow::{Children, Join, Workflow, outcome};

pub(super) fn next_transition(task: &Task, workflow: &Workflow, step: &Children) -> Option<Transition> {
    let Some(group) = task.step_state.child_group() else {
        return Some(match plan_children(task, workflow, step) {
            Ok(children) => Transition::ChildrenPlanned { children },
            Err(error) => raise_fault(Fault::new("The children cannot be planned.", error)),
        });
    };
    let entries = &group.entries;
    let done_count = entries.iter().filter(|entry| entry.is_done()).count();
    let live_count = task.live_children().count();
    let is_ready = |child_entry: &ChildEntry| {
        child_entry.task.is_none()
            && child_entry.plan.after.iter().all(|child_index| entries[*child_index].is_done())
    };
    match (step.join, entries.iter().position(is_ready)) {
        (Join::Any, _) if done_count > 0 => Some(join_children(task, workflow, group, true)),
        (_, Some(child_index))
            if step.max_parallel.is_none_or(|max_parallel| live_count < max_parallel.get() as usize) =>
        {
            check_budget(task, workflow)
                .or_else(|| Some(start_run(task, TaskJob::SpawnChild { index: child_index })))
        }
        _ if live_count > 0 => None,
        // Any child that was never spawned depends on a sibling that did not succeed.
        _ => {
            Some(join_children(task, workflow, group, step.join == Join::All && done_count == entries.len()))
        }
    }
}

/// Why the children of a step cannot be planned.
#[derive(Debug, thiserror::Error)]
pub(super) enum PlanError {
    #[error("children can be nested at most {} levels deep", limits::MAX_CHILD_DEPTH)]
    TooDeep,
    #[error("`{expression}` is {actual}, which is not a list")]
    NotAList { expression: String, actual: String },
    #[error("{child_count} children exceed the limit of {} per step", limits::MAX_CHILDREN)]
    TooMany { child_count: usize },
    #[error("their briefs and inputs exceed {} MiB", limits::MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Template(#[from] TemplateError),
}

pub(super) fn plan_children(
    task: &Task,
    workflow: &Workflow,
    step: &Children,
) -> Result<Vec<ChildEntry>, PlanError> {
    if task.spec.parent_link.as_ref().is_some_and(|parent_link| parent_link.depth >= limits::MAX_CHILD_DEPTH)
    {
        return Err(PlanError::TooDeep);
    }
    let variables = task.variables(workflow, &task.last);
    let (items, origin) = match &step.for_each {
        None => (vec![Value::Null], Origin::Captain),
        Some(list) => match template::evaluate(list, &variables)? {
            (Value::Array(items), origin) => (items, origin.unwrap_or(Origin::Captain)),
            (other, _) => {
                return Err(PlanError::NotAList {
                    expression: list.clone(),
                    actual: truncate_chars(&other.to_string(), 200),
                });
            }
        },
    };
    let child_count = items.len() * step.each.len();
    if child_count > limits::MAX_CHILDREN {
        return Err(PlanError::TooMany { child_count });
    }
    let mut entries = Vec::new();
    let mut size = 0;
    for (index, item) in items.into_iter().enumerate() {
        let variables = variables.clone().with("index", index + 1).with_origin(&origin, "item", item);
        for child in &step.each {
            let mut child_entry =
                ChildEntry { plan: child.clone(), author: task.author.clone(), task: None, result: None };
            for child_index in &mut child_entry.plan.after {
                *child_index += index * step.each.len();
            }
            size += render_child_templates(&mut child_entry, &variables)?;
            if size > limits::MAX_FILE_BYTES {
                return Err(PlanError::TooLarge);
            }
            entries.push(child_entry);
        }
    }
    Ok(entries)
}

/// Renders the templates of `entry` and returns their total size in bytes.
///
/// Untrusted text in any template makes the whole brief untrusted.
fn render_child_templates(
    child_entry: &mut ChildEntry,
    variables: &Variables,
) -> Result<usize, TemplateError> {
    let mut size = 0;
    for text in child_entry.plan.templates_mut() {
        let (rendered, origin) = template::render_unquoted(text, variables)?;
        size += rendered.len();
        *text = rendered;
        child_entry.author = origin.unwrap_or(child_entry.author.clone());
    }
    Ok(size)
}

fn join_children(task: &Task, workflow: &Workflow, group: &ChildGroup, is_ok: bool) -> Transition {
    let ended =
        || group.entries.iter().filter_map(|child_entry| Some((child_entry, child_entry.result.as_ref()?)));
    let format_result = |(child_entry, result): (&ChildEntry, &ChildResult)| {
        let change = result
            .base
            .as_ref()
            .zip(result.commit.as_ref())
            .map(|(base, commit)| format!(", with the change {base}..{commit}"));
        let title = truncate_chars(first_line(&child_entry.plan.brief), 100);
        format!(
            "{} ({title}) is {}{}.\n{}",
            result.id,
            Status::from(result.status),
            change.unwrap_or_default(),
            result.output
        )
    };
    let event = WorkflowEvent {
        name: EventName::builtin(if is_ok { outcome::OK } else { outcome::FAILED }),
        output: Text::new(
            Origin::Children,
            ended().map(|entry| format_result(entry).trim_end().to_owned()).collect::<Vec<_>>().join("\n\n"),
        ),
        data: json!(ended().map(|(_, result)| result).collect::<Vec<_>>()),
    };
    resolve_with_retry(task, workflow, Cause::Outcome, event)
}
