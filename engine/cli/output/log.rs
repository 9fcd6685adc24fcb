//! Formats the log for people, with a heading for each day and elapsed times.

use std::fmt::Write;

use console::style;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use qd_api::describe;
use qd_api::describe::is_internal;
use qd_core::event::{Event, EventEnvelope, Input, Transition};
use qd_core::run::result::{RunResult, WorktreeResult};
use qd_state::{Reader, Result};
use qd_system::clock;

use super::{format_duration, truncate_line};

pub struct LogFormatter {
    includes_internal: bool,
    zone: Option<TimeZone>,
    day: Option<Date>,
}

impl LogFormatter {
    pub fn new(includes_internal: bool) -> Self {
        Self { includes_internal, zone: None, day: None }
    }

    /// Returns the lines for `record`, or an empty string if it is hidden.
    pub fn format_event(&mut self, record: &EventEnvelope, log: &Reader) -> Result<String> {
        let mut lines = String::new();
        if !self.includes_internal && is_internal(&record.event) {
            return Ok(lines);
        }
        let time = self.zone.get_or_insert_with(clock::local_time_zone).to_datetime(record.at);
        if self.day.replace(time.date()) != Some(time.date()) {
            let _ = writeln!(lines, "{}", style(time.strftime("%A %Y-%m-%d")).underlined());
        }
        let line = format!(
            "{:>6}  {}  {}  {:<16} {}{}",
            style(record.seq).dim(),
            style(time.strftime("%H:%M:%S")).dim(),
            record.task.as_ref().map_or("-", |task| task.as_str()),
            style(record.event.type_name()).bold(),
            truncate_line(&describe::describe_event(record), 160),
            style(format_elapsed(record, log)?.unwrap_or_default()).dim(),
        );
        let _ = writeln!(lines, "{}", line.trim_end());
        Ok(lines)
    }
}

/// Formats the time since the event that started the activity that `record` ends.
fn format_elapsed(record: &EventEnvelope, log: &Reader) -> Result<Option<String>> {
    let (start_event_type, label) = match &record.event {
        Event::RunResult(RunResult::Worktree(WorktreeResult::TurnEnded(_))) => return Ok(None),
        Event::RunResult(_) => ("started", "took"),
        Event::Transition(Transition::Entered { .. }) => ("entered", "after"),
        Event::Transition(Transition::Ended { .. }) | Event::Input(Input::Cancelled {}) => {
            ("briefed", "in all")
        }
        Event::Transition(Transition::QuotaResumed {}) => ("quota-paused", "after"),
        Event::Input(Input::Approved { .. } | Input::Answered { .. } | Input::Revised { .. }) => {
            ("decision-raised", "after")
        }
        _ => return Ok(None),
    };
    let start_time = record
        .task
        .as_ref()
        .map(|task| log.find_last_event_time(task, start_event_type, record.seq))
        .transpose()?
        .flatten();
    let elapsed = start_time.and_then(|start_time| record.at.duration_since(start_time).try_into().ok());
    Ok(elapsed
        .filter(|elapsed: &std::time::Duration| !elapsed.is_zero())
        .map(|elapsed| format!(" ({label} {})", format_duration(elapsed))))
}
