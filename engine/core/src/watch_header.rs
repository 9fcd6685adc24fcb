//! Parses the header comments of a watch script.

use std::time::Duration;

use crate::cron::Crontab;
use crate::diagnostic::is_zero_width;

/// The number of leading bytes of a script that are searched for the header.
pub const MAX_HEADER_BYTES: usize = 4096;
const MAX_HEADER_LINES: usize = 20;
const MAX_OUTPUT_CHARS: usize = 1_000_000;

#[derive(Debug, Clone)]
pub struct Header {
    pub schedule: Crontab,
    pub timeout: Duration,
    /// The maximum number of characters of stdout in the note.
    pub output_limit: usize,
    /// Whether the watch is enabled by default.
    pub enabled: bool,
}

impl Header {
    /// Parses the header of `script`, or returns the reason why it cannot run.
    pub fn parse(script: &str) -> Result<Self, String> {
        match script.split('\n').next().unwrap_or_default() {
            line if line.starts_with("\u{feff}#!") => {
                return Err("a byte order mark hides its `#!`; save it without one".into());
            }
            line if !line.starts_with("#!") => return Err("it does not start with `#!`".into()),
            line if line.ends_with('\r') => {
                return Err("it has Windows line endings, which break its `#!`; save it with LF".into());
            }
            _ => {}
        }
        // An invisible character would hide a key, and its default would apply.
        let script = script.replace(is_zero_width, "");
        let setting = |key: &str| {
            script.lines().take(MAX_HEADER_LINES).find_map(|line| {
                let comment =
                    ["#", "//", "--"].iter().find_map(|marker| line.trim_start().strip_prefix(marker))?;
                let (name, value) = comment.split_once(':')?;
                name.trim().eq_ignore_ascii_case(key).then(|| value.trim())
            })
        };
        let schedule = setting("schedule")
            .ok_or(format!("it has no `# schedule: …` in its first {MAX_HEADER_LINES} lines"))?;
        let timeout = setting("timeout").unwrap_or("120");
        let output_limit = setting("output-limit").unwrap_or("16000");
        Ok(Self {
            schedule: schedule.parse().map_err(|error| format!("{error}"))?,
            timeout: (timeout.parse().map(Duration::from_secs).ok().or_else(|| humantime::parse_duration(timeout).ok()))
                .ok_or(format!("its timeout `{timeout}` is not a duration, such as 30s"))?,
            output_limit: (output_limit.parse().ok().filter(|limit| (1..=MAX_OUTPUT_CHARS).contains(limit)))
                .ok_or(format!("its output-limit `{output_limit}` is not a number of characters from 1 to {MAX_OUTPUT_CHARS}"))?,
            enabled: setting("enabled").unwrap_or("true").to_lowercase().parse().map_err(|_| "its `enabled` is neither true nor false")?,
        })
    }
}
