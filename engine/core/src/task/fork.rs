//! A task that starts from a point in another task's history.

use std::collections::BTreeMap;

use super::{Phase, Task};
use crate::cause::Cause;
use crate::names::StateName;
use crate::task_spec::Fork;
use crate::workflow::{Action, Step, Workflow};

impl Task {
    /// Returns the state of `workflow` in which a fork of this task would start, and the inherited data.
    pub fn fork(&self, workflow: &Workflow) -> (StateName, Fork) {
        let find_open_pr_state =
            || workflow.states.iter().find(|(_, state)| state.step == Step::Action(Action::OpenPr));
        let state = match workflow.states.get(&self.state).map(|state| &state.step) {
            None | Some(Step::End(_)) => None,
            // These steps would wait for events from a pull request that the fork does not have.
            Some(Step::Wait | Step::Ask { .. } | Step::Action(Action::Merge)) if self.pr.is_some() => {
                find_open_pr_state().map(|(name, _)| name)
            }
            Some(_) => Some(&self.state),
        };
        let mut visits = if state.is_some() { self.visits.clone() } else { BTreeMap::new() };
        // The fork counts its first state again on entry, so undo this task's count if it has one.
        if self.phase == Phase::Active {
            visits.entry(self.state.clone()).and_modify(|count| *count = count.saturating_sub(1));
        }
        let fork = Fork {
            task: self.id.clone(),
            seq: self.updated.seq,
            last: if state == Some(&self.state) { self.last.clone() } else { Cause::Start },
            visits,
            results: self.results.clone(),
            branch_state: self.git_state.branch_state().cloned(),
            stdin: None,
            note: None,
        };
        (state.unwrap_or(&workflow.start).clone(), fork)
    }
}
