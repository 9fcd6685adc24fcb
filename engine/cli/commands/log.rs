//! `qd log` and `export`. They read the log directly, and need no daemon.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use qd_core::diagnostic::suggest_name;
use qd_core::event::{Event, EventEnvelope};
use qd_core::names::{Seq, TaskId};
use qd_core::principal::Principal;
use qd_runtime::store::history;
use qd_runtime::{Error, Home, Result};
use qd_state::SearchQuery;
use qd_system::files::PathContext;
use serde::Serialize;

use crate::commands::Context;
use crate::log_position::parse_time;
use crate::output;
use crate::output::BufferedStdout;
use crate::output::log::LogFormatter;

#[derive(Args)]
pub struct Filter {
    /// The task's id [default: all tasks]
    id: Option<TaskId>,
    /// The task's id
    #[arg(long, conflicts_with = "id", hide = true)]
    task: Option<TaskId>,
    /// Only these types of event, such as merged
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = parse_type)]
    types: Vec<String>,
    /// Only events by these actors: captain, mate, worker, engine, schedule, watch or watch:NAME
    #[arg(long = "actor", value_name = "ACTOR", value_delimiter = ',', value_parser = parse_actor)]
    actors: Vec<String>,
    /// Only from this time on, such as 09:00, 2030-01-31 or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only events that contain this text, ignoring case
    #[arg(long, value_name = "TEXT", visible_alias = "search", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Start after this event
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: u64,
}

impl Filter {
    /// Fails if the filter names a task that is not in the log.
    fn into_query(self, home: &Home) -> Result<SearchQuery> {
        let Self { id, task, types, actors, since, until, grep, after: _ } = self;
        let task = id.or(task);
        if let Some(id) = &task {
            history::open_log(home)?
                .map(|log| log.get_task(id))
                .transpose()?
                .flatten()
                .ok_or_else(|| Error::task_not_found(id))?;
        }
        Ok(SearchQuery { task, types, actors, since, until, text: grep })
    }
}

fn parse_type(name: &str) -> Result<String, String> {
    if Event::type_names().any(|known| known == name) {
        Ok(name.to_owned())
    } else {
        Err(suggest_name(name, Event::type_names()).unwrap_or_default())
    }
}

fn parse_actor(name: &str) -> Result<String, String> {
    if name == "watch" || name.parse::<Principal>().is_ok() {
        return Ok(name.to_owned());
    }
    Err(suggest_name(name, ["captain", "mate", "worker", "engine", "schedule", "watch"]).unwrap_or_default())
}

#[derive(Args)]
pub struct Log {
    #[command(flatten)]
    filter: Filter,
    /// Keep printing new events
    #[arg(long, short)]
    follow: bool,
    /// Include internal events, as --json, --type and --grep do
    #[arg(long, short)]
    all: bool,
}

impl Log {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut cursor = Seq(self.filter.after);
        let query = self.filter.into_query(context.home())?;
        let mut formatter = LogFormatter::new(self.all || !query.types.is_empty() || query.text.is_some());
        loop {
            if let Some(log) = history::open_log(context.home())? {
                let mut stdout_buffer = BufferedStdout::default();
                log.search(&query, &mut cursor, |record, _| {
                    stdout_buffer.push(&if context.json {
                        output::to_json_line(record) + "\n"
                    } else {
                        formatter.format_event(record, &log)?
                    });
                    Ok(())
                })?;
            }
            if !self.follow {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    filter: Filter,
    /// Write a new file [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Serialize)]
struct ExportedEvent<'a> {
    #[serde(flatten)]
    record: &'a EventEnvelope,
    checksum: String,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut cursor = Seq(self.filter.after);
        let query = self.filter.into_query(context.home())?;
        let create = |path: &PathBuf| qd_system::files::create_private(path).map(BufWriter::new);
        let mut file = self.output.as_ref().map(create).transpose()?;
        let mut stdout_buffer = BufferedStdout::default();
        let mut write_result = Ok(());
        let Some(log) = history::open_log(context.home())? else { return Ok(()) };
        let writes_to_terminal = file.is_none() && std::io::IsTerminal::is_terminal(&std::io::stdout());
        let bar = if writes_to_terminal {
            indicatif::ProgressBar::hidden()
        } else {
            output::create_progress_bar("Exporting", log.get_head()?.0)
        };
        log.search(&query, &mut cursor, |record, checksum| {
            let line = output::to_json_line(&ExportedEvent {
                record,
                checksum: blake3::Hash::from(*checksum).to_string(),
            }) + "\n";
            match &mut file {
                Some(file) if write_result.is_ok() => write_result = file.write_all(line.as_bytes()),
                Some(_) => {}
                None => stdout_buffer.push(&line),
            }
            bar.set_position(record.seq.0);
            Ok(())
        })?;
        if let Some(mut file) = file
            && let Some(path) = self.output
        {
            write_result.and_then(|()| file.flush()).with_path(&path)?;
        }
        Ok(())
    }
}
