//! Syntax highlighting with CSS classes.

use std::path::Path;

use maud::{Markup, html};
use two_face::re_exports::syntect::easy::ScopeRegionIterator;
use two_face::re_exports::syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

/// Longer lines are not highlighted, because parsing them is slow.
const MAX_LINE_BYTES: usize = 500;
/// Maps a prefix of a scope name to a CSS class.
const SCOPE_CLASSES: [(&str, &str); 9] = [
    ("comment", "code-comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword.operator", ""),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity.name", "name"),
    ("support", "name"),
    ("markup.heading", "name"),
];

/// Highlights the lines of one side of a hunk, in order.
pub(super) struct Highlighter<'a> {
    syntaxes: &'a SyntaxSet,
    state: Option<ParseState>,
    scopes: ScopeStack,
}

impl<'a> Highlighter<'a> {
    pub fn new(syntaxes: &'a SyntaxSet, path: &str) -> Self {
        let names = [Path::new(path).file_name(), Path::new(path).extension()];
        let syntax = names.into_iter().find_map(|name| syntaxes.find_syntax_by_extension(name?.to_str()?));
        Self { syntaxes, state: syntax.map(ParseState::new), scopes: ScopeStack::new() }
    }

    pub fn highlight_line(&mut self, line: &str) -> Markup {
        let state = self.state.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES);
        let changes = state.and_then(|state| state.parse_line(line, self.syntaxes).ok()).unwrap_or_default();
        let mut spans: Vec<(&str, String)> = Vec::new();
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            drop(self.scopes.apply(change));
            let class = self.scopes.as_slice().iter().rev().find_map(|scope| {
                let name = scope.build_string();
                SCOPE_CLASSES.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, class)| *class)
            });
            match (spans.last_mut(), class.unwrap_or_default()) {
                (Some((last, span_text)), class) if *last == class => *span_text += text,
                (_, class) => spans.push((class, text.into())),
            }
        }
        html! { @for (class, text) in spans { @if class.is_empty() { (text) } @else { span class=(class) { (text) } } } }
    }
}
