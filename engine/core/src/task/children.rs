//! The children of a task.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Task;
use crate::limits;
use crate::names::{Seq, TaskId};
use crate::run::result::Usage;
use crate::task_spec::{ChildEntry, ChildResult, ParentLink};
use crate::text::abridge_bytes;

/// The totals over all of a task's `children` steps. The current step's children are in [`ChildGroup`].
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChildrenState {
    planned_count: usize,
    /// The total usage of the children that have ended.
    usage: Usage,
    /// Children of earlier steps whose usage has not been counted yet.
    detached: Vec<TaskId>,
}

/// The children of one visit to a `children` step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChildGroup {
    pub id: Seq,
    /// The number of children that the task planned before this group.
    pub previous_child_count: usize,
    pub entries: Vec<ChildEntry>,
}

impl ChildrenState {
    pub fn planned_count(&self) -> usize {
        self.planned_count
    }

    pub fn detached(&self) -> &[TaskId] {
        &self.detached
    }

    /// Counts `entries` as planned and returns their group. `id` is the sequence number of the event.
    pub(super) fn plan_group(&mut self, id: Seq, entries: &[ChildEntry]) -> ChildGroup {
        let previous_child_count = self.planned_count;
        self.planned_count += entries.len();
        ChildGroup { id, previous_child_count, entries: entries.to_vec() }
    }

    pub(super) fn on_task_ended(&mut self) {
        self.detached.clear();
    }
}

impl Task {
    /// Returns whether the task is still in the step that planned `child`.
    pub fn is_awaiting_child(&self, child: &ParentLink) -> bool {
        self.step_state.child_group().is_some_and(|group| group.id == child.group_id)
    }

    pub fn live_children(&self) -> impl Iterator<Item = &TaskId> {
        let entries = self.step_state.child_group().into_iter().flat_map(|group| &group.entries);
        entries.filter(|entry| entry.is_live()).filter_map(|entry| entry.task.as_ref())
    }

    /// Returns the total usage of the task's workers and its ended children.
    pub fn total_usage(&self) -> Usage {
        self.crew
            .usage_by_worker()
            .iter()
            .fold(self.children.usage, |sum, worker_usage| sum + worker_usage.usage)
    }

    /// Returns the result for the task's parent, or `None` if the task has not ended.
    pub fn to_child_result(&self) -> Option<ChildResult> {
        let head = self.git_state.branch_state().map(|branch_state| &branch_state.head);
        let range = head.filter(|range| !range.is_empty);
        let data = self.last.data();
        let is_within_limit =
            limits::checked_json_size(data).is_some_and(|size| size <= limits::MAX_CHILD_RESULT_BYTES);
        let output = self.last_message.as_deref().unwrap_or(self.last.output());
        Some(ChildResult {
            id: self.id.clone(),
            status: self.terminal_status()?,
            commit: range.map(|range| range.commit.clone()),
            base: range.map(|range| range.base.clone()),
            output: abridge_bytes(output, limits::MAX_CHILD_RESULT_BYTES),
            data: if is_within_limit { data.clone() } else { Value::Null },
            usage: self.total_usage(),
        })
    }

    pub(super) fn apply_child_result(&mut self, index: usize, result: &ChildResult) {
        self.children.usage = self.children.usage + result.usage;
        if self.children.detached.contains(&result.id) {
            self.children.detached.retain(|child| *child != result.id);
        } else if let Some(entry) = self.step_state.get_child_entry_mut(index) {
            entry.task = Some(result.id.clone());
            entry.result = Some(result.clone());
        }
    }

    /// Detaches the live children before their step is reset, so that their usage is still counted.
    pub(super) fn detach_live_children(&mut self) {
        let live_children: Vec<_> = self.live_children().cloned().collect();
        self.children.detached.extend(live_children);
    }
}
