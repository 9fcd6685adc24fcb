//! The `[notify]` table.

use jiff::Timestamp;
use jiff::civil::Time;
use qd_core::note::Topic;
use qd_core::settings::CommandLine;
use qd_system::clock;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NotifyConfig {
    /// Whether to send desktop notifications. `None` enables them unless `command` is set.
    pub desktop: Option<bool>,
    pub command: Option<CommandLine>,
    #[serde(rename = "on")]
    pub topics: Vec<Topic>,
    #[serde(rename = "quiet")]
    pub quiet_hours: Option<QuietHours>,
}

impl Default for NotifyConfig {
    fn default() -> Self {
        Self {
            desktop: None,
            command: None,
            quiet_hours: None,
            topics: vec![Topic::Decisions, Topic::Merges, Topic::Failures, Topic::Quota],
        }
    }
}

/// A daily range of local time, such as `22:00-07:00`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct QuietHours {
    start: Time,
    end: Time,
}

impl TryFrom<String> for QuietHours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = |text: &str| Time::strptime("%H:%M", text.trim()).ok();
        let hours = text
            .split_once(['-', '–'])
            .and_then(|(from, to)| Some(Self { start: time(from)?, end: time(to)? }));
        hours
            .filter(|hours| hours.start != hours.end)
            .ok_or("give two different times, such as \"22:00-07:00\"")
    }
}

impl QuietHours {
    pub fn contains(self, at: Timestamp) -> bool {
        self.contains_time(clock::local_time_zone().to_datetime(at).time())
    }

    fn contains_time(self, time: Time) -> bool {
        let Self { start, end } = self;
        if start < end { (start..end).contains(&time) } else { !(end..start).contains(&time) }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    #[test]
    fn quiet_hours_wrap_around_midnight() {
        let hours = QuietHours::try_from("22:00-07:00".to_owned()).unwrap();
        for (hour, expected) in [(21, false), (22, true), (0, true), (6, true), (7, false)] {
            assert_eq!(hours.contains_time(time(hour, 0, 0, 0)), expected, "at {hour}:00");
        }
    }

    #[test]
    fn empty_quiet_hours_are_rejected() {
        assert!(QuietHours::try_from("07:00-07:00".to_owned()).is_err());
    }
}
