//! Queries over the event history.

use std::path::Path;

use jiff::Timestamp;
use qd_core::event::EventEnvelope;
use qd_core::names::{Seq, TaskId};
use qd_core::task::Task;
use rusqlite::OptionalExtension;
use serde_json::Value;

use crate::event_row::{COLUMNS, Checksum, Row};
use crate::{Reader, Result, TaskFilter};

/// The criteria of an event search. An empty list matches all events.
#[derive(Debug, Default)]
pub struct SearchQuery {
    pub task: Option<TaskId>,
    pub types: Vec<String>,
    /// `watch` matches every watch.
    pub actors: Vec<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// A case-insensitive substring of any value in the event.
    pub text: Option<String>,
}

impl Reader {
    pub fn get_head(&self) -> Result<Seq> {
        Ok(Seq(self
            .connection
            .query_row("SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get(0))?))
    }

    /// Returns an id that only this log and its backups share. The log must have at least one event.
    pub fn get_identity(&self) -> Result<String> {
        let query = "SELECT lower(substr(hex(checksum), 1, 10)) FROM events ORDER BY seq LIMIT 1";
        Ok(self.connection.query_row(query, [], |row| row.get(0))?)
    }

    /// Calls `visit` on each matching event after `cursor`, with its checksum. Advances `cursor` past all
    /// scanned rows.
    pub fn search(
        &self,
        query: &SearchQuery,
        cursor: &mut Seq,
        mut visit: impl FnMut(&EventEnvelope, &Checksum) -> Result<()>,
    ) -> Result<()> {
        let condition = if query.task.is_some() { "task = ?2" } else { "?2 IS NULL" };
        let mut statement = self.connection.prepare_cached(&format!(
            "SELECT {COLUMNS} FROM events WHERE seq > ?1 AND {condition} ORDER BY seq"
        ))?;
        let mut rows = statement.query((cursor.0, query.task.as_ref().map(TaskId::as_str)))?;
        let text = query.text.as_ref().map(|text| text.to_lowercase());
        let json_text = text.as_ref().map(|text| Value::from(text.as_str()).to_string());
        while let Some(stored) = rows.next()? {
            let row = Row::from_sql_row(stored)?;
            *cursor = Seq(row.seq);
            // Most rows are filtered out without being parsed.
            let is_match =
                (query.types.is_empty() || query.types.iter().any(|pattern| pattern == row.event_type()))
                    && (query.actors.is_empty()
                        || query.actors.iter().any(|pattern| {
                            pattern == row.actor || row.actor.split(':').next() == Some(pattern)
                        }))
                    && query.since.is_none_or(|since| row.at >= since.as_millisecond())
                    && query.until.is_none_or(|until| row.at <= until.as_millisecond())
                    && json_text.as_ref().is_none_or(|pattern| {
                        row.body.to_lowercase().contains(&pattern[1..pattern.len() - 1])
                    })
                    && text.as_ref().is_none_or(|text| {
                        serde_json::from_str(row.body).is_ok_and(|body| contains_text(&body, text))
                    });
            if is_match {
                visit(&row.to_envelope()?, &stored.get(crate::event_row::CHECKSUM_COLUMN)?)?;
            }
        }
        Ok(())
    }

    /// Returns the last event at or before `time`. If the clock was set back past `time`, any one match is
    /// returned.
    pub fn find_seq_at(&self, time: Timestamp) -> Result<Seq> {
        let mut first =
            self.connection.prepare_cached("SELECT at FROM events WHERE seq >= ? ORDER BY seq LIMIT 1")?;
        let mut low = 0;
        let mut high = self.get_head()?.0;
        while low < high {
            let middle = (low + high).div_ceil(2);
            let middle_millis: i64 = first.query_row([middle], |row| row.get(0))?;
            if middle_millis <= time.as_millisecond() {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Ok(Seq(low))
    }

    /// Returns the time of the last event of `event_type` that `task` had before the event `before`.
    pub fn find_last_event_time(
        &self,
        task: &TaskId,
        event_type: &str,
        before: Seq,
    ) -> Result<Option<Timestamp>> {
        let query =
            "SELECT at FROM events WHERE task = ? AND seq < ? AND body GLOB ? ORDER BY seq DESC LIMIT 1";
        let values = (task.as_str(), before.0, format!("{{\"type\":\"{event_type}\"*"));
        let at = self.connection.prepare_cached(query)?.query_row(values, |row| row.get(0)).optional()?;
        Ok(at.and_then(|at| Timestamp::from_millisecond(at).ok()))
    }

    /// Returns up to `limit` tasks that have events after `seq`, most recently changed first.
    pub fn list_tasks_changed_after(&self, seq: Seq, limit: usize) -> Result<Vec<Task>> {
        let query =
            "SELECT task FROM events NOT INDEXED WHERE seq > ? AND task IS NOT NULL ORDER BY seq DESC";
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query([seq.0])?;
        let mut seen = std::collections::HashSet::new();
        let mut tasks = Vec::new();
        while tasks.len() < limit
            && let Some(row) = rows.next()?
        {
            if let Ok(id) = crate::reader::get_text_column(row, 0)?.parse::<TaskId>()
                && seen.insert(id.clone())
            {
                tasks.extend(self.get_task(&id)?);
            }
        }
        Ok(tasks)
    }

    /// Calls `visit` on every task as of the event `seq`. Only tasks that have changed since are replayed.
    pub fn for_each_task_at(&self, seq: Seq, mut visit: impl FnMut(Task) -> Result<()>) -> Result<()> {
        let mut next = Some(Seq(0));
        while let Some(after) = next.filter(|after| *after < seq) {
            let page = self.list_tasks(TaskFilter::All, after, 1000)?;
            for task in page.items.into_iter().take_while(|task| task.created.seq <= seq) {
                if task.updated.seq <= seq {
                    visit(task)?;
                } else if let Some(replayed) = self.replay_task(&task.id, Some(seq))? {
                    visit(replayed)?;
                }
            }
            next = page.next;
        }
        Ok(())
    }

    /// Writes a consistent snapshot of the log to a new file at `path`.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        Ok(self.connection.execute("VACUUM INTO ?", [path.to_string_lossy()]).map(drop)?)
    }
}

/// Returns whether any value in `value` contains `text`. Keys are defined by the engine, so they are ignored.
fn contains_text(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| contains_text(item, text)),
        Value::Object(fields) => fields.values().any(|field| contains_text(field, text)),
        Value::String(string) => string.to_lowercase().contains(text),
        Value::Number(number) => number.to_string().contains(text),
        Value::Null | Value::Bool(_) => false,
    }
}
