//! Components that several pages share. A form with `data-post` sends its fields to that URL as JSON.

use jiff::Timestamp;
use maud::{Markup, html};
use qd_api::Operation;
use qd_api::mate::{ConfirmProposal, DeclineProposal};
use qd_api::tasks::AnswerTask;
use qd_api::view::TaskView;
use qd_core::decision::DecisionKind;
use qd_core::forge::CiStatus;
use qd_core::mate::{Pending, Proposal};
use qd_core::run::result::Usage;
use qd_core::task::Status;
use qd_core::text::{escape_control_chars, truncate_chars};

use super::route::Route;

/// Renders the time elapsed since `since`. The client script keeps these `time` elements up to date.
pub(super) fn render_age(since: Timestamp) -> Markup {
    html! { time datetime=(since) data-age {} }
}

pub(super) fn render_countdown(until: Timestamp) -> Markup {
    html! { time datetime=(until) data-due {} }
}

pub(super) fn render_time(at: Timestamp) -> Markup {
    html! { time datetime=(at) {} }
}

/// Truncates and escapes `text` without formatting it, for text such as commands where every character
/// matters.
fn sanitize_text(text: &str, max_chars: usize) -> String {
    escape_control_chars(&truncate_chars(text, max_chars))
}

/// Renders `text`, with backquoted spans as code.
pub(super) fn render_text(text: &str, max_chars: usize) -> Markup {
    html! {
        @for (index, part) in sanitize_text(text, max_chars).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub(super) fn render_empty_state(heading: &str, hint: &Markup) -> Markup {
    html! { .empty { strong { (heading) } p { (hint) } } }
}

pub(super) fn render_action_button(path: &str, label: &str) -> Markup {
    html! { form data-post=(path) { button { (label) } } }
}

/// Returns the CSS class for `status`.
pub(super) fn get_status_class(status: Status, needs_captain: bool) -> &'static str {
    match status {
        _ if needs_captain => "ask",
        Status::Running => "live",
        Status::Paused => "pause",
        Status::Done => "good",
        Status::Failed => "bad",
        Status::Queued | Status::Waiting | Status::Blocked | Status::Cancelled => "idle",
    }
}

pub(super) fn render_status(task: &TaskView) -> Markup {
    let resumes_at = task.quota.as_ref().and_then(|pause| pause.resets_at).or(task.due_at);
    html! {
        p.status.(get_status_class(task.status, task.needs_captain())) {
            span {
                @if task.activity.is_empty() { (task.state) @if task.status != Status::Done { ", " (task.status) } }
                @else { (render_text(&task.activity, 140)) }
                @if !task.busy && let Some(at) = resumes_at {
                    " · " b { @if task.quota.is_some() { "resets " } (render_countdown(at)) }
                }
            }
        }
    }
}

pub(super) fn render_metadata(task: &TaskView) -> Markup {
    let total_usage = task.usage.iter().fold(Usage::default(), |sum, worker_usage| sum + worker_usage.usage);
    let checks = task.checks.and_then(|checks| match checks {
        CiStatus::Passed => Some(("good", "✓ checks")),
        CiStatus::Pending => Some(("pause", "checks running")),
        CiStatus::Failed => Some(("bad", "✗ checks")),
        CiStatus::FailedOnTarget => Some(("bad", "✗ checks, on the target too")),
        CiStatus::Absent => None,
    });
    html! {
        ul.metadata {
            @if let Some(project) = &task.project { li.project { (project) } }
            @if let Some(mate) = &task.second_mate { li { "with " (mate) } }
            @if let Some(host) = &task.host { li { "on " (host) } }
            @if let Some(harness) = &task.harness { li { (harness) @if let Some(model) = &task.model { " " (model) } } }
            @if let Some(cost) = total_usage.format_cost() { li { (cost) } }
            @if let Some(pr) = &task.pr { li { a href=(pr) { "PR " (pr.number) } } }
            @if let Some((css_class, text)) = checks { li.tinted.(css_class) { (text) } }
            li { (render_age(task.created_at)) }
        }
    }
}

/// Renders the pending decision of `task`. A merge can be approved only next to its diff, and a question can
/// be answered only where it is not truncated.
pub(super) fn render_decision(task: &TaskView, max_bytes: usize) -> Markup {
    use DecisionKind::{Ask, Merge};
    let Some(decision) = task.decision.as_ref().filter(|decision| decision.kind != Merge) else {
        return html! { @if task.approvable.is_some() { .decision { a.button.primary href=(Route::diff(&task.id)) { "Review the change" } } } };
    };
    let decision_input = html! { input type="hidden" name="decision" value=(decision.seq) data-json; };
    html! {
        .decision id={"decision-" (decision.seq)} {
            p { @if decision.kind == Ask { (sanitize_text(&decision.question, max_bytes)) } @else { (render_text(&decision.question, max_bytes)) } }
            @if !decision.detail.is_empty() { blockquote { (sanitize_text(&decision.detail, max_bytes)) } }
            @if decision.question.len().max(decision.detail.len()) > max_bytes {
                a.button.primary href=(Route::task(&task.id)) { "Read it all" }
            } @else {
                @if decision.accepts_free_text {
                    form.inline data-post=(AnswerTask::format_path(&task.id)) {
                        (decision_input)
                        input id={"answer-" (decision.seq)} name="text" required placeholder="Your answer" aria-label="Your answer" autocomplete="off";
                        button.primary { "Answer" }
                    }
                }
                form.row data-post=(AnswerTask::format_path(&task.id)) {
                    (decision_input)
                    @for choice in &decision.choices { button name="text" value=(choice) { (choice) } }
                }
            }
        }
    }
}

pub(super) fn render_proposal(Pending { id, item }: &Pending<Proposal>) -> Markup {
    let id_input = html! { input type="hidden" name="id" value=(id) data-json; };
    html! {
        article.card.ask id={"proposal-" (id)} {
            p.status.ask { span { "the mate asks" } }
            .decision {
                p { (escape_control_chars(&item.to_string())) }
                @if let Proposal::Question { choices, .. } = item {
                    form.inline data-post=(ConfirmProposal::PATH) {
                        (id_input)
                        input id={"reply-" (id)} name="answer" required placeholder="Your answer" aria-label="Your answer" autocomplete="off";
                        button.primary { "Answer" }
                    }
                    form.row data-post=(ConfirmProposal::PATH) {
                        (id_input)
                        @for choice in choices { button name="answer" value=(choice) { (choice) } }
                        button data-post=(DeclineProposal::PATH) { "Decline" }
                    }
                } @else {
                    form.row data-post=(ConfirmProposal::PATH) {
                        (id_input)
                        button.primary { "Confirm" }
                        button data-post=(DeclineProposal::PATH) { "Decline" }
                        @if let Proposal::Merge { task, .. } = item { a.button href=(Route::diff(task)) { "Diff" } }
                    }
                }
            }
        }
    }
}
