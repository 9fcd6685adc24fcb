//! Parses the files of a firstmate or Paseo FirstMate home. People and models wrote them, so parsing is
//! lenient.

pub mod backlog;
pub mod projects;

use qd_core::names::WorkflowName;
use qd_core::text::filter_comment_lines;

/// The items parsed from a file, and the lines that were skipped.
#[derive(Debug, PartialEq)]
pub struct ParsedFile<T> {
    pub items: Vec<T>,
    pub skipped: Vec<SkippedLine>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SkippedLine {
    pub line: usize,
    pub text: String,
    pub reason: String,
}

/// Each delivery mode and its equivalent workflow. The first is the default.
pub const DELIVERY_MODES: [(&str, &str); 5] = [
    ("reviewed-PR", "reviewed-pr"),
    ("no-mistakes", "reviewed-pr"),
    ("no-mistakes-prod-only", "reviewed-pr"),
    ("direct-PR", "pr"),
    ("local-only", "local"),
];

pub fn get_workflow_for_mode(mode: &str) -> Option<WorkflowName> {
    DELIVERY_MODES.iter().find(|(known, _)| known.eq_ignore_ascii_case(mode))?.1.parse().ok()
}

/// Returns the lines of `text` with one-based numbers, omitting blank lines and HTML comments. Long dashes
/// and non-breaking spaces are replaced with ASCII.
fn normalize_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let non_blank =
        filter_comment_lines(text.trim_start_matches('\u{feff}')).filter(|(_, line)| !line.trim().is_empty());
    non_blank.map(|(index, line)| {
        (index + 1, line.trim_end().replace('\u{a0}', " ").replace(" — ", " - ").replace(" – ", " - "))
    })
}

fn strip_bullet(line: &str) -> Option<&str> {
    ["- ", "* ", "+ "].iter().find_map(|marker| line.trim_start().strip_prefix(marker)).map(str::trim_start)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::{backlog, projects};

    const BACKLOG: &str = "## In flight\n- [ ] a-1 - Fix it (repo: web) (kind: ship) (since 2026-01-02) blocked-by: b-2 - why\n  More.\n## Done\n- [x] b-2 - Old (merged 2026-01-01)";
    const PROJECTS: &str = "- web [direct-PR +yolo branch=x/] - The site (added 2026-01-02)";

    /// Delimiters and multi-byte characters, which often break parsers.
    const TOKENS: &[&str] = &[
        "", "\0", "\n", "\r", "\t", " ", "\u{feff}", "\u{a0}", "é", "İ", "ß", "𝄞", "[", "]", "(", ")", ":",
        "=", "-", " - ", "/", "#", "*", "<!--",
    ];

    /// Generates copies of `sample` in which up to three ranges are replaced with tokens.
    fn mutate(sample: &'static str) -> impl Strategy<Value = String> {
        prop::collection::vec((any::<Index>(), 0..12_usize, select(TOKENS)), 1..4).prop_map(move |edits| {
            let mut chars: Vec<char> = sample.chars().collect();
            for (index, length, token) in edits {
                let start = index.index(chars.len() + 1);
                let end = (start + length).min(chars.len());
                chars.splice(start..end, token.chars());
            }
            chars.into_iter().collect()
        })
    }

    proptest! {
        #[test]
        fn mutated_backlog_has_valid_line_numbers(text in mutate(BACKLOG)) {
            for item in backlog::parse(&text).items {
                prop_assert!((1..=text.lines().count()).contains(&item.line));
            }
        }

        #[test]
        fn mutated_project_list_has_valid_line_numbers(text in mutate(PROJECTS)) {
            for entry in projects::parse(&text).items {
                prop_assert!((1..=text.lines().count()).contains(&entry.line));
            }
        }
    }
}
