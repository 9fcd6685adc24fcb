//! `qd watch`.

use clap::Subcommand;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use qd_api::Client;
use qd_api::daemon::GetStatus;
use qd_api::summary::NoteView;
use qd_api::watches::{DisableWatch, EnableWatch, ListWatches, RunWatch, WatchView};
use qd_core::names::WatchName;
use qd_runtime::services::watches::discovery;
use qd_runtime::{Error, Result};
use qd_state::EventFilter;
use qd_system::clock;

use super::Context;
use crate::builtins::BUILTINS;
use crate::event_log::for_each_event;
use crate::output;

#[derive(Subcommand)]
pub enum Watch {
    /// List the watches, and why any cannot run
    Ls,
    /// Run a watch now, and return once the run is recorded
    Run {
        /// The watch's name
        name: WatchName,
    },
    /// Show a watch's next scheduled times
    Next {
        /// The watch's name
        name: WatchName,
        /// Count from this time, which is local unless it has an offset [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_timestamp)]
        from: Option<Timestamp>,
        /// The number of times to show
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=10_000))]
        count: u32,
    },
    /// Enable a watch's schedule
    On {
        /// The watch's name
        name: WatchName,
    },
    /// Disable a watch's schedule
    Off {
        /// The watch's name
        name: WatchName,
    },
}

impl Watch {
    pub async fn run(self, context: &Context) -> Result<()> {
        let zone = clock::local_time_zone();
        let client = &context.client;
        match self {
            Self::Ls => {
                let watches = client.call(&ListWatches).await?;
                let rows: Vec<_> = watches.iter().map(|watch| format_row(watch, &zone)).collect();
                context.print(&watches, |_| {
                    output::format_table(["NAME", "SCHEDULE", "NEXT", "LAST RUN", "STATE"], &rows)
                });
            }
            Self::Run { name } => {
                let mut cursor = client.call(&GetStatus).await?.seq;
                let watch = client.call_on(&name, &RunWatch).await?;
                let mut notes = String::new();
                for_each_event(context.home(), EventFilter::Notes, &mut cursor, |record| {
                    notes.extend(
                        NoteView::from_envelope(record)
                            .filter(|note| note.source == watch.name)
                            .map(|note| output::format_excerpt(&note.text, usize::MAX)),
                    );
                })?;
                context.print(&watch, |_| {
                    if notes.is_empty() { format!("{name} created no note.") } else { notes }
                });
                if let Some(failure) = watch.failure {
                    return Err(Error::conflict(format!("the watch failed: {failure}"))
                        .hint(format!("its first failure's stderr is in `qd notes {name}`")));
                }
            }
            Self::Next { name, from, count } => {
                let schedule = discovery::find_script(context.home(), &BUILTINS, &name)?.header.schedule;
                let times = std::iter::successors(Some(from.unwrap_or_else(clock::now)), |last| {
                    schedule.next_after(*last, &zone)
                });
                let times: Vec<_> = times
                    .skip(1)
                    .take(count as usize)
                    .map(|time| time.display_with_offset(zone.to_offset(time)).to_string())
                    .collect();
                context.print(&times, |times| times.join("\n"));
            }
            Self::On { name } => {
                context.print(&client.call_on(&name, &EnableWatch).await?, |_| format!("{name} is on."));
            }
            Self::Off { name } => {
                context.print(&client.call_on(&name, &DisableWatch).await?, |_| format!("{name} is off."));
            }
        }
        Ok(())
    }
}

fn format_row(watch: &WatchView, zone: &TimeZone) -> [String; 5] {
    let format_time = |at: Option<Timestamp>| at.map_or_default(|at| output::format_time(at, zone));
    let state = match (&watch.validation_error, &watch.failure) {
        (Some(reason), _) => format!("invalid: {reason}"),
        _ if watch.running => "running".into(),
        _ if !watch.enabled => "off".into(),
        (_, Some(failure)) => format!("failing: {failure}"),
        (None, None) => "on".into(),
    };
    let schedule = watch.schedule.as_deref().unwrap_or_default();
    [
        output::truncate_line(&watch.name, 64),
        output::truncate_line(schedule, 40),
        format_time(watch.next_run),
        format_time(watch.last_run),
        output::truncate_line(&state, 200),
    ]
}

/// Parses an RFC 3339 time, or a local date and time.
fn parse_timestamp(text: &str) -> Result<Timestamp, jiff::Error> {
    text.parse().or_else(|_| clock::local_time_zone().to_timestamp(text.parse()?))
}
