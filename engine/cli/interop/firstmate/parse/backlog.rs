//! Parses `backlog.md`: `- [ ] ID - TITLE (TAG: VALUE) blocked-by: ID`, under status headings.

use std::collections::BTreeMap;

use qd_core::forge::PrRef;
use qd_core::names::{InvalidName, TaskId};

use super::{ParsedFile, SkippedLine, normalize_lines, strip_bullet};

const TAGS: &str = "repo project kind mode priority agent since merged reported done closed hold hold-kind hold-until \
                    blocked-by parent discovered-from";
const DEPENDENCY_KEYS: [&str; 3] = ["blocked-by:", "parent:", "discovered-from:"];
const DONE_HEADINGS: [&str; 8] =
    ["done", "landed", "completed", "finished", "merged", "shipped", "closed", "archive"];

#[derive(Debug, PartialEq, Eq)]
pub struct Item {
    pub line: usize,
    /// The id in the old home, which names its files there. It is a single path component.
    pub source_id: String,
    /// The id of its task: `source_id`, shortened if it is not a valid task id.
    pub id: TaskId,
    /// The title without the URL of `pr`.
    pub title: String,
    /// The title with all its URLs.
    pub full_title: String,
    /// The indented lines below the item.
    pub body: Vec<String>,
    pub is_done: bool,
    /// The tag `repo` is stored under the key `project`.
    pub tags: BTreeMap<String, String>,
    pub blocked_by: Vec<String>,
    pub pr: Option<PrRef>,
    /// Every pull request whose URL is on its line, `pr` included.
    pub mentioned_prs: Vec<PrRef>,
}

pub fn parse(text: &str) -> ParsedFile<Item> {
    let mut parsed: ParsedFile<Item> = ParsedFile { items: Vec::new(), skipped: Vec::new() };
    let mut done_level = None;
    let mut is_in_item = false;
    for (number, line) in normalize_lines(text) {
        let level = line.chars().take_while(|c| *c == '#').count();
        let is_indented = line.starts_with([' ', '\t']);
        let is_checkbox = strip_bullet(&line).is_some_and(|text| text.starts_with("[ ]"));
        match (parsed.items.last_mut(), parse_item(number, &line, done_level.is_some())) {
            _ if level > 0 => {
                let heading = line.to_lowercase();
                let mut words = heading
                    .split(|c: char| !c.is_alphabetic())
                    .filter(|word| !["", "recently", "recent"].contains(word));
                let is_done = words.next().is_some_and(|word| DONE_HEADINGS.contains(&word));
                // A subheading of a done section is also done.
                if done_level.is_none_or(|outer| level <= outer) {
                    done_level = if is_done { Some(level) } else { None };
                }
                is_in_item = false;
            }
            (Some(last), item) if is_indented && is_in_item && !(item.is_ok() && is_checkbox) => {
                last.body.push(line.trim_start().to_owned());
            }
            (_, Ok(item)) => {
                parsed.items.push(item);
                is_in_item = true;
            }
            (_, Err(reason)) => {
                parsed.skipped.push(SkippedLine { line: number, text: line, reason });
                is_in_item = false;
            }
        }
    }
    parsed
}

fn parse_item(number: usize, line: &str, is_under_done: bool) -> Result<Item, String> {
    let text = strip_bullet(line).ok_or("it is not a backlog item")?;
    let checked = ["[x]", "[X]"].iter().find_map(|marker| text.strip_prefix(marker));
    let text = checked.or(text.strip_prefix("[ ]")).unwrap_or(text).trim_start();
    let ItemParts { source_id, annotation, rest } = split_item(text).ok_or("it has no `ID - TITLE`")?;
    let id = derive_task_id(source_id).map_err(|error| error.to_string())?;
    let (annotation, mut tags) = extract_tags(annotation);
    let (rest, title_tags) = extract_tags(rest);
    tags.extend(title_tags);
    let (title, edges) =
        rest.split_at(DEPENDENCY_KEYS.iter().filter_map(|edge| rest.find(edge)).min().unwrap_or(rest.len()));
    let bare = edges.split(" - ").flat_map(|part| part.split("blocked-by:").skip(1));
    let lists = tags.get("blocked-by").map(String::as_str).into_iter().chain(bare);
    let names = lists
        .flat_map(|list| list.split([',', ' ']).take_while(|word| !word.ends_with(':')))
        .filter(|word| !word.is_empty());
    let blocked_by = names.filter(|word| !word.contains("://")).map(str::to_owned).collect();
    // A pull request URL at the end of the title belongs to the item. One inside the title is only a
    // reference.
    let mut words: Vec<_> = title.trim_end_matches([' ', '-']).split_whitespace().collect();
    let trailing_url = if words.len() > 2 { words.pop_if(|word| parse_pr_url(word).is_some()) } else { None };
    if let Some(kind @ ("SHIP" | "SCOUT")) = words.first().map(|word| word.trim_end_matches(':')) {
        tags.entry("kind".into()).or_insert(kind.to_lowercase());
        words.remove(0);
    }
    let reason = edges.split_once(" - ").map_or_default(|(_, reason)| reason.trim());
    Ok(Item {
        line: number,
        source_id: source_id.to_owned(),
        id,
        full_title: words.iter().copied().chain(trailing_url).collect::<Vec<_>>().join(" "),
        title: words.join(" ").trim_end_matches([' ', '-']).to_owned(),
        body: [annotation.trim(), reason]
            .into_iter()
            .filter(|part| !part.is_empty())
            .map(str::to_owned)
            .collect(),
        is_done: is_under_done || checked.is_some(),
        blocked_by,
        pr: trailing_url.into_iter().chain(edges.split_whitespace()).find_map(parse_pr_url),
        mentioned_prs: text.split_whitespace().filter_map(parse_pr_url).collect(),
        tags,
    })
}

struct ItemParts<'a> {
    source_id: &'a str,
    /// The parenthesised text between the id and the separator, or empty.
    annotation: &'a str,
    rest: &'a str,
}

/// Splits `ID - REST`, `ID (ANNOTATION) - REST` or `ID: REST`. The id may be in bold or in backticks.
fn split_item(text: &str) -> Option<ItemParts<'_>> {
    let (first_word, tail) = text.split_once(' ')?;
    let tail = tail.trim_start();
    let first_word = first_word.trim_matches(['*', '`']);
    let source_id = first_word.trim_end_matches([':', '*', '`']);
    let (annotation, rest) = if let Some(rest) = tail.strip_prefix("- ") {
        ("", rest)
    } else if first_word.ends_with(':') {
        ("", tail)
    } else if tail.starts_with('(') {
        let annotation = &tail[..=tail.find(") - ")?];
        (annotation, &tail[annotation.len() + " - ".len()..])
    } else {
        return None;
    };
    Some(ItemParts { source_id, annotation, rest })
}

/// An id that is too long or not ASCII becomes a prefix of itself and a hash, the same at every import.
fn derive_task_id(source_id: &str) -> Result<TaskId, InvalidName> {
    const PREFIX_CHARS: usize = 50;
    let is_file_name = source_id.starts_with(char::is_alphanumeric)
        && source_id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    match source_id.parse() {
        Err(_) if is_file_name => {
            let prefix: String =
                source_id.chars().filter(|c| c.is_ascii() && *c != '.').take(PREFIX_CHARS).collect();
            let hash = blake3::hash(source_id.as_bytes()).to_hex();
            format!("{prefix}-{}", &hash[..8]).trim_start_matches(['-', '_']).parse()
        }
        parsed => parsed,
    }
}

/// Reads the URL of a pull request from a word, which may be a Markdown link or have punctuation around it.
fn parse_pr_url(word: &str) -> Option<PrRef> {
    word[word.find("https://")?..].trim_end_matches(|c: char| c.is_ascii_punctuation()).parse().ok()
}

/// Splits `text` into the title and the parenthesized groups that start with a known tag.
fn extract_tags(text: &str) -> (String, BTreeMap<String, String>) {
    let mut rest = String::new();
    let mut tags = BTreeMap::<String, String>::new();
    let mut group = String::new();
    let mut depth = 0;
    for c in text.chars() {
        depth += i32::from(c == '(');
        if depth == 0 { &mut rest } else { &mut group }.push(c);
        if c == ')' && depth > 0 {
            depth -= 1;
            if depth == 0 {
                let group = std::mem::take(&mut group);
                match parse_tags(&group[1..group.len() - 1]) {
                    Some(found) => {
                        for (key, value) in found {
                            tags.entry(key)
                                .and_modify(|known| *known += &format!(", {value}"))
                                .or_insert(value);
                        }
                    }
                    None => rest += &group,
                }
            }
        }
    }
    (rest + &group, tags)
}

/// Parses a group such as `repo: app, since 2030-01-31`. A comma not followed by a tag is part of the value.
fn parse_tags(group: &str) -> Option<Vec<(String, String)>> {
    let mut tags: Vec<(String, String)> = Vec::new();
    for part in group.split(", ") {
        // The colon after a tag may be omitted only before a date.
        let dated = part.split_once(' ').filter(|(_, value)| value.starts_with(|c: char| c.is_ascii_digit()));
        let tag = [part.split_once(':'), dated]
            .into_iter()
            .flatten()
            .find(|(key, _)| TAGS.split(' ').any(|word| word == key.trim().to_lowercase()));
        match tag {
            Some((key, value)) if key.trim().eq_ignore_ascii_case("repo") => {
                tags.push(("project".into(), value.trim().to_owned()));
            }
            Some((key, value)) => tags.push((key.trim().to_lowercase(), value.trim().to_owned())),
            None => tags.last_mut()?.1 += &format!(", {part}"),
        }
    }
    Some(tags)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn id_that_is_a_path_is_rejected() {
        assert_eq!(parse("- [ ] ../outside - Title\n- [ ] a/b: Title\n").items, []);
    }

    #[test]
    fn long_ids_with_a_common_prefix_stay_distinct() {
        let items = parse(&format!("- {0}1 - One\n- {0}2 - Two\n", "x".repeat(69))).items;
        assert_ne!(items[0].id, items[1].id);
    }

    #[test]
    fn parses_item_titles_pr_links_and_done_status() {
        let parsed = parse(
            "## Queued\n### Once it has landed\n- [ ] a - Review https://github.com/o/r/pull/1 for safety\n  A remark\n\
             \x20 - [ ] b - Fix it https://github.com/o/r/pull/2\n## Recently done\n- c - Old\n",
        );
        let items: Vec<_> =
            parsed.items.iter().map(|item| (item.title.as_str(), item.pr.is_some(), item.is_done)).collect();
        let review = "Review https://github.com/o/r/pull/1 for safety";
        assert_eq!(items, [(review, false, false), ("Fix it", true, false), ("Old", false, true)]);
    }
}
