//! An interactive chat: a line editor, interleaved with notifications and decisions.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use console::style;
use qd_api::mate::{
    ClearConversation, CompactConversation, DismissSuggestion, GetMate, MateView, ResumeMate, SendMessage,
    SendSuggestion,
};
use qd_api::summary::GetSummary;
use qd_api::view::TaskView;
use qd_api::{Client, Operation};
use qd_core::event::{Event, EventEnvelope, Transition};
use qd_core::mate::{MateEvent, Proposal};
use qd_core::names::Seq;
use qd_core::run::result::TurnStatus;
use qd_runtime::store::history;
use qd_runtime::{Error, Result};
use qd_state::{EventFilter, TaskFilter};

use super::{stream, upload_file};
use crate::client::DaemonClient;
use crate::commands::{Context, proposals};
use crate::event_log::for_each_event;
use crate::{follow, output, terminal};

const HELP: &str = "\
/attach FILE   send a file with the next message
/bearings      show a summary of all tasks
/decide        answer the open decisions and proposals
/send N, /dismiss N   send or dismiss a suggestion
/compact, /new        summarize the conversation, or start a new one from the records
/resume        retry a paused mate now
/quit          exit; tasks keep running
Alt-Enter inserts a newline, and Ctrl-C interrupts the mate.";

/// The number of earlier chat events that are shown at startup.
const SCROLLBACK_EVENT_COUNT: usize = 15;

struct Session<'a> {
    client: &'a DaemonClient,
    files: Vec<PathBuf>,
    /// The last event that has been shown.
    last_shown_seq: Seq,
    /// The sequence numbers of the decisions, proposals and suggestions already shown to the captain.
    presented: HashSet<Seq>,
}

pub(super) async fn run_session(context: &Context, files: Vec<PathBuf>) -> Result<()> {
    let client = &context.client;
    let mut printer = terminal::open_editor()?;
    let mut session = Session {
        client,
        files,
        last_shown_seq: client.call(&GetMate).await?.seq,
        presented: HashSet::new(),
    };
    let recent_events = history::open_log(context.home())?
        .map(|log| log.list_last_events(EventFilter::Chat, None, SCROLLBACK_EVENT_COUNT))
        .transpose()?
        .unwrap_or_default();
    recent_events.iter().filter_map(|record| format_chat_event(record, true)).for_each(output::print_line);
    output::print_line(style("Describe a task, or discuss an idea. /help lists the commands.").dim());
    loop {
        session.prompt_for_pending().await.unwrap_or_else(|error| output::print_error(&error));
        let line = tokio::select! {
            line = terminal::prompt_for_line("\n›") => line,
            never = session.print_notifications(&mut printer) => never,
        };
        match line.as_deref() {
            None | Some("/quit" | "/exit") => return Ok(()),
            Some(line) => session.handle_line(line).await.unwrap_or_else(|error| output::print_error(&error)),
        }
    }
}

/// Formats a chat event, if it has any text. A message that the captain just typed is already on screen.
fn format_chat_event(record: &EventEnvelope, include_captain_messages: bool) -> Option<String> {
    match &record.event {
        Event::Mate(MateEvent::MessageSent { text, .. }) if include_captain_messages => {
            Some(format!("\n{} {}", style("›").bold(), output::escape(text)))
        }
        Event::Mate(MateEvent::Replied(turn)) if turn.status == TurnStatus::Completed => {
            Some(output::escape(&turn.last_message))
        }
        Event::Mate(MateEvent::MateFailed { reason }) => {
            Some(style(format!("The mate has failed: {}", output::escape(reason))).red().to_string())
        }
        _ => None,
    }
}

/// Parses the argument of `/attach`, which may be shell-quoted and may start with `~/`.
fn parse_attachment_path(argument: &str) -> PathBuf {
    let words = shlex::split(argument).unwrap_or_default();
    let path = if let [word] = words.as_slice() { word } else { argument };
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(relative_path), Some(home_directory)) => home_directory.join(relative_path),
        _ => path.into(),
    }
}

impl Session<'_> {
    async fn handle_line(&mut self, line: &str) -> Result<()> {
        let (command, argument) =
            line.split_once(' ').map_or((line, ""), |(command, rest)| (command, rest.trim()));
        let parse_suggestion_id = || {
            argument
                .parse::<u64>()
                .map(Seq)
                .map_err(|_| Error::invalid(format!("{command} needs a suggestion's number")))
        };
        match command {
            "" => {}
            "/help" => output::print_line(HELP),
            "/attach" => {
                let path = parse_attachment_path(argument);
                self.files.push(upload_file(self.client, &path).await?);
                output::print_line("It will be attached to your next message.");
            }
            "/bearings" => {
                output::print_text(output::summary::format_summary(
                    &self.client.call(&GetSummary { since: None }).await?,
                ));
            }
            "/decide" => self.presented.clear(),
            "/dismiss" => {
                self.client.call(&DismissSuggestion { id: parse_suggestion_id()? }).await?;
            }
            "/new" => {
                self.client.call(&ClearConversation {}).await?;
                output::print_line("The next message starts a new conversation.");
            }
            "/send" => self.send_to_mate(&SendSuggestion { id: parse_suggestion_id()? }).await?,
            "/compact" => self.send_to_mate(&CompactConversation {}).await?,
            "/resume" => self.send_to_mate(&ResumeMate {}).await?,
            // Text that looks like a path is a message, not a command.
            _ if command.starts_with('/') && !command[1..].contains('/') => {
                return Err(Error::invalid(format!("unknown command {command}")).hint("see /help"));
            }
            _ => {
                let message = SendMessage { text: line.to_string(), files: std::mem::take(&mut self.files) };
                self.send_to_mate(&message).await?;
            }
        }
        Ok(())
    }

    async fn send_to_mate(
        &mut self,
        operation: &impl Operation<Target = (), Response = MateView>,
    ) -> Result<()> {
        let result = stream::call_and_stream_reply(self.client, operation, true).await;
        self.last_shown_seq = self.client.call(&GetMate).await?.seq;
        result.map(drop)
    }

    async fn list_blocked_tasks(&self) -> Result<Vec<TaskView>> {
        let mut tasks = Vec::new();
        self.client
            .for_each_task(TaskFilter::Live, |task| {
                if task.decision.is_some() {
                    tasks.push(task);
                }
            })
            .await?;
        Ok(tasks)
    }

    /// Presents each decision, proposal and suggestion that the captain has not seen yet.
    async fn prompt_for_pending(&mut self) -> Result<()> {
        let mate = self.client.call(&GetMate).await?;
        let has_new_suggestions =
            mate.suggestions.iter().any(|pending| !self.presented.contains(&pending.id));
        self.presented.extend(mate.suggestions.iter().map(|pending| pending.id));
        if has_new_suggestions {
            output::print_text(format!(
                "\n{}\n{}",
                style("Suggestions, to /send or /dismiss").underlined(),
                output::suggestions::format_suggestions(&mate)
            ));
        }
        let is_proposed = |task: &TaskView| {
            mate.proposals
                .iter()
                .any(|pending| matches!(&pending.item, Proposal::Merge { task: id, .. } if *id == task.id))
        };
        for pending in
            mate.proposals.iter().filter(|pending| self.presented.insert(pending.id)).collect::<Vec<_>>()
        {
            proposals::prompt_for_proposal(self.client, pending).await?;
        }
        for task in self.list_blocked_tasks().await? {
            if let Some(decision) = &task.decision
                && self.presented.insert(decision.seq)
                && !is_proposed(&task)
            {
                output::print_line(format!(
                    "\n{} {}",
                    style(&task.id).bold(),
                    output::truncate_line(&task.title, 100)
                ));
                follow::prompt_for_decision(self.client, &task, decision).await?;
            }
        }
        Ok(())
    }

    /// Prints new events above the input line while the captain types.
    async fn print_notifications<T>(&mut self, printer: &mut impl FnMut(String)) -> T {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            // If the log cannot be read, the captain's next message reports the error.
            drop(for_each_event(&self.client.home, EventFilter::All, &mut self.last_shown_seq, |record| {
                let format_alert = |text: &str| {
                    Some(
                        style(format!("{} Press Enter.", output::truncate_line(text, 160)))
                            .yellow()
                            .to_string(),
                    )
                };
                let notification = match (&record.event, &record.task) {
                    (Event::Transition(Transition::DecisionRaised(decision)), Some(task)) => {
                        format_alert(&format!("{task} needs you: {decision}"))
                    }
                    (Event::Mate(MateEvent::Proposed(proposal)), _) => {
                        format_alert(&format!("The mate asks: {proposal}"))
                    }
                    (event, Some(task)) if event.type_name() == "merged" => {
                        Some(format!("{} {task} is merged", style("✓").green()))
                    }
                    _ => format_chat_event(record, false),
                };
                if let Some(notification) = notification {
                    printer(notification);
                }
            }));
        }
    }
}
