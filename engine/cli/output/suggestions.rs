//! Formats the mate's suggestions.

use std::fmt::Write;

use console::style;
use qd_api::mate::MateView;
use qd_core::mate::Pending;

pub fn format_suggestions(mate: &MateView) -> String {
    let mut text = String::new();
    for Pending { id, item } in &mate.suggestions {
        let _ = writeln!(
            text,
            "{id:>6}  {}  {}",
            style(super::escape(&item.label)).bold(),
            style(super::escape(&item.prompt)).dim()
        );
    }
    text
}
