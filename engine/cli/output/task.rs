//! Formats tasks, in detail or as table rows.

use std::fmt::Write;

use console::{StyledObject, style};
use jiff::Timestamp;
use qd_api::view::{DecisionView, TaskView};
use qd_core::decision::DecisionKind;
use qd_core::names::TaskId;
use qd_core::task::{Lease, QuotaPause, Status};
use qd_core::text::{format_duration_short, format_list};
use qd_system::clock;

use super::{escape, format_excerpt, truncate_line};

fn style_status(status: Status) -> StyledObject<Status> {
    match status {
        Status::Running => style(status).cyan(),
        Status::Blocked => style(status).yellow().bold(),
        Status::Done => style(status).green(),
        Status::Failed => style(status).red(),
        Status::Queued | Status::Waiting | Status::Paused | Status::Cancelled => style(status).dim(),
    }
}

pub fn format_age(since: Timestamp) -> String {
    format_interval(since, clock::now())
}

fn format_interval(earlier: Timestamp, later: Timestamp) -> String {
    format_duration_short(later.duration_since(earlier).as_secs().try_into().unwrap_or(0))
}

pub const COLUMN_HEADINGS: [&str; 7] = ["ID", "STATUS", "STATE", "PROJECT", "AGE", "TITLE", "NOW"];

pub fn format_row(task: &TaskView, now: Timestamp) -> [String; 7] {
    [
        task.id.to_string(),
        style_status(task.status).to_string(),
        task.state.to_string(),
        task.project.as_ref().map_or_default(ToString::to_string),
        format_interval(task.created_at, now),
        truncate_line(&task.title, 40),
        truncate_line(
            if task.cleanup_blockers.is_empty() { &task.activity } else { "its worktree is kept" },
            40,
        ),
    ]
}

/// Formats the status of `task` as one line.
pub fn format_status(task: &TaskView) -> String {
    let activity =
        if task.activity.is_empty() { String::new() } else { format!(": {}", escape(&task.activity)) };
    format!("{} is {} in `{}`{activity}", task.id, style_status(task.status), task.state)
}

pub fn format_details(task: &TaskView, now: Timestamp) -> String {
    let mut text = format!("{}\n{}\n\n", style(truncate_line(&task.title, 200)).bold(), format_status(task));
    let worker = [
        task.harness.as_ref().map(ToString::to_string),
        task.model.as_ref().map(ToString::to_string),
        task.effort.as_ref().map(ToString::to_string),
    ];
    let fields = [
        ("why", Some(format!("{}, {} ago", task.entry_reason, format_interval(task.entered_at, now)))),
        (
            "due",
            task.due_at.map(|at| {
                format!(
                    "in {}, at {}",
                    format_interval(now, at),
                    super::format_time(at, &clock::local_time_zone())
                )
            }),
        ),
        ("signals", Some(format_list(&task.signals))),
        ("project", task.project.as_ref().map(ToString::to_string)),
        ("workflow", Some(task.workflow.to_string())),
        ("worker", Some(worker.into_iter().flatten().collect::<Vec<_>>().join(" "))),
        ("host", task.host.as_ref().map(ToString::to_string)),
        ("delegate", task.second_mate.as_ref().map(ToString::to_string)),
        ("class", task.class.clone()),
        ("slot", task.slot.map(|slot| slot.to_string())),
        (
            "branch",
            task.branch
                .as_ref()
                .zip(task.target.as_ref())
                .map(|(branch, target)| format!("{branch}, for {target}")),
        ),
        (
            "commit",
            task.commit.as_ref().map(|commit| {
                format!("{commit}{}", if task.commit == task.base { ", with no change" } else { "" })
            }),
        ),
        ("pr", task.pr.as_ref().map(ToString::to_string)),
        ("report", task.report.as_ref().map(|path| path.display().to_string())),
        ("worktree", task.worktree.as_ref().map(|path| path.display().to_string())),
        (
            "ports",
            task.lease
                .as_ref()
                .and_then(|lease| lease.port)
                .map(|port| format!("{port} to {}", port + Lease::PORT_COUNT - 1)),
        ),
        ("after", Some(task.after.iter().map(TaskId::as_str).collect::<Vec<_>>().join(", "))),
        ("parent", task.parent.as_ref().map(ToString::to_string)),
        ("children", Some(task.children.iter().map(TaskId::as_str).collect::<Vec<_>>().join(", "))),
        ("fork of", task.forked_from.as_ref().map(ToString::to_string)),
        ("message", task.last_message.clone()),
        ("added", Some(format!("{} ago", format_interval(task.created_at, now)))),
    ];
    for (name, value) in fields {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            let _ = writeln!(text, "  {:<10} {}", style(name).dim(), truncate_line(&value, 300));
        }
    }
    if task.brief != task.title {
        let _ = write!(text, "\n{}", format_excerpt(&task.brief, usize::MAX));
    }
    for steer in &task.steers {
        let _ = write!(text, "\nNot yet delivered:\n{}", format_excerpt(&steer.text.body, 8));
    }
    if let Some(pause) = &task.quota {
        let _ = write!(text, "\n{}", format_resume_commands(&task.id, pause));
    }
    if let Some(decision) = &task.decision {
        let _ = write!(text, "\n{}{}", format_question(decision), format_answer_commands(&task.id, decision));
    }
    for host in &task.abandoned_hosts {
        let _ = writeln!(
            text,
            "\nIt has left a worktree on `{host}`, which will be recovered when that host reconnects."
        );
    }
    for recovery in &task.recoveries {
        let _ = write!(text, "\n{}", format_excerpt(&recovery.to_string(), 12));
    }
    if let Some(stop_error) = &task.services_stop_error {
        let _ = write!(text, "\nIts services may still be running:\n{}", format_excerpt(stop_error, 12));
    }
    if !task.cleanup_blockers.is_empty() {
        let _ = write!(text, "\n{}", format_cleanup_blockers(task));
    }
    text
}

pub fn format_question(decision: &DecisionView) -> String {
    format!("{}\n{}", style(escape(&decision.question)).yellow().bold(), format_excerpt(&decision.detail, 30))
}

pub fn format_answer_commands(id: &TaskId, decision: &DecisionView) -> String {
    let free_text_command = if decision.accepts_free_text {
        format!("  qd answer {id} \"your answer\"\n")
    } else {
        String::new()
    };
    let choices = format!("{free_text_command}  qd answer {id} {}\n", decision.choices.join("|"));
    match decision.kind {
        DecisionKind::Merge => {
            format!("  qd diff {id}\n  qd approve {id}\n  qd revise {id} \"what to change\"\n")
        }
        DecisionKind::Reserve => format!("  qd go-ahead {id}\n  qd go-ahead --all\n"),
        DecisionKind::Harness => {
            format!("{choices}  Add `--lane` to answer for every task that waits for this harness.\n")
        }
        DecisionKind::Unreachable => {
            format!("{choices}  Add `--lane` to answer for every task that waits for it.\n")
        }
        DecisionKind::Budget
        | DecisionKind::Question
        | DecisionKind::Class
        | DecisionKind::Permission
        | DecisionKind::Ask
        | DecisionKind::Unhandled
        | DecisionKind::Fault
        | DecisionKind::UnknownOutcome
        | DecisionKind::Dependency => choices,
    }
}

pub fn format_resume_commands(id: &TaskId, pause: &QuotaPause) -> String {
    let when = pause.resets_at.map_or("when there is quota".into(), |at| {
        format!("by {}", super::format_time(at, &clock::local_time_zone()))
    });
    let mut text = format!("It resumes automatically {when}. To resume sooner:\n  qd resume {id}\n");
    for alternative in &pause.alternatives {
        let model = alternative.model.as_ref().map_or_default(|model| format!(" --model {model}"));
        let _ = writeln!(text, "  qd failover {id} --harness {}{model}", alternative.harness);
    }
    text
}

pub fn format_cleanup_blockers(task: &TaskView) -> String {
    let reasons = format_excerpt(&task.cleanup_blockers.join("\n"), 60);
    format!("The worktree is kept:\n{reasons}`qd clean {} --discard` removes it anyway.\n", task.id)
}
