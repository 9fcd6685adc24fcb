//! The context that the captain needs in order to resolve a task's decision.

use super::Task;
use crate::decision::Decision;
use crate::names::HostName;

impl Task {
    /// Returns the untrusted text that is relevant to `decision`.
    pub fn describe_decision(&self, decision: &Decision) -> String {
        match decision {
            Decision::Merge { .. } => self.describe_merge_risks(),
            Decision::Ask { .. } => self.last.output().to_owned(),
            Decision::Question { message: text } | Decision::Unhandled { output: text, .. } => {
                text.body.clone()
            }
            Decision::Fault(fault) => fault.detail.clone(),
            Decision::Class { reason, .. } | Decision::Harness { reason, .. } => reason.clone(),
            Decision::Permission { request } => request.clone(),
            Decision::Unreachable { reason, alternatives, .. } => {
                format!("{reason}\n{}", self.describe_outage_consequences(alternatives))
            }
            Decision::Remote { decision } => decision.detail.clone(),
            Decision::UnknownOutcome {}
            | Decision::Reserve { .. }
            | Decision::Budget { .. }
            | Decision::Dependency { .. } => String::new(),
        }
    }

    fn describe_merge_risks(&self) -> String {
        let mut warnings = self.git_state.merge_warnings();
        if !self.has_checks() {
            warnings.insert(0, "the project has no check".to_owned());
        }
        warnings.join("\n")
    }

    fn describe_outage_consequences(&self, alternatives: &[HostName]) -> String {
        if alternatives.is_empty() {
            return "The task may still be running there, and may still land if you give up.".into();
        }
        let start =
            self.git_state.head().map_or("the start".into(), |head| format!("commit {}", head.short()));
        format!(
            "Its run may still be active. On another host the task starts from {start}, and later work is \
             kept on a side branch if the host comes back."
        )
    }
}
