//! The suggestions that the captain has dismissed, in Paseo FirstMate's format: `- LABEL :: PROMPT (dismissed DATE)`.

use jiff::civil::Date;

use super::Suggestion;
use crate::text::filter_comment_lines;

const MAX_DISMISSALS: usize = 50;
const HEADING: &str = "# Dismissed suggestions\n\nDelete a line to allow that suggestion again.\n\n";

/// Collapses whitespace, so that prompts that differ only in whitespace compare equal.
pub fn normalize_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns each suggestion in `text` with its zero-based line index. HTML comments are skipped.
pub fn parse(text: &str) -> Vec<(usize, Suggestion)> {
    let parse_line = |line: &str| {
        let (label, rest) = line.split_once("::")?;
        let dated = rest.trim_end().strip_suffix(')').and_then(|rest| rest.rsplit_once("(dismissed "));
        let prompt = normalize_whitespace(
            dated.filter(|(_, date)| date.parse::<Date>().is_ok()).map_or(rest, |(prompt, _)| prompt),
        );
        let label = normalize_whitespace(label.trim_start_matches(['\u{feff}', '-', '*', ' ', '\t']));
        (!prompt.is_empty()).then_some(Suggestion { label, prompt })
    };
    filter_comment_lines(text).filter_map(|(number, line)| Some((number, parse_line(line)?))).collect()
}

pub fn format_line(suggestion: &Suggestion, date: Date) -> String {
    format!("- {} :: {} (dismissed {date})", suggestion.label, suggestion.prompt)
}

/// Appends `line` to `text`. Removes any entry with the same prompt, and the oldest beyond `MAX_DISMISSALS`.
pub fn append_line(text: &str, line: &str) -> String {
    let text = if text.trim().is_empty() { HEADING } else { text };
    let new_prompt = parse(line).pop().map(|(_, suggestion)| suggestion.prompt);
    let (duplicates, others): (Vec<_>, Vec<_>) =
        parse(text).into_iter().partition(|(_, entry)| Some(&entry.prompt) == new_prompt.as_ref());
    let removed: Vec<_> =
        others.iter().rev().skip(MAX_DISMISSALS - 1).chain(&duplicates).map(|(number, _)| *number).collect();
    let kept = text.lines().enumerate().filter(|(number, _)| !removed.contains(number)).map(|(_, line)| line);
    kept.chain([line]).flat_map(|line| [line, if text.contains("\r\n") { "\r\n" } else { "\n" }]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_newest_fifty_unique_prompts_and_user_lines() {
        let dismiss = |text: String, number: usize| {
            let suggestion = Suggestion { label: "L".into(), prompt: format!("Do a::b {}", number % 55) };
            append_line(&text, &format_line(&suggestion, Date::constant(2030, 1, 31)))
        };
        let text = (0..60).chain([58]).fold("Mine\r\n<!-- a :: b\r\n-->\r\n".to_owned(), dismiss);
        let prompts: Vec<_> = parse(&text).into_iter().map(|(_, entry)| entry.prompt).collect();
        assert_eq!(
            (prompts.len(), prompts[0].as_str(), prompts[49].as_str()),
            (50, "Do a::b 10", "Do a::b 3")
        );
        assert!(
            text.starts_with("Mine\r\n<!-- a :: b")
                && text.ends_with("- L :: Do a::b 3 (dismissed 2030-01-31)\r\n")
        );
    }
}
