//! Finds characters that text copied from a web page or a word processor has in place of ASCII syntax.

use std::ops::Range;

pub(super) struct Lookalike {
    pub span: Range<usize>,
    pub message: String,
    pub help: &'static str,
}

/// Returns the first lookalike outside strings and comments, in the line of `text` that holds byte `offset`.
/// Failing that, returns a typographic quote in a string that the line leaves open.
pub(super) fn find_in_line(text: &str, offset: usize) -> Option<Lookalike> {
    let line_start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |index| index + 1);
    let line = text[line_start..].lines().next()?;
    let mut open_quote = None;
    let mut quote_in_string = None;
    let mut characters = line.char_indices();
    while let Some((index, character)) = characters.next() {
        match (open_quote, character) {
            (None, '#') => break,
            (None, '"' | '\'') => open_quote = Some(character),
            (None, _) => {
                if let Some(lookalike) = describe_character(character, line_start + index) {
                    return Some(lookalike);
                }
            }
            (Some('"'), '\\') => {
                characters.next();
            }
            (Some(quote), _) if quote == character => (open_quote, quote_in_string) = (None, None),
            (Some(_), _) if is_typographic_quote(character) => {
                quote_in_string = describe_character(character, line_start + index);
            }
            (Some(_), _) => {}
        }
    }
    quote_in_string
}

pub(crate) fn is_zero_width(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

fn is_typographic_quote(character: char) -> bool {
    matches!(character, '\u{2018}'..='\u{201f}' | '«' | '»')
}

fn describe_character(character: char, offset: usize) -> Option<Lookalike> {
    let (name, help) = match character {
        _ if character.is_ascii() => return None,
        '\u{a0}' | '\u{2007}' | '\u{202f}' => ("no-break space", "replace it with an ordinary space"),
        _ if character.is_whitespace() => ("Unicode space", "replace it with an ordinary space"),
        _ if is_zero_width(character) => ("invisible character", "delete it"),
        _ if is_typographic_quote(character) => ("typographic quote", "replace it with a straight quote"),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => ("typographic dash", "replace it with `-`"),
        '\u{ff01}'..='\u{ff5e}' => ("full-width character", "replace it with its ASCII form"),
        _ => return None,
    };
    let message = format!("unexpected {name} (U+{:04X})", u32::from(character));
    Some(Lookalike { span: offset..offset + character.len_utf8(), message, help })
}
