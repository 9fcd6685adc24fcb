//! A task's page: its status, its actions, and the selected tab.

use maud::{Markup, html};
use qd_api::Operation;
use qd_api::tasks::{
    ArchiveTask, CancelTask, FailOverTask, HoldTask, InterruptTask, RelaunchTask, ReleaseTask, ResumeTask,
};
use qd_api::view::TaskView;
use qd_core::names::TaskId;
use qd_core::task::Status;
use qd_runtime::{Engine, Result};

use super::{
    FILE_REFRESH_INTERVAL, IDLE_REFRESH_INTERVAL, Page, PageCache, STREAMING_REFRESH_INTERVAL, diff, history,
    transcript,
};
use crate::board::components;
use crate::board::components::{render_action_button, render_text};
use crate::board::markdown::render_markdown;
use crate::board::route::{Route, Tab};

pub(super) async fn render(
    engine: &Engine,
    id: &TaskId,
    tab: &mut Tab,
    cache: &mut PageCache,
) -> Result<Page> {
    let task = engine.queries.get_task(id)?;
    let view = engine.queries.build_task_view(&task)?;
    let (approval_notice, tab_content) = match tab {
        Tab::Diff { at, file } => diff::render(engine, &view, at, *file, &mut cache.diff).await?,
        Tab::Transcript { .. } if view.second_mate.is_some() => {
            (None, transcript::render_remote(engine, &task).await)
        }
        Tab::Transcript { before } => {
            (None, transcript::render(engine, &task, *before, &mut cache.transcript_offset)?)
        }
        Tab::History { step } => (None, history::render(engine, id, *step).await?),
        Tab::Report => (None, html! { .panel.padded { (render_markdown(&engine.tasks.get_report(id)?)) } }),
    };
    let tabs = [
        ("Transcript", Some(Tab::Transcript { before: None })),
        ("Diff", view.commit.as_ref().map(|_| Tab::Diff { at: None, file: None })),
        ("Report", view.report.as_ref().map(|_| Tab::Report)),
        ("History", Some(Tab::History { step: None })),
    ];
    let main = html! {
        .sheet.task id={"task-" (id)} {
            header {
                div { (components::render_status(&view)) h1 { (render_text(&view.title, 200)) } (components::render_metadata(&view)) }
                (render_controls(&view))
            }
            (render_details(&view))
            @if let Some(approval_notice) = approval_notice { (approval_notice) }
            @else if view.needs_captain() { .notice.ask { (components::render_decision(&view, usize::MAX)) } }
            @if !view.cleanup_blockers.is_empty() { .notice.pause { p { "The worktree is kept: " (render_text(&view.cleanup_blockers.join("; "), 1000)) } } }
            @for recovery_result in &view.recoveries { .notice.pause { p { (render_text(&recovery_result.to_string(), 1000)) } } }
            nav.tabs #tabs aria-label="This task" {
                @for (name, other) in tabs { @if let Some(other) = other {
                    @let is_current = std::mem::discriminant(&other) == std::mem::discriminant(tab);
                    a href=(Route::Task(id.clone(), other)) aria-current=[is_current.then_some("page")] { (name) }
                } }
            }
        }
    };
    let is_streaming = view.busy && matches!(tab, Tab::Transcript { .. });
    let refresh_interval = if !is_streaming {
        IDLE_REFRESH_INTERVAL
    } else if view.second_mate.is_some() {
        FILE_REFRESH_INTERVAL
    } else {
        STREAMING_REFRESH_INTERVAL
    };
    Ok(Page {
        secondary: html! { .sheet { (tab_content) } },
        refresh_interval,
        ..Page::new(&view.title, main)
    })
}

fn render_controls(task: &TaskView) -> Markup {
    let format_id = |name| format!("{name}-{}", task.id);
    html! {
        .row.controls {
            @if task.status.has_ended() {
                @if !task.archived { form data-post=(ArchiveTask::format_path(&task.id)) data-then=(Route::HOME) { button { "Archive" } } }
            } @else {
                @if task.status == Status::Paused { (render_action_button(&ResumeTask::format_path(&task.id), "Resume")) }
                @else if task.busy && task.harness.is_some() { (render_action_button(&InterruptTask::format_path(&task.id), "Interrupt")) }
                @if task.held { (render_action_button(&ReleaseTask::format_path(&task.id), "Release")) } @else { (render_action_button(&HoldTask::format_path(&task.id), "Hold")) }
                @if task.harness.is_some() {
                    details.menu id=(format_id("relaunch")) name="menu" {
                        summary.button { "Relaunch" }
                        form data-post=(RelaunchTask::format_path(&task.id)) {
                            label { "A new conversation, in the same worktree" textarea id=(format_id("note")) name="note" rows="3" placeholder="A note for the worker" {} }
                            button.primary { "Relaunch now" }
                        }
                    }
                    details.menu id=(format_id("failover")) name="menu" {
                        summary.button { "Failover" }
                        form data-post=(FailOverTask::format_path(&task.id)) {
                            p.dim { "If all fields are empty, the task uses its rule's next candidate." }
                            @for name in ["harness", "model", "effort"] { label.named { (name) input id=(format_id(name)) name=(name); } }
                            button.primary { "Switch worker" }
                        }
                    }
                }
                form id=(format_id("cancel")) data-post=(CancelTask::format_path(&task.id)) data-confirm="Cancel this task? Its work is kept." { button.bad { "Cancel" } }
            }
        }
    }
}

fn render_details(task: &TaskView) -> Markup {
    let related_tasks = [
        ("After", task.after.as_slice()),
        ("Parent", task.parent.as_slice()),
        ("Children", &task.children),
        ("Forked from", task.forked_from.as_slice()),
    ];
    html! {
        details.task-details {
            summary { code { (task.id) } " is in " code { (task.state) } " of " code { (task.workflow) } ": " (render_text(&task.entry_reason, 200)) }
            (render_markdown(&task.brief))
            dl {
                @if let Some((branch, target)) = task.branch.as_ref().zip(task.target.as_ref()) { dt { "Branch" } dd { code { (branch) } " for " code { (target) } } }
                @if let Some(directory) = &task.worktree { dt { "Worktree" } dd { code { (directory.display()) } } }
                @if let Some(port) = task.lease.as_ref().and_then(|lease| lease.port) { dt { "Port" } dd { (port) } }
                @for (name, ids) in related_tasks.iter().filter(|(_, ids)| !ids.is_empty()) {
                    dt { (name) } dd { @for id in *ids { a href=(Route::task(id)) { (id) } " " } }
                }
            }
        }
    }
}
