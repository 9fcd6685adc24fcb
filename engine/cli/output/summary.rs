//! Formats the summary that `qd bearings` prints.

use std::fmt::Write;

use console::style;
use qd_api::summary::Summary;
use qd_api::view::TaskView;
use qd_system::clock;

use super::{escape, format_time, truncate_line};

/// The maximum number of lines in a section. `--json` output is not truncated.
const MAX_SECTION_LINES: usize = 25;

pub fn format_summary(summary: &Summary) -> String {
    let format_line = |task: &TaskView, detail: &str| {
        let delegate_prefix = task.second_mate.as_ref().map_or_default(|mate| format!("with {mate}: "));
        format!(
            "{}  {}  {}",
            style(&task.id).bold(),
            truncate_line(&task.title, 60),
            style(format!("{delegate_prefix}{}", truncate_line(detail, 100))).dim()
        )
    };
    let format_activities =
        |tasks: &[TaskView]| tasks.iter().map(|task| format_line(task, &task.activity)).collect::<Vec<_>>();
    let format_blocked = |task: &TaskView| match &task.decision {
        Some(decision) => format_line(
            task,
            &format!("{} {}", truncate_line(&decision.question, 100), truncate_line(&decision.detail, 100)),
        ),
        None => format_line(task, &format!("can be approved; {}", task.activity)),
    };
    let format_landed = |task: &TaskView| match (&task.report, &task.pr, &task.merged) {
        (Some(report), ..) => format_line(task, &report.display().to_string()),
        (_, Some(pr), _) => format_line(task, &pr.to_string()),
        (.., Some(commit)) => format_line(task, &format!("merged as {}", commit.short())),
        _ => format_line(task, task.branch.as_ref().map_or("", |branch| branch.as_str())),
    };
    // A proposal can contain a command, so it is never truncated.
    let format_untruncated = |text: &str| escape(text).replace('\n', "\n    │ ");
    let proposals = summary.proposals.iter().map(|pending| {
        format!(
            "{}  {}",
            style(format!("qd confirm {}", pending.id)).bold(),
            format_untruncated(&pending.item.to_string())
        )
    });
    let changes = summary.changes.iter().map(|change| {
        let before =
            change.before.as_ref().map_or("added".into(), |(status, state)| format!("{status} in `{state}`"));
        format!("{}  {before} → {} in `{}`", style(&change.task).bold(), change.after.0, change.after.1)
    });
    let notes = summary
        .notes
        .iter()
        .map(|note| format!("{}  {}", style(&note.source).bold(), truncate_line(&note.text, 120)));
    let answers = summary
        .answers
        .iter()
        .map(|answer| format!("{}  {}", style("the captain").bold(), format_untruncated(answer)));
    let since = format_time(summary.since, &clock::local_time_zone());
    let sections = [
        ("Needs you".to_owned(), summary.needs_captain.iter().map(format_blocked).chain(proposals).collect()),
        ("Landed".into(), summary.landed.iter().map(format_landed).collect()),
        ("Under way".into(), format_activities(&summary.in_progress)),
        ("Next".into(), format_activities(&summary.queued)),
        (format!("Changed since {since}"), answers.chain(notes).chain(changes).collect()),
    ];
    let mut report = String::new();
    for (heading, lines) in sections {
        let _ = writeln!(report, "{}", style(heading).underlined());
        let rest = match lines.len() {
            0 => Some("Nothing.".to_owned()),
            count => (count > MAX_SECTION_LINES).then(|| format!("and {} more", count - MAX_SECTION_LINES)),
        };
        for line in lines.into_iter().take(MAX_SECTION_LINES).chain(rest) {
            let _ = writeln!(report, "  {line}");
        }
        report.push('\n');
    }
    report
}
