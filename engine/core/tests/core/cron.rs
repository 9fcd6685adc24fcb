//! Crontab lines have the same semantics as in cron.

use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use qd_core::cron::Crontab;

/// Real time zones as POSIX rules, so that no time zone database is needed.
const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";
const ZONES: [&str; 7] = [
    "UTC0",
    NEW_YORK,
    "GMT0BST,M3.5.0/1,M10.5.0",
    "<+0545>-5:45",
    // Lord Howe Island shifts by 30 minutes, Havana at midnight, and the Chatham Islands at 02:45.
    "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0",
    "CST5CDT,M3.2.0/0,M11.1.0/1",
    "<+1245>-12:45<+1345>,M9.5.0/2:45,M4.1.0/3:45",
];

fn format_fire_times(line: &str, from: &str, count: usize) -> Vec<String> {
    let (crontab, zone): (Crontab, _) = (line.parse().unwrap(), TimeZone::posix(NEW_YORK).unwrap());
    let fire_times = std::iter::successors(from.parse().ok(), |last| crontab.next_after(*last, &zone));
    fire_times
        .skip(1)
        .take(count)
        .map(|fire_time| fire_time.to_zoned_datetime(zone.clone()).strftime("%a %d %H:%M %Z").to_string())
        .collect()
}

#[test]
fn weekdays_start_at_sunday_and_either_day_field_matches() {
    assert_eq!(format_fire_times("0 9 * * 1-5", "2027-01-01T15:00Z", 1), ["Mon 04 09:00 EST"]);
    for sunday in ["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN", "@weekly"] {
        assert_eq!(format_fire_times(sunday, "2027-01-01T15:00Z", 1), ["Sun 03 00:00 EST"]);
    }
    assert_eq!(
        format_fire_times("0 0 13 * fri", "2027-01-02T00:00Z", 3),
        ["Fri 08 00:00 EST", "Wed 13 00:00 EST", "Fri 15 00:00 EST"]
    );
    assert_eq!(
        format_fire_times("35/15 0 * * *", "2027-01-02T00:00Z", 3),
        ["Sat 02 00:35 EST", "Sat 02 00:50 EST", "Sun 03 00:35 EST"]
    );
}

#[test]
fn skipped_or_repeated_local_time_fires_once() {
    assert_eq!(
        format_fire_times("30 2,14 * * *", "2027-03-14T05:00Z", 2),
        ["Sun 14 03:00 EDT", "Sun 14 14:30 EDT"]
    );
    assert_eq!(
        format_fire_times("30 1 * * *", "2027-11-07T04:00Z", 2),
        ["Sun 07 01:30 EDT", "Mon 08 01:30 EST"]
    );
    assert_eq!(format_fire_times("30 1 * * *", "2027-11-07T06:10Z", 1), ["Mon 08 01:30 EST"]);
    assert_eq!(
        format_fire_times("*/30 * * * *", "2027-11-07T05:10Z", 3),
        ["Sun 07 01:30 EDT", "Sun 07 01:00 EST", "Sun 07 01:30 EST"]
    );
}

#[test]
fn invalid_line_is_rejected_with_reason() {
    for (line, reason) in [
        ("0 0 30 2 *", "no such date"),
        ("0 0 * * * *", "five fields"),
        ("0 24 * * *", "the hour `24` is not from 0 to 23"),
        ("*/0 * * * *", "above 0"),
        ("0 0 * * 5-1", "descending order"),
    ] {
        assert!(line.parse::<Crontab>().unwrap_err().to_string().contains(reason), "{line}");
    }
}

fn field_strategy(first: u8, last: u8) -> impl Strategy<Value = String> {
    let part = (first..=last, first..=last, 1..=last / 2, 0..4).prop_map(|(a, b, step, form)| match form {
        0 => format!("{}-{}", a.min(b), a.max(b)),
        1 => format!("{}-{}/{step}", a.min(b), a.max(b)),
        _ => a.to_string(),
    });
    prop_oneof![
        2 => Just("*".to_owned()),
        1 => (1..=last / 2).prop_map(|step| format!("*/{step}")),
        3 => proptest::collection::vec(part, 1..3).prop_map(|parts| parts.join(",")),
    ]
}

fn line_strategy() -> impl Strategy<Value = String> {
    // Most lines fire daily in the early morning, so that they coincide with offset changes.
    let or_wildcard = |strategy: BoxedStrategy<String>| prop_oneof![2 => Just("*".to_owned()), 1 => strategy];
    let days = (
        or_wildcard(field_strategy(1, 28).boxed()),
        or_wildcard(field_strategy(1, 12).boxed()),
        or_wildcard(field_strategy(0, 7).boxed()),
    );
    (field_strategy(0, 59), prop_oneof![field_strategy(0, 4), field_strategy(0, 23)], days)
        .prop_map(|(minute, hour, (day, month, weekday))| format!("{minute} {hour} {day} {month} {weekday}"))
}

/// Expands stepped ranges, because `croner` does not treat them as fixed times and drops them in an offset
/// gap.
fn expand_stepped_ranges(line: &str) -> String {
    let part = |part: &str| match part
        .split(['-', '/'])
        .map(str::parse)
        .collect::<Result<Vec<usize>, _>>()
        .as_deref()
    {
        Ok(&[from, to, step]) => {
            (from..=to).step_by(step).map(|value| value.to_string()).collect::<Vec<_>>().join(",")
        }
        _ => part.to_owned(),
    };
    let field = |(index, field): (usize, &str)| {
        if index < 2 { field.split(',').map(part).collect::<Vec<_>>().join(",") } else { field.to_owned() }
    };
    line.split(' ').enumerate().map(field).collect::<Vec<_>>().join(" ")
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// By default `croner` drops a skipped time that is part of a list. `NoWildcard` makes it match cron.
    #[test]
    fn fire_times_match_croner(line in line_strategy(), zone in proptest::sample::select(&ZONES[..]), change in 0..8usize, before in -7200..100_000i64) {
        let zone = TimeZone::posix(zone).unwrap();
        let start: Timestamp = "2027-01-01T00:00Z".parse().unwrap();
        let near = zone.following(start).nth(change).map_or(start, |change| change.timestamp());
        let mut time = Timestamp::from_second(near.as_second() - before).unwrap();
        let ours: Crontab = line.parse().unwrap();
        let oracle = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&expand_stepped_ranges(&line)).unwrap();
        for _ in 0..12 {
            let expected = oracle.find_next_occurrence(&time.to_zoned_datetime(zone.clone()), false).unwrap().timestamp();
            prop_assert_eq!(ours.next_after(time, &zone), Some(expected), "after {}", time);
            time = expected;
        }
    }
}
