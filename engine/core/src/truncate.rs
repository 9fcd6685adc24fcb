//! Truncates text. `text` exports these functions, but depends on `names`, which also needs them.

/// Truncates `text` to at most `max_chars` characters, ending in an ellipsis if it was truncated.
pub fn truncate_chars(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        None => text.to_owned(),
        Some(_) => text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// Cuts `text` to at most `max_bytes` bytes, at a character boundary, marking the cut.
pub fn abridge_bytes(text: &str, max_bytes: usize) -> String {
    const MARK: char = '…';
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(max_bytes.saturating_sub(MARK.len_utf8()));
    format!("{}{MARK}", &text[..end])
}
