//! Formats a task's diff.

use std::fmt::Write;

use console::style;
use qd_delivery::Diff;

use super::escape;

pub fn format_summary(diff: &Diff) -> String {
    let mut text = String::new();
    let mut added = 0;
    let mut removed = 0;
    for file in &diff.files {
        let counts = match file.added.zip(file.removed) {
            Some((added_lines, removed_lines)) => {
                added += added_lines;
                removed += removed_lines;
                format!(
                    "{:>6} {:<6}",
                    style(format!("+{added_lines}")).green(),
                    style(format!("-{removed_lines}")).red()
                )
            }
            None => format!("{:^13}", "binary"),
        };
        let _ = writeln!(text, "{counts} {}", escape(&file.path));
    }
    let plural = if diff.files.len() == 1 { "" } else { "s" };
    let _ = writeln!(
        text,
        "{} file{plural} changed, +{added} -{removed}, at {}",
        diff.files.len(),
        diff.commit.short()
    );
    text
}

/// Formats the patch for a terminal. Control characters are escaped, so they cannot hide a line.
pub fn format_patch(diff: &Diff) -> String {
    let colorize = |line: &str| {
        let styled = match line.as_bytes() {
            [b'd', b'i', b'f', b'f', ..] => style(line).bold(),
            [b'@', ..] => style(line).cyan(),
            [b'+', ..] => style(line).green(),
            [b'-', ..] => style(line).red(),
            _ => style(line),
        };
        format!("{styled}\n")
    };
    escape(diff.patch.as_deref().unwrap_or_default()).lines().map(colorize).collect()
}
