//! The task columns, next to the chat.

use maud::{Markup, html};
use qd_api::Operation;
use qd_api::mate::MateView;
use qd_api::tasks::ReleaseTask;
use qd_api::view::{TaskGroup, TaskView};
use qd_core::task::Task;
use qd_runtime::{Engine, Result};

use super::{IDLE_REFRESH_INTERVAL, Page, STREAMING_REFRESH_INTERVAL, chat};
use crate::board::components;
use crate::board::components::render_text;
use crate::board::route::Route;

/// Maximum number of cards in a column unless `shows_all` is set.
const MAX_COLLAPSED_CARDS: usize = 10;

const COLUMNS: [(TaskGroup, &str, &str); 4] = [
    (TaskGroup::NeedsCaptain, "Needs you", "Nothing needs you."),
    (TaskGroup::InProgress, "Under way", "No task is under way."),
    (TaskGroup::Upcoming, "Next", "No task is queued."),
    (TaskGroup::Ended, "Ended", "Finished work shows here."),
];

pub(super) async fn render(
    engine: &Engine,
    mate: &MateView,
    tasks: &[Task],
    shows_all: bool,
) -> Result<Page> {
    let main = html! {
        h1.visually-hidden { "The crew" }
        label.button.chat-link for="message" aria-hidden="true" { "The mate ↓" }
        @if tasks.is_empty() && mate.proposals.is_empty() {
            (components::render_empty_state("No tasks yet", &html! {
                "Tell the mate what you want done, or " a href=(Route::NewTask { workflow: None }) { "add a task" } " yourself."
            }))
        } @else {
            .columns {
                @for (column, heading, empty_text) in COLUMNS {
                    @let proposals = if column == TaskGroup::NeedsCaptain { &mate.proposals[..] } else { &[] };
                    @let column_tasks = list_column_tasks(tasks, column);
                    section.column aria-label=(heading) {
                        h2 { (heading) span.count { (column_tasks.len() + proposals.len()) } }
                        @for pending in proposals { (components::render_proposal(pending)) }
                        @for task in column_tasks.iter().take(if shows_all { usize::MAX } else { MAX_COLLAPSED_CARDS }) { (render_card(&engine.queries.build_task_view(task)?)) }
                        @if column_tasks.is_empty() && proposals.is_empty() { p.placeholder { (empty_text) } }
                        @if column_tasks.len() > MAX_COLLAPSED_CARDS && !shows_all { a.more href=(Route::Crew { shows_all: true }) { (column_tasks.len() - MAX_COLLAPSED_CARDS) " more" } }
                    }
                }
            }
        }
    };
    let refresh_interval =
        if mate.run.is_some() { STREAMING_REFRESH_INTERVAL } else { IDLE_REFRESH_INTERVAL };
    Ok(Page { secondary: chat::render(engine, mate).await?, refresh_interval, ..Page::new("Crew", main) })
}

/// Returns the tasks of `column`, in an order that is stable while they run, so that cards do not move.
fn list_column_tasks(tasks: &[Task], column: TaskGroup) -> Vec<&Task> {
    let mut column_tasks: Vec<_> = tasks.iter().filter(|task| TaskGroup::from_task(task) == column).collect();
    match column {
        TaskGroup::NeedsCaptain => column_tasks.sort_by_key(|task| task.entered_at),
        TaskGroup::Ended => column_tasks.sort_by_key(|task| std::cmp::Reverse(task.entered_at)),
        TaskGroup::InProgress | TaskGroup::Upcoming => {}
    }
    column_tasks
}

fn render_card(task: &TaskView) -> Markup {
    let last_message = task
        .last_message
        .as_ref()
        .filter(|message| task.decision.as_ref().is_none_or(|decision| decision.detail != **message));
    // Skip the heading with which a report starts.
    let last_message = last_message
        .and_then(|message| message.lines().find(|line| !line.is_empty() && !line.starts_with('#')));
    html! {
        article.card.ask[task.needs_captain()] id={"card-" (task.id)} {
            (components::render_status(task))
            h3 { a href=(Route::task(&task.id)) { (render_text(&task.title, 120)) } }
            @if let Some(message) = last_message { p.last-message { (render_text(message, 160)) } }
            (components::render_metadata(task))
            (components::render_decision(task, 600))
            @if task.held { .decision { (components::render_action_button(&ReleaseTask::format_path(&task.id), "Release")) } }
        }
    }
}
