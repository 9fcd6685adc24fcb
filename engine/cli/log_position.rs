//! A position in the log, given by the user as a sequence number or a time.

use std::str::FromStr;

use jiff::{Timestamp, civil};
use qd_core::names::Seq;
use qd_runtime::Result;
use qd_state::Reader;
use qd_system::clock;

#[derive(Debug, Clone, Copy)]
pub enum LogPosition {
    Event(Seq),
    Time(Timestamp),
}

impl LogPosition {
    /// Returns the sequence number of the last event at or before this position.
    pub fn resolve_seq(self, log: &Reader) -> Result<Seq> {
        Ok(match self {
            Self::Event(seq) => seq,
            Self::Time(time) => log.find_seq_at(time)?,
        })
    }
}

impl FromStr for LogPosition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(|seq| Self::Event(Seq(seq))).or_else(|_| parse_time(text).map(Self::Time))
    }
}

/// Parses RFC 3339, a local date or time, a time of day (its latest occurrence), or a duration before now.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let now = clock::now();
    let zone = clock::local_time_zone();
    let to_local_timestamp = |time: civil::DateTime| zone.to_timestamp(time).ok();
    let last_occurrence = |time: civil::Time| {
        let today = zone.to_datetime(now).date();
        to_local_timestamp(today.to_datetime(time))
            .filter(|at| *at <= now)
            .or_else(|| to_local_timestamp(today.yesterday().ok()?.to_datetime(time)))
    };
    let ago = || now.checked_sub(humantime::parse_duration(text.trim_end_matches("ago").trim()).ok()?).ok();
    let time = text
        .parse()
        .ok()
        .or_else(|| to_local_timestamp(text.parse().ok()?))
        .or_else(|| if text.contains(':') { last_occurrence(text.parse().ok()?) } else { None });
    time.or_else(ago).ok_or_else(|| {
        "give a time such as 2030-01-31T09:00:00Z, \"2030-01-31 09:00\", 09:00 or \"2h ago\"".into()
    })
}
