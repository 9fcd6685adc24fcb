//! Parses crontab lines and evaluates them in local time, with crontab semantics.
//!
//! The `cron` crate numbers weekdays differently, requires both day fields to match, and mishandles UTC
//! offset changes. It therefore receives expanded value lists and does only calendar arithmetic. This module
//! handles time zones.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Crontab {
    line: String,
    /// The crontab fires when any of these schedules matches.
    calendars: Vec<cron::Schedule>,
    /// Whether the line specifies fixed times of day rather than an interval.
    has_fixed_time: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{line}` is not a crontab line: {reason}")]
pub struct InvalidCrontab {
    line: String,
    reason: String,
}

struct Field {
    name: &'static str,
    min: u8,
    max: u8,
    value_names: &'static str,
}

const FIELDS: [Field; 5] = [
    Field { name: "minute", min: 0, max: 59, value_names: "" },
    Field { name: "hour", min: 0, max: 23, value_names: "" },
    Field { name: "day", min: 1, max: 31, value_names: "" },
    Field { name: "month", min: 1, max: 12, value_names: "jan feb mar apr may jun jul aug sep oct nov dec" },
    Field { name: "weekday", min: 0, max: 7, value_names: "sun mon tue wed thu fri sat" },
];

impl Field {
    fn expand(&self, text: &str) -> Result<BTreeSet<u8>, String> {
        let mut values = BTreeSet::new();
        for part in text.split(',') {
            let (range, step) =
                part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
            let (from, to) = match range.split_once('-') {
                _ if range == "*" => (self.min, self.max),
                // `sun` at the end of a weekday range means 7.
                Some((from, to)) if self.max == 7 && to.eq_ignore_ascii_case("sun") => {
                    (self.parse_value(from)?, 7)
                }
                Some((from, to)) => (self.parse_value(from)?, self.parse_value(to)?),
                None if step.is_some() => (self.parse_value(range)?, self.max),
                None => (self.parse_value(range)?, self.parse_value(range)?),
            };
            let step = step.unwrap_or("1").parse().ok().filter(|step| *step > 0);
            match step {
                Some(step) if from <= to => values.extend((from..=to).step_by(step)),
                Some(_) => return Err(format!("the {}s `{part}` are in descending order", self.name)),
                None => return Err(format!("the step in `{part}` must be a number above 0")),
            }
        }
        Ok(values)
    }

    fn parse_value(&self, text: &str) -> Result<u8, String> {
        let named = self
            .value_names
            .split_whitespace()
            .zip(self.min..)
            .find(|(word, _)| word.eq_ignore_ascii_case(text));
        let value = named.map(|(_, value)| value).or_else(|| text.parse().ok());
        value
            .filter(|value| (self.min..=self.max).contains(value))
            .ok_or_else(|| format!("the {} `{text}` is not from {} to {}", self.name, self.min, self.max))
    }
}

impl FromStr for Crontab {
    type Err = InvalidCrontab;

    fn from_str(line: &str) -> Result<Self, InvalidCrontab> {
        let line = line.trim();
        let invalid = |reason: String| InvalidCrontab { line: crate::text::truncate_chars(line, 80), reason };
        let expanded = match line.to_ascii_lowercase().as_str() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            _ => line,
        };
        let Ok(texts) = <[&str; 5]>::try_from(expanded.split_whitespace().collect::<Vec<_>>()) else {
            return Err(invalid("it needs five fields: minute, hour, day, month and weekday".into()));
        };
        let mut lists = [const { String::new() }; 5];
        for ((field, text), list) in FIELDS.iter().zip(texts).zip(&mut lists) {
            // The `cron` crate numbers weekdays from 1 (Sunday).
            let values = field
                .expand(text)
                .map_err(invalid)?
                .into_iter()
                .map(|value| if field.max == 7 { value % 7 + 1 } else { value });
            *list = values.map(|value| value.to_string()).collect::<Vec<_>>().join(",");
        }
        let [minutes, hours, days, months, weekdays] = &lists;
        let calendar = |days: &str, weekdays: &str| {
            format!("0 {minutes} {hours} {days} {months} {weekdays}")
                .parse()
                .map_err(|error: cron::error::Error| invalid(error.to_string()))
        };
        let calendars = match (texts[2], texts[4]) {
            ("*", _) | (_, "*") => vec![calendar(days, weekdays)?],
            _ => vec![calendar(days, "*")?, calendar("*", weekdays)?],
        };
        let has_fixed_time = !texts[..2].iter().any(|text| text.starts_with('*'));
        let crontab = Self { line: line.to_owned(), calendars, has_fixed_time };
        match crontab.find_next_local_match(0) {
            Some(_) => Ok(crontab),
            None => Err(invalid("no such date exists".into())),
        }
    }
}

impl TryFrom<String> for Crontab {
    type Error = InvalidCrontab;

    fn try_from(line: String) -> Result<Self, InvalidCrontab> {
        line.parse()
    }
}

impl fmt::Display for Crontab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line)
    }
}

impl Crontab {
    /// Returns the first fire time after `time` in `zone`.
    ///
    /// A fixed time that an offset change skips fires at the end of the gap, and one that is repeated fires
    /// at its first occurrence. Intervals follow the wall clock.
    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let mut after = time.as_second();
        let mut offset = i64::from(zone.to_offset(time).seconds());
        let mut changes = zone.following(time).peekable();
        loop {
            let local_seconds = self.find_next_local_match(after + offset)?;
            let fire_time = Timestamp::from_second(local_seconds - offset).ok()?;
            if let Some(change) = changes.next_if(|change| change.timestamp() <= fire_time) {
                offset = change.offset().seconds().into();
                if self.has_fixed_time && local_seconds < change.timestamp().as_second() + offset {
                    return Some(change.timestamp());
                }
                after = change.timestamp().as_second() - 1;
            } else if self.has_fixed_time && is_repeated(fire_time, zone) {
                after = fire_time.as_second();
            } else {
                return Some(fire_time);
            }
        }
    }

    /// Returns the first match after `after`. Both are in seconds of local time, ignoring offset changes.
    fn find_next_local_match(&self, after: i64) -> Option<i64> {
        let after = chrono::DateTime::from_timestamp(after, 0)?;
        self.calendars
            .iter()
            .filter_map(|calendar| calendar.after(&after).next())
            .map(|time| time.timestamp())
            .min()
    }
}

/// Returns whether `time` is the second occurrence of an ambiguous local time in `zone`.
fn is_repeated(time: Timestamp, zone: &TimeZone) -> bool {
    let offsets = zone.to_ambiguous_timestamp(zone.to_datetime(time)).offset();
    matches!(offsets, AmbiguousOffset::Fold { after, .. } if after == zone.to_offset(time))
}

/// Returns the start of the minute after `time`, the earliest time at which a crontab line can fire.
pub fn get_next_minute(time: Timestamp) -> Timestamp {
    let into_minute = SignedDuration::from_millis(time.as_millisecond().rem_euclid(60_000));
    time - into_minute + SignedDuration::from_mins(1)
}
