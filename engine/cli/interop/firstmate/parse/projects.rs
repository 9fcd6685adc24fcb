//! Parses `projects.md`: `- NAME [MODE +yolo branch=PREFIX] - DESCRIPTION`. Paseo puts a path or URL before
//! the description.

use super::{ParsedFile, SkippedLine, get_workflow_for_mode, normalize_lines, strip_bullet};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub line: usize,
    pub name: String,
    pub mode: Option<String>,
    pub is_yolo: bool,
    pub branch_prefix: Option<String>,
    /// A path or a URL.
    pub location: Option<String>,
}

pub fn parse(text: &str) -> ParsedFile<Entry> {
    let mut parsed = ParsedFile { items: Vec::new(), skipped: Vec::new() };
    for (number, line) in normalize_lines(text).filter(|(_, line)| !line.starts_with('#')) {
        let mut skip_line =
            |reason: String| parsed.skipped.push(SkippedLine { line: number, text: line.clone(), reason });
        let is_indented = line.starts_with([' ', '\t']);
        let item = match strip_bullet(&line) {
            Some(item) if !is_indented => item,
            _ => {
                skip_line("it is not a project entry".into());
                continue;
            }
        };
        let mut fields = item.split(" - ").map(str::trim);
        let head = fields.next().unwrap_or_default();
        let (name, tokens) = head
            .split_once('[')
            .map_or((head, ""), |(name, rest)| (name, rest.split(']').next().unwrap_or_default()));
        let is_location = |field: &&str| {
            field.starts_with(['/', '~', '.'])
                || field.starts_with("projects/")
                || field.contains("://")
                || field.starts_with("git@")
        };
        let location =
            fields.next().map(|field| field.trim_matches('`')).filter(is_location).map(str::to_owned);
        let mut entry = Entry {
            line: number,
            name: name.trim().trim_matches(['*', '`']).to_owned(),
            location,
            ..Entry::default()
        };
        for token in tokens.split([' ', ',']).filter(|token| !token.is_empty()) {
            entry.is_yolo |= token.ends_with("+yolo");
            let mode = token.strip_suffix("+yolo").unwrap_or(token);
            match mode.split_once('=') {
                Some(("branch", prefix)) => entry.branch_prefix = Some(prefix.to_owned()),
                Some(("path", path)) => entry.location = Some(path.to_owned()),
                None if get_workflow_for_mode(mode).is_some() => entry.mode = Some(mode.to_owned()),
                _ if mode.is_empty() => {}
                _ => skip_line(format!("`{mode}` is unknown, and is ignored")),
            }
        }
        parsed.items.push(entry);
    }
    parsed
}
