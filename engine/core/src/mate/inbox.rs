//! Selects and formats the events that the mate is notified of. Routine progress is excluded.

use super::{MateEvent, Proposal};
use crate::decision::Decision;
use crate::event::{Event, EventEnvelope, Input, Note, Transition};
use crate::principal::Principal;
use crate::run::result::{RunResult, TaskResult};
use crate::status::TerminalStatus;
use crate::task::Task;
use crate::text::{Origin, quote, truncate_chars};

/// The maximum length of one notification. The mate can read the full text with its tools.
const MAX_ITEM_CHARS: usize = 16_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Delivered with the next turn, without starting one.
    Low,
    Normal,
    Captain,
}

pub fn get_priority(envelope: &EventEnvelope) -> Option<Priority> {
    match &envelope.event {
        Event::Mate(MateEvent::MessageSent { .. }) => Some(Priority::Captain),
        Event::Mate(MateEvent::ProposalResolved { proposal, is_accepted, .. }) => Some(match proposal {
            Proposal::Question { .. } | Proposal::Permission { .. } => Priority::Captain,
            // The mate may be waiting to add tasks to the project.
            Proposal::Project { .. } if *is_accepted => Priority::Normal,
            Proposal::Project { .. } | Proposal::Merge { .. } => Priority::Low,
        }),
        // The engine handles notes about a task's own pull request.
        Event::Note(_) => (envelope.task.is_none() && matches!(envelope.actor, Principal::Watch(_)))
            .then_some(Priority::Normal),
        Event::Input(Input::Steered { .. } | Input::Revised { .. }) => {
            (envelope.actor == Principal::Captain).then_some(Priority::Normal)
        }
        Event::Input(Input::Answered { .. }) => {
            (envelope.actor == Principal::Captain).then_some(Priority::Low)
        }
        Event::RunResult(RunResult::Task(TaskResult::ReportWritten { .. }))
        | Event::Transition(
            Transition::Ended { status: TerminalStatus::Failed }
            | Transition::DecisionRaised(
                Decision::Question { .. } | Decision::Unhandled { .. } | Decision::Fault(_),
            ),
        ) => Some(Priority::Normal),
        _ => None,
    }
}

/// Formats an event for the mate's prompt, or returns `None` if it is obsolete.
///
/// `task` is the current state of the event's task, and `report` is the text of its report.
pub fn format_event(
    envelope: &EventEnvelope,
    task: Option<&Task>,
    report: &str,
    uploads: &std::path::Path,
) -> Option<String> {
    let quoted = |origin: &Origin, text: &str| quote(origin, &truncate_chars(text, MAX_ITEM_CHARS));
    let id = envelope.task.as_ref().map_or("", |id| id.as_str());
    Some(match &envelope.event {
        Event::Mate(MateEvent::MessageSent { text, files }) => {
            let files = files.iter().map(|file| format!("\nAttached: {}", uploads.join(file).display()));
            format!("The captain says:\n{text}{}", files.collect::<String>())
        }
        Event::Mate(MateEvent::ProposalResolved { proposal, is_accepted, answer, .. }) => {
            let response = super::format_response(*is_accepted, answer.as_deref());
            format!(
                "The captain was asked this.\n{}\nThe captain says:\n{response}",
                quoted(&Origin::Engine, &proposal.to_string())
            )
        }
        Event::Note(Note::Noted { text, .. }) => quoted(&(&envelope.actor).into(), text),
        Event::Input(Input::Steered { text } | Input::Revised { text }) => {
            format!(
                "The captain has told the worker of `{id}` this, directly.\n{}",
                quoted(&Origin::Captain, text)
            )
        }
        Event::Input(Input::Answered { text }) => {
            format!("The captain has answered `{id}`, directly.\n{}", quoted(&Origin::Captain, text))
        }
        Event::RunResult(RunResult::Task(TaskResult::ReportWritten { .. })) => {
            format!("The task `{id}` has filed its report.\n{}", quoted(&Origin::Worker, report))
        }
        Event::Transition(Transition::Ended { .. }) => {
            format!(
                "The task `{id}` has failed, in `{}`.\n{}",
                task?.state,
                quoted(&Origin::Engine, task?.last.output())
            )
        }
        Event::Transition(Transition::DecisionRaised(decision)) => {
            let task = task.filter(|task| task.decision.as_ref() == Some(decision))?;
            let detail = task.describe_decision(decision);
            match decision {
                Decision::Question { .. } => format!(
                    "The worker of `{id}` has a question. The captain sees it too.\n{}",
                    quoted(&Origin::Worker, &detail)
                ),
                _ => format!(
                    "The task `{id}` is stuck. The captain sees it too.\n{}",
                    quoted(&Origin::Engine, &format!("{decision}\n{detail}"))
                ),
            }
        }
        _ => return None,
    })
}
