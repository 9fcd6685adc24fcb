//! All terminal output. Text that this program did not generate goes through [`escape`].

pub mod diff;
pub mod events;
pub mod log;
pub mod notification;
pub mod suggestions;
pub mod summary;
pub mod task;
pub mod transcript;

use std::fmt::Display;
use std::io::{self, Write};

use console::style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub use qd_api::describe::format_duration;
pub use qd_core::text::escape_control_chars as escape;
use qd_core::text::{first_line, truncate_chars};
use qd_runtime::Error;
use serde::Serialize;

/// Writes to stdout. Exits successfully if the reader, such as `head`, has closed the pipe.
pub fn print_text(text: impl Display) {
    let text = text.to_string();
    if let Err(error) = io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        if error.kind() == io::ErrorKind::BrokenPipe {
            std::process::exit(0);
        }
        print_error(&error.into());
        std::process::exit(1);
    }
}

pub fn print_line(text: impl Display) {
    print_text(format_args!("{text}\n"));
}

pub fn print_json(value: &impl Serialize) {
    print_line(serde_json::to_string_pretty(value).expect("responses serialize to JSON"));
}

pub fn to_json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("responses serialize to JSON")
}

pub fn print_error(error: &Error) {
    print_diagnostic(&style("error:").red().bold().for_stderr(), error);
}

pub fn print_warning(error: &Error) {
    print_diagnostic(&style("warning:").yellow().bold().for_stderr(), error);
}

fn print_diagnostic(label: &dyn Display, error: &Error) {
    let hint =
        error.hint.as_ref().map(|hint| format!("{} {}\n", style("help:").cyan().for_stderr(), escape(hint)));
    // If stderr is closed, the write error cannot be reported.
    let _ = write!(io::stderr(), "{label} {}\n{}", escape(&error.message), hint.unwrap_or_default());
}

pub fn format_time(at: jiff::Timestamp, zone: &jiff::tz::TimeZone) -> String {
    zone.to_datetime(at).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Creates a progress bar on stderr, if that is a terminal. The bar is cleared when it is dropped.
pub fn create_progress_bar(label: &str, total: u64) -> ProgressBar {
    let bar = create_spinner(&format!("{label} {{bar:30.cyan/dim}} {{percent}}%, {{eta}} left"));
    bar.set_length(total);
    bar
}

pub fn create_spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Buffers text for stdout, and flushes it in large chunks and on drop.
#[derive(Default)]
pub struct BufferedStdout(String);

impl BufferedStdout {
    pub fn push(&mut self, text: &str) {
        self.0 += text;
        if self.0.len() > 64 << 10 {
            print_text(std::mem::take(&mut self.0));
        }
    }
}

impl Drop for BufferedStdout {
    fn drop(&mut self) {
        print_text(&self.0);
    }
}

/// Returns the first line of `text`, escaped and truncated to `max_chars`.
pub fn truncate_line(text: &str, max_chars: usize) -> String {
    escape(&truncate_chars(first_line(text), max_chars)).replace('\t', " ")
}

/// Formats the last `max_lines` lines of untrusted `text`, escaped and prefixed with a bar.
pub fn format_excerpt(text: &str, max_lines: usize) -> String {
    let text = escape(text);
    let all: Vec<_> = text.trim_end().lines().collect();
    let omitted_count = all.len().saturating_sub(max_lines);
    let note = (omitted_count > 0).then(|| format!("({omitted_count} earlier lines)"));
    let shown = note.as_deref().into_iter().chain(all[omitted_count..].iter().copied());
    shown.map(|line| format!("  {} {line}\n", style("│").dim())).collect()
}

pub fn format_table<const N: usize>(heading: [&str; N], rows: &[[String; N]]) -> String {
    let heading = heading.map(|name| style(name).dim().to_string());
    let rows = || [&heading].into_iter().chain(rows);
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let format_row = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| console::pad_str(cell, width + 2, console::Alignment::Left, None));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows().map(format_row).collect()
}

/// Prints a list of any length incrementally, as a JSON array or as text.
pub struct ListPrinter {
    json: bool,
    is_empty: bool,
    stdout: BufferedStdout,
}

impl ListPrinter {
    pub fn new(json: bool) -> Self {
        Self { json, is_empty: true, stdout: BufferedStdout::default() }
    }

    pub fn push(&mut self, item: &impl Serialize, format_text: impl FnOnce() -> String) {
        if self.json {
            let separator = if self.is_empty { '[' } else { ',' };
            self.stdout.push(&format!("{separator}\n{}", to_json_line(item)));
        } else {
            self.stdout.push(&format_text());
        }
        self.is_empty = false;
    }

    pub fn finish(self, empty_message: &str) {
        drop(self.stdout);
        if self.json {
            print_line(if self.is_empty { "[]" } else { "\n]" });
        } else if self.is_empty {
            print_line(empty_message);
        }
    }
}
