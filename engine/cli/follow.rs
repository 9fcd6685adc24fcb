//! Follows a task live, and prompts the captain for its decisions.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use qd_api::Client;
use qd_api::tasks::{AnswerTask, ApproveTask, GetDiff, GetTranscript, ReviseTask};
use qd_api::view::{DecisionView, TaskView};
use qd_core::decision::DecisionKind;
use qd_core::names::{Seq, TaskId};
use qd_core::task::Status;
use qd_runtime::{Error, ErrorKind, Result};
use qd_state::EventFilter;
use qd_workers::transcript::EntryKind;

use crate::client::DaemonClient;
use crate::event_log::for_each_event;
use crate::{output, terminal};

pub struct Follower<'a> {
    client: &'a DaemonClient,
    id: &'a TaskId,
    /// The last event that has been shown.
    last_shown_seq: Seq,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a DaemonClient, id: &'a TaskId, after: Seq) -> Self {
        Self { client, id, last_shown_seq: after }
    }

    /// Creates a follower that prints no events, only a spinner on a terminal.
    pub fn quiet(client: &'a DaemonClient, id: &'a TaskId) -> Self {
        Self::new(client, id, Seq(i64::MAX.cast_unsigned()))
    }

    /// Follows the task until it ends or the captain exits. Ctrl-C leaves the task running.
    pub async fn follow(mut self) -> Result<()> {
        let id = self.id;
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => {
                output::print_line(format!("\n{id} keeps running. Return to it with `qd follow {id}`, or end it with `qd cancel {id}`."));
                std::process::exit(130)
            }
            result = self.follow_until_ended() => result,
        }
    }

    async fn follow_until_ended(&mut self) -> Result<()> {
        loop {
            let task = self.wait_for_decision().await?;
            let Some(decision) = &task.decision else { return report_final_status(&task) };
            let is_resolved = tokio::select! {
                is_resolved = prompt_for_decision(self.client, &task, decision) => is_resolved,
                closed = self.wait_until_decision_closed(decision) => closed.map(|()| {
                    output::print_line("");
                    true
                }),
            };
            match is_resolved {
                Ok(true) => {}
                Ok(false) => {
                    output::print_text(format!(
                        "{} waits for you:\n{}",
                        task.id,
                        output::task::format_answer_commands(&task.id, decision)
                    ));
                    return Ok(());
                }
                Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Conflict) => {
                    output::print_error(&error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Waits until `decision` is closed. Other updates must not discard a partly typed answer.
    async fn wait_until_decision_closed(&self, decision: &DecisionView) -> Result<()> {
        let mut task = self.client.get_task(self.id).await?;
        while task.decision.as_ref().is_some_and(|open_decision| open_decision.seq == decision.seq) {
            task = self.client.wait_for_task_update(self.id, task.seq).await?;
        }
        Ok(())
    }

    /// Prints events until the task has an open decision, or has ended and is idle.
    pub async fn wait_for_decision(&mut self) -> Result<TaskView> {
        let spinner = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout())
            .with_finish(indicatif::ProgressFinish::AndClear);
        spinner.set_style(
            ProgressStyle::with_template("{spinner:.cyan} {prefix} {wide_msg:.dim}")
                .map_err(Error::internal)?,
        );
        let mut task = self.client.get_task(self.id).await?;
        loop {
            for_each_event(
                &self.client.home,
                EventFilter::Task(self.id),
                &mut self.last_shown_seq,
                |record| {
                    if let Some(headline) = output::events::format_headline(record) {
                        spinner.suspend(|| output::print_text(headline));
                    }
                },
            )?;
            if task.decision.is_some() || (task.status.has_ended() && !task.busy) {
                return Ok(task);
            }
            spinner.set_prefix(format!("{}: {}", task.state, output::truncate_line(&task.activity, 60)));
            spinner.set_message("");
            task = tokio::select! {
                task = self.client.wait_for_task_update(self.id, task.seq) => task?,
                Err(error) = self.update_spinner(&spinner), if !spinner.is_hidden() => return Err(error),
            };
        }
    }

    /// Animates the spinner, and shows the latest line of the transcript next to it.
    async fn update_spinner(&self, spinner: &ProgressBar) -> Result<!> {
        let mut next_offset = None;
        loop {
            spinner.tick();
            tokio::time::sleep(Duration::from_millis(150)).await;
            let page = self.client.call_on(self.id, &GetTranscript { from: -40_000 }).await?;
            let has_new_output = next_offset
                .replace(page.next_offset)
                .is_some_and(|previous_offset| previous_offset != page.next_offset);
            if let Some(entry) =
                page.entries.last().filter(|entry| has_new_output && entry.kind != EntryKind::Prompt)
            {
                spinner.set_message(output::truncate_line(
                    entry.text.trim_end().lines().last().unwrap_or_default(),
                    200,
                ));
            }
        }
    }
}

/// Asks the captain to answer `decision`. Returns whether they did.
pub async fn prompt_for_decision(
    client: &DaemonClient,
    task: &TaskView,
    decision: &DecisionView,
) -> Result<bool> {
    if decision.kind == DecisionKind::Merge {
        return review_change(client, task).await;
    }
    output::print_text(format!("\n{}", output::task::format_question(decision)));
    let free_text_hint = if decision.accepts_free_text { "your answer, " } else { "" };
    let answer = terminal::prompt_for_line(&format!(
        "Type {free_text_hint}{}, or nothing to leave it for later:",
        decision.choices.join(", ")
    ))
    .await;
    match answer.filter(|answer| !answer.is_empty()) {
        Some(text) => client
            .call_on(&task.id, &AnswerTask { text, decision_seq: Some(decision.seq) })
            .await
            .map(|_| true),
        None => Ok(false),
    }
}

/// Shows a change and asks whether to merge it. Returns whether the captain approved or revised it.
pub async fn review_change(client: &DaemonClient, task: &TaskView) -> Result<bool> {
    let detail = task.decision.as_ref().map_or(&task.activity, |decision| &decision.detail);
    let diff = client.call_on(&task.id, &GetDiff { patch: Some(false) }).await?;
    output::print_text(format!(
        "\n{}{}",
        output::diff::format_summary(&diff),
        output::format_excerpt(detail, 30)
    ));
    let target = task.target.as_ref().map_or_default(ToString::to_string);
    loop {
        match terminal::prompt_for_key(&format!("Merge into {target}? [y]es, [d]iff, [r]evise, [N]ot now:"))
            .await
        {
            // The approval names the commit that was shown, so it cannot apply to a later one.
            Some('y') => {
                return client
                    .call_on(&task.id, &ApproveTask { commit: Some(diff.commit.to_string()) })
                    .await
                    .map(|_| true);
            }
            Some('d') => output::print_text(output::diff::format_patch(
                &client.call_on(&task.id, &GetDiff::default()).await?,
            )),
            Some('r') => {
                if let Some(text) =
                    terminal::prompt_for_line("What should change?").await.filter(|text| !text.is_empty())
                {
                    return client.call_on(&task.id, &ReviseTask { text }).await.map(|_| true);
                }
            }
            _ => return Ok(false),
        }
    }
}

/// Prints how `task` ended. Any status other than `done` is an error.
fn report_final_status(task: &TaskView) -> Result<()> {
    if !task.cleanup_blockers.is_empty() {
        output::print_text(output::task::format_cleanup_blockers(task));
    }
    if task.status == Status::Done {
        if let Some(path) = &task.report {
            output::print_line(format!("The report is in {}", path.display()));
        }
        output::print_line(output::task::format_status(task));
        return Ok(());
    }
    let error = Error::conflict(format!("{} ended as {}, in `{}`", task.id, task.status, task.state));
    Err(match &task.worktree {
        Some(worktree) => error.hint(format!("its work is kept in {}", worktree.display())),
        None => error,
    })
}
