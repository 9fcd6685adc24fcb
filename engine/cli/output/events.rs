//! Selects and formats the events that are shown while following a task.

use console::style;
use qd_api::describe::describe_event;
use qd_core::event::{Event, EventEnvelope, Input, Transition};
use qd_core::note::Note;
use qd_core::run::result::{
    Abort, CommandStatus, ForgeResult, GitResult, RoutingResult, RunResult, TaskResult, TurnResult,
    TurnStatus, WorktreeResult,
};

use super::{format_excerpt, truncate_line};

/// Formats `record` for a user who follows a task. Returns `None` for internal events.
pub fn format_headline(record: &EventEnvelope) -> Option<String> {
    let (symbol, details) = match &record.event {
        Event::RunResult(RunResult::Worktree(WorktreeResult::Checked {
            status: CommandStatus::Failed | CommandStatus::TimedOut,
            output,
            ..
        }))
        | Event::RunResult(RunResult::Worktree(WorktreeResult::CommandEnded {
            status: CommandStatus::Failed | CommandStatus::TimedOut,
            output,
            ..
        }))
        | Event::RunResult(
            RunResult::Worktree(WorktreeResult::CommitRejected { reason: output })
            | RunResult::Git(GitResult::Conflicted { output, .. })
            | RunResult::Git(GitResult::Diverged { output, .. })
            | RunResult::Worktree(WorktreeResult::PrePushHookFinished {
                status: CommandStatus::Failed | CommandStatus::TimedOut,
                output,
                ..
            }),
        ) => (style("✗").red(), format_excerpt(output, 8)),
        Event::Note(Note::Noted { text, .. }) => {
            return Some(format_excerpt(text.split_once('\n').map_or(text, |(_, body)| body), 12));
        }
        Event::RunResult(RunResult::Routing(RoutingResult::QuotaPaused { pause, .. })) => {
            (style("‖").yellow(), super::task::format_resume_commands(record.task.as_ref()?, pause))
        }
        Event::Transition(Transition::Merged { .. }) => (style("✓").green(), String::new()),
        Event::RunResult(
            RunResult::Worktree(WorktreeResult::Prepared { warnings, .. })
            | RunResult::Forge(ForgeResult::PrOpened { warnings, .. }),
        ) => (style("·").dim(), format_excerpt(&warnings.join("\n"), 8)),
        Event::RunResult(
            RunResult::Worktree(WorktreeResult::Checked { .. })
            | RunResult::Git(GitResult::Merged { .. })
            | RunResult::Git(GitResult::BranchExported { .. }),
        ) => (style("✓").green(), String::new()),
        Event::RunResult(RunResult::Worktree(WorktreeResult::TurnEnded(TurnResult {
            status: TurnStatus::Completed,
            report: Some(_),
            ..
        }))) => return None,
        Event::RunResult(
            RunResult::Worktree(WorktreeResult::SetupFinished {})
            | RunResult::Worktree(WorktreeResult::ServicesStarted { .. })
            | RunResult::Worktree(WorktreeResult::ServicesStopped { .. })
            | RunResult::Worktree(WorktreeResult::TurnEnded(_))
            | RunResult::Worktree(WorktreeResult::CommandEnded { .. })
            | RunResult::Git(GitResult::Committed { .. })
            | RunResult::Git(GitResult::Signed { .. })
            | RunResult::Git(GitResult::Rebased { .. })
            | RunResult::Git(GitResult::RemoteCommitsMerged { .. })
            | RunResult::Git(GitResult::Pushed { .. })
            | RunResult::Forge(ForgeResult::ChecksRerun { .. })
            | RunResult::Routing(RoutingResult::Routed { .. })
            | RunResult::Routing(RoutingResult::Dispatched { explanation: Some(_), .. })
            | RunResult::Task(TaskResult::ChildSpawned { .. })
            | RunResult::Forge(ForgeResult::Enqueued {})
            | RunResult::Deferred(_)
            | RunResult::Aborted(Abort::Lost {}),
        )
        | Event::Progress(_)
        | Event::Transition(
            Transition::QuotaResumed {} | Transition::SleepStarted { .. } | Transition::RetryScheduled { .. },
        )
        | Event::Input(
            Input::ChildEnded { .. }
            | Input::Signalled(_)
            | Input::Approved { .. }
            | Input::Held {}
            | Input::Released { .. }
            | Input::Interrupted {}
            | Input::FailedOver { .. },
        ) => (style("·").dim(), String::new()),
        Event::RunResult(_) | Event::Input(_) | Event::Transition(_) | Event::Home(_) | Event::Mate(_) => {
            return None;
        }
    };
    Some(format!("{symbol} {}\n{details}", truncate_line(&describe_event(record), 160)))
}
