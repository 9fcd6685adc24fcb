//! Errors with a location in a user-written file.

mod lookalikes;
mod serde_message;

use std::fmt;
use std::ops::Range;

use annotate_snippets::renderer::DecorStyle;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

pub(crate) use self::lookalikes::is_zero_width;
use self::serde_message::Format;
use crate::text::{format_list, truncate_chars};

/// A file's text and the path to display in diagnostics.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    path: String,
    text: String,
}

/// One or more problems, each rendered with its source lines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Diagnostic(Vec<Problem>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
struct Problem {
    file: String,
    line: usize,
    column: usize,
    message: String,
    help: Option<String>,
    #[serde(skip)]
    rendered: String,
}

impl Diagnostic {
    /// The maximum number of problems in one report.
    pub const MAX_PROBLEMS: usize = 50;

    /// Combines `problems` into one diagnostic, or returns `None` if it is empty.
    pub fn combine(problems: Vec<Self>) -> Option<Self> {
        (!problems.is_empty()).then(|| Self(problems.into_iter().flat_map(|problem| problem.0).collect()))
    }

    /// Returns the line and column of the first problem.
    pub(crate) fn position(&self) -> (usize, usize) {
        (self.0[0].line, self.0[0].column)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.0.iter().map(|problem| problem.rendered.as_str()).collect::<Vec<_>>().join("\n\nerror: "),
        )
    }
}

impl std::error::Error for Diagnostic {}

/// The value of a TOML file after its invalid entries were removed, and the errors for those entries.
pub(crate) struct PartialParse<T> {
    pub value: T,
    pub problems: Vec<Diagnostic>,
    /// The key path of each removed entry.
    removed_paths: Vec<Vec<String>>,
}

impl<T> PartialParse<T> {
    pub fn has_removed_entry_under(&self, keys: &[&str]) -> bool {
        self.removed_paths
            .iter()
            .any(|gap| gap.len() >= keys.len() && gap.iter().zip(keys).all(|(a, b)| a == b))
    }
}

impl Source {
    /// Creates a source from `text`, removing a byte order mark and converting CRLF to LF.
    pub fn new(path: impl Into<String>, text: &str) -> Self {
        Self { path: path.into(), text: crate::text::normalize_newlines(text) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Parses the text as TOML, or reports every invalid key and value.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        let PartialParse { value, problems, .. } = self.parse_partial()?;
        Diagnostic::combine(problems).map_or(Ok(value), Err)
    }

    /// Parses the valid entries. Serde stops at the first error, so each invalid entry is removed in turn.
    pub(crate) fn parse_partial<T: DeserializeOwned>(&self) -> Result<PartialParse<T>, Diagnostic> {
        let mut document = DeTable::parse(&self.text).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            self.explain_lookalike(offset).unwrap_or_else(|| self.diagnose_toml_error(&error))
        })?;
        let mut problems = Vec::new();
        let mut removed_paths: Vec<Vec<String>> = Vec::new();
        loop {
            let error = match T::deserialize(toml::Deserializer::from(document.clone())) {
                Ok(value) => return Ok(PartialParse { value, problems, removed_paths }),
                Err(error) => error,
            };
            let mut keys = Vec::new();
            let is_taken_out =
                error.span().is_some_and(|span| remove_from_table(document.get_mut(), &span, &mut keys));
            // Ignore a `missing field` error that the removal of an invalid entry caused.
            if !(error.message().starts_with("missing field")
                && removed_paths.iter().any(|gap| gap.starts_with(&keys)))
            {
                problems.push(self.diagnose_toml_error(&error));
            }
            if !is_taken_out || problems.len() >= Diagnostic::MAX_PROBLEMS {
                return Err(Diagnostic::combine(problems).unwrap_or_else(|| self.diagnose_toml_error(&error)));
            }
            removed_paths.push(keys);
        }
    }

    fn diagnose_toml_error(&self, error: &toml::de::Error) -> Diagnostic {
        self.explain_message(error.span().unwrap_or_default(), error.message(), Format::Toml)
    }

    /// Reports a character that only looks like syntax, if the line with the syntax error at `offset` has one.
    fn explain_lookalike(&self, offset: usize) -> Option<Diagnostic> {
        let lookalike = lookalikes::find_in_line(&self.text, offset)?;
        Some(self.create_diagnostic(lookalike.span, &lookalike.message, Some(lookalike.help)))
    }

    /// Converts `error` to a diagnostic. For an unknown key, it suggests the closest known key.
    fn explain_message(&self, span: Range<usize>, message: &str, format: Format) -> Diagnostic {
        // Serde formats these errors as "unknown field `a`, expected one of `b`, `c`".
        let mut names = message.split('`').skip(1).step_by(2);
        let kind = [("unknown field", "key"), ("unknown variant", "value")]
            .into_iter()
            .find_map(|(prefix, kind)| message.starts_with(prefix).then_some(kind));
        match (kind, names.next()) {
            (Some(_), Some(serde_message::TOML_DATETIME_KEY)) => {
                self.create_diagnostic(span, "invalid type: date or time, expected a table", None)
            }
            (Some(kind), Some(name)) => self.create_diagnostic(
                span,
                &format!("unknown {kind} `{name}`"),
                suggest_name(name, names).as_deref(),
            ),
            _ => {
                let help = serde_message::suggest_fix(message);
                self.create_diagnostic(span, &serde_message::translate_message(message, format), help)
            }
        }
    }

    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        serde_json::from_str(&self.text).map_err(|error| {
            let line_start: usize =
                self.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            let at = self.text.floor_char_boundary(line_start + error.column().saturating_sub(1));
            if !error.is_data()
                && let Some(diagnostic) = self.explain_lookalike(at)
            {
                return diagnostic;
            }
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
            self.explain_message(at..at, message, Format::Json)
        })
    }

    /// Creates a diagnostic with `message` at the byte range `span`.
    pub fn create_diagnostic(&self, span: Range<usize>, message: &str, help: Option<&str>) -> Diagnostic {
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        let line = before.split('\n').count();
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let message = &truncate_chars(message, 500);
        let snippet =
            Snippet::source(&self.text).path(&self.path).annotation(AnnotationKind::Primary.span(span));
        let group = Group::with_title(Level::ERROR.no_name().primary_title(message))
            .element(snippet)
            .elements(help.map(|help| Level::HELP.message(help)));
        let rendered = Renderer::plain().decor_style(DecorStyle::Ascii).render(&[group]);
        Diagnostic(vec![Problem {
            file: self.path.clone(),
            line,
            column,
            message: message.clone(),
            help: help.map(str::to_owned),
            rendered,
        }])
    }
}

/// Removes the innermost entry whose key or value is at `span`, and appends its key path to `keys`.
fn remove_from_table(table: &mut DeTable<'_>, span: &Range<usize>, keys: &mut Vec<String>) -> bool {
    let mut found = None;
    for (key, value) in table.iter_mut() {
        keys.push(key.get_ref().to_string());
        if key.span() != *span && remove_from_value(value.get_mut(), span, keys) {
            return true;
        }
        if key.span() == *span || value.span() == *span {
            found = Some(key.clone());
            break;
        }
        keys.pop();
    }
    found.and_then(|key| table.remove(&key)).is_some()
}

fn remove_from_value(value: &mut DeValue<'_>, span: &Range<usize>, keys: &mut Vec<String>) -> bool {
    match value {
        DeValue::Table(table) => remove_from_table(table, span, keys),
        DeValue::Array(items) if items.iter().any(|item| item.span() == *span) => {
            *items = items.iter().filter(|item| item.span() != *span).cloned().collect();
            true
        }
        DeValue::Array(items) => items.iter_mut().any(|item| remove_from_value(item.get_mut(), span, keys)),
        _ => false,
    }
}

/// Returns the candidate most similar to `given`, if its similarity (0 to 1) is at least `min_similarity`.
pub(crate) fn find_closest_match<'a>(
    given: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    min_similarity: f64,
) -> Option<&'a str> {
    let given = truncate_chars(given, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            (strsim::normalized_damerau_levenshtein(&given, &candidate.to_lowercase()), candidate)
        })
        .filter(|(similarity, _)| *similarity >= min_similarity)
        .max_by(|(a, _), (b, _)| a.total_cmp(b))
        .map(|(_, candidate)| candidate)
}

/// Returns help text that suggests the candidate closest to `given`, or else lists all `candidates`.
pub fn suggest_name<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const MAX_LISTED_NAMES: usize = 20;
    let known: Vec<_> = known.into_iter().collect();
    match find_closest_match(
        given,
        known.iter().copied(),
        if known.len() > MAX_LISTED_NAMES { 0.0 } else { 0.5 },
    ) {
        Some(word) => Some(format!("did you mean `{word}`?")),
        None => (!known.is_empty()).then(|| format!("choose from {}", format_list(known))),
    }
}
