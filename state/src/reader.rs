//! Reads events and projections.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use qd_core::event::EventEnvelope;
use qd_core::home::HomeState;
use qd_core::names::{Key, Seq, TaskId, WorkflowHash};
use qd_core::task::Task;
use qd_core::task_filter::TaskFilter;
use qd_core::workflow::Workflow;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params};
use serde::de::DeserializeOwned;

use crate::event_row::{COLUMNS, Row};
use crate::{Result, StateError, schema};

pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// A page ends early at this size, because a single task or event can be large.
const MAX_PAGE_BYTES: usize = 8 << 20;

pub struct Reader {
    pub(crate) connection: Connection,
    /// Never invalidated, because a hash always identifies the same workflow.
    workflow_cache: RefCell<HashMap<WorkflowHash, Arc<Workflow>>>,
}

/// Builds the SQL query. Its parameter is the sequence number after which the tasks were created.
fn build_task_query(filter: TaskFilter) -> String {
    let condition = match filter {
        TaskFilter::Live => "live",
        TaskFilter::Unarchived => "NOT archived",
        TaskFilter::Recent => {
            "briefed IN (SELECT briefed FROM tasks WHERE live UNION ALL SELECT * FROM
                 (SELECT briefed FROM tasks WHERE NOT live AND NOT archived ORDER BY updated DESC LIMIT 20))"
        }
        TaskFilter::All => "TRUE",
    };
    format!("SELECT briefed, snapshot FROM tasks WHERE {condition} AND briefed > ? ORDER BY briefed")
}

/// Which events to read.
#[derive(Debug, Clone, Copy)]
pub enum EventFilter<'a> {
    All,
    Task(&'a TaskId),
    Notes,
    /// Events that the captain can be notified of.
    Notifications,
    /// Events that the mate is notified of.
    Inbox,
    /// The events of the mate's conversation.
    Chat,
}

impl<'a> EventFilter<'a> {
    /// Returns the SQL condition for events between the sequence numbers `?1` and `?3`, and the value of
    /// `?2`.
    fn build_condition(self) -> (String, Option<&'a str>) {
        let in_table = |table| format!("seq IN (SELECT seq FROM {table} WHERE seq > ?1 AND seq < ?3)");
        let (condition, task) = match self {
            Self::All => ("TRUE".into(), None),
            Self::Task(task) => ("task = ?2".into(), Some(task.as_str())),
            Self::Notes => ("kind = 'note'".into(), None),
            Self::Chat => ("kind = 'mate'".into(), None),
            Self::Notifications => (in_table("bulletins"), None),
            Self::Inbox => (in_table("inbox"), None),
        };
        (format!("seq > ?1 AND seq < ?3 AND {condition}"), task)
    }
}

impl<'a> From<Option<&'a TaskId>> for EventFilter<'a> {
    fn from(task: Option<&'a TaskId>) -> Self {
        task.map_or(Self::All, Self::Task)
    }
}

/// One page of a list, oldest first.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The cursor for the next page, if there may be one.
    pub next: Option<Seq>,
}

impl Reader {
    pub(crate) fn new(connection: Connection) -> Self {
        Self { connection, workflow_cache: RefCell::default() }
    }

    /// Opens the log for reading, or returns `None` if there is none yet.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let connection = Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        match schema::get_format(&connection)? {
            0 => return Ok(None),
            schema::FORMAT_VERSION => {}
            older => return Err(StateError::FormatTooOld(older)),
        }
        let actual = schema::get_projection_version(&connection)?;
        if actual != schema::PROJECTION_VERSION {
            return Err(StateError::StaleProjections { expected: schema::PROJECTION_VERSION, actual });
        }
        Ok(Some(Self::new(connection)))
    }

    /// Returns the task whose id equals `id`, ignoring case.
    pub fn find_task_ignore_case(&self, id: &TaskId) -> Result<Option<Task>> {
        self.query_projection("SELECT snapshot FROM tasks WHERE id = ?", [id.as_str()])
    }

    pub fn get_task(&self, id: &TaskId) -> Result<Option<Task>> {
        Ok(self.find_task_ignore_case(id)?.filter(|task| task.id == *id))
    }

    /// Returns the sequence number of the last event of task `id`, without deserializing its snapshot.
    pub fn get_last_seq(&self, id: &TaskId) -> Result<Option<Seq>> {
        self.query_projection("SELECT json_quote(updated) FROM tasks WHERE id = ?", [id.as_str()])
    }

    /// Returns up to `limit` tasks that were created after the event `after`.
    pub fn list_tasks(&self, filter: TaskFilter, after: Seq, limit: usize) -> Result<Page<Task>> {
        self.query_page(&build_task_query(filter), [after.0], limit, |row| {
            let snapshot = get_text_column(row, 1)?;
            Ok((serde_json::from_str(snapshot)?, snapshot.len()))
        })
    }

    /// Calls `visit` on the `count` most recently created tasks, newest first, until it returns `false`.
    pub fn for_each_latest_task(&self, count: usize, mut visit: impl FnMut(Task) -> bool) -> Result<()> {
        let mut statement =
            self.connection.prepare("SELECT snapshot FROM tasks ORDER BY briefed DESC LIMIT ?")?;
        let mut rows = statement.query([count])?;
        while let Some(row) = rows.next()?
            && visit(serde_json::from_str(get_text_column(row, 0)?)?)
        {}
        Ok(())
    }

    /// Returns up to `limit` events after `after`.
    pub fn list_events(
        &self,
        filter: EventFilter<'_>,
        after: Seq,
        limit: usize,
    ) -> Result<Page<EventEnvelope>> {
        self.query_event_range(filter, (after, None), "ASC", limit)
    }

    /// Returns the last `limit` events before `before`, oldest first.
    pub fn list_last_events(
        &self,
        filter: EventFilter<'_>,
        before: Option<Seq>,
        limit: usize,
    ) -> Result<Vec<EventEnvelope>> {
        Ok(self.query_event_range(filter, (Seq(0), before), "DESC", limit)?.items.into_iter().rev().collect())
    }

    fn query_event_range(
        &self,
        filter: EventFilter<'_>,
        (after, before): (Seq, Option<Seq>),
        order: &str,
        limit: usize,
    ) -> Result<Page<EventEnvelope>> {
        let (condition, task) = filter.build_condition();
        let query = format!("SELECT {COLUMNS} FROM events WHERE {condition} ORDER BY seq {order}");
        self.query_page(
            &query,
            (after.0, task, before.map_or(i64::MAX.cast_unsigned(), |seq| seq.0)),
            limit,
            |row| {
                let row = Row::from_sql_row(row)?;
                Ok((row.to_envelope()?, row.body.len()))
            },
        )
    }

    /// Rebuilds task `id` from its events, up to and including `to`.
    pub fn replay_task(&self, id: &TaskId, to: Option<Seq>) -> Result<Option<Task>> {
        let query = format!(
            "SELECT {COLUMNS} FROM events WHERE task = ?1 AND (?2 IS NULL OR seq <= ?2) ORDER BY seq"
        );
        let mut statement = self.connection.prepare_cached(&query)?;
        let mut rows = statement.query((id.as_str(), to.map(|to| to.0)))?;
        let mut task = None;
        while let Some(row) = rows.next()? {
            Task::fold(&mut task, &Row::from_sql_row(row)?.to_envelope()?);
        }
        Ok(task)
    }

    /// Returns the task that was created with `key`, or that was signalled with it if `scope` is set.
    pub fn find_by_idempotency_key(&self, scope: Option<&TaskId>, key: &Key) -> Result<Option<TaskId>> {
        let values = (scope.map_or("", TaskId::as_str), key.as_str());
        self.query_projection("SELECT json_quote(task) FROM keys WHERE scope = ? AND key = ?", values)
    }

    /// Calls `visit` on each task that matches `filter` in a consistent snapshot, loading one at a time.
    pub fn for_each_task(&self, filter: TaskFilter, mut visit: impl FnMut(Task) -> Result<()>) -> Result<()> {
        let mut statement = self.connection.prepare_cached(&build_task_query(filter))?;
        let mut rows = statement.query([0])?;
        while let Some(row) = rows.next()? {
            visit(serde_json::from_str(get_text_column(row, 1)?)?)?;
        }
        Ok(())
    }

    pub fn get_home_state(&self) -> Result<HomeState> {
        Ok(self.query_projection("SELECT snapshot FROM roster", [])?.unwrap_or_default())
    }

    pub fn get_workflow(&self, hash: &WorkflowHash) -> Result<Option<Workflow>> {
        self.query_projection("SELECT definition FROM workflows WHERE hash = ?", [hash.as_str()])
    }

    pub fn get_task_workflow(&self, task: &Task) -> Result<Arc<Workflow>> {
        let hash = &task.spec.workflow_hash;
        if let Some(cached) = self.workflow_cache.borrow().get(hash) {
            return Ok(Arc::clone(cached));
        }
        let missing = || StateError::CorruptEvent {
            seq: task.created.seq,
            reason: "its workflow is not stored".into(),
        };
        let workflow = Arc::new(self.get_workflow(hash)?.ok_or_else(missing)?);
        self.workflow_cache.borrow_mut().insert(hash.clone(), Arc::clone(&workflow));
        Ok(workflow)
    }

    fn query_projection<T: DeserializeOwned>(&self, query: &str, values: impl Params) -> Result<Option<T>> {
        let mut statement = self.connection.prepare_cached(query)?;
        let found = statement
            .query_row(values, |row| Ok(serde_json::from_str(get_text_column(row, 0)?)))
            .optional()?;
        Ok(found.transpose()?)
    }

    /// Reads a page of rows whose first column is a sequence number.
    fn query_page<T>(
        &self,
        query: &str,
        values: impl Params,
        limit: usize,
        read: impl Fn(&rusqlite::Row<'_>) -> Result<(T, usize)>,
    ) -> Result<Page<T>> {
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query(values)?;
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut last = None;
        while let Some(row) = rows.next()? {
            if items.len() >= limit || bytes >= MAX_PAGE_BYTES {
                return Ok(Page { items, next: last });
            }
            let (item, size) = read(row)?;
            items.push(item);
            bytes += size;
            last = Some(Seq(row.get(0)?));
        }
        Ok(Page { items, next: None })
    }
}

pub(crate) fn get_text_column<'a>(row: &'a rusqlite::Row<'_>, column: usize) -> rusqlite::Result<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}
