//! Formats transcripts.

use console::style;
use qd_workers::transcript::{EntryKind, TranscriptEntry};

pub fn format_transcript_entry(entry: &TranscriptEntry) -> String {
    let text = super::escape(entry.text.trim_end());
    match entry.kind {
        EntryKind::Prompt => {
            format!("{}\n{}", style("Prompt").bold(), super::format_excerpt(&text, usize::MAX))
        }
        EntryKind::Delta => String::new(),
        EntryKind::Message => format!("{text}\n"),
        EntryKind::Call => format!("{}\n", style(format!("$ {text}")).cyan()),
        EntryKind::Output => format!("{}\n", style(text).dim()),
        EntryKind::Note => format!("{}\n", style(text).yellow()),
    }
}
