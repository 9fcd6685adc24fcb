//! Checks the log against its checksums, and the projections against the log.

use std::collections::HashMap;

use qd_core::event::{Event, EventEnvelope, HomeEvent};
use qd_core::home::HomeState;
use qd_core::mate::inbox;
use qd_core::names::TaskId;
use qd_core::note::Topic;
use qd_core::task::Task;
use serde::Serialize;

use crate::{Reader, Result, StateError, event_row};

/// The maximum number of problems reported. One missing event can cause many.
const MAX_PROBLEMS: usize = 50;

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    #[serde(rename = "events")]
    pub event_count: u64,
    #[serde(rename = "tasks")]
    pub task_count: u64,
    pub problems: Vec<String>,
    /// Whether any problem is in the events, which cannot be rebuilt.
    #[serde(rename = "is_log_damaged")]
    pub is_log_corrupt: bool,
}

/// The state of one pass over the log. It holds only the tasks that have more events to read.
struct Verifier<'a> {
    reader: &'a Reader,
    result: Verification,
    pending_tasks: HashMap<TaskId, Box<TaskComparison>>,
    key_count: u64,
    workflow_count: u64,
    notification_count: u64,
    inbox_count: u64,
    home_state: HomeState,
}

struct TaskComparison {
    rebuilt: Option<Task>,
    projected: Option<Task>,
}

impl Reader {
    fn count_rows(&self, table: &str) -> Result<u64> {
        Ok(self.connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))?)
    }

    /// Verifies the log and its projections. Calls `progress` periodically with the last verified sequence
    /// number.
    pub fn verify(&self, progress: impl FnMut(u64)) -> Result<Verification> {
        // Use one transaction, so that a running daemon cannot commit between the reads.
        let _snapshot = self.connection.unchecked_transaction()?;
        let mut verifier = Verifier {
            reader: self,
            result: Verification::default(),
            pending_tasks: HashMap::new(),
            key_count: 0,
            workflow_count: 0,
            notification_count: 0,
            inbox_count: 0,
            home_state: HomeState::default(),
        };
        verifier.read_events(progress)?;
        verifier.verify_projection_counts()?;
        Ok(verifier.result)
    }
}

impl Verifier<'_> {
    fn report(&mut self, problem: String) {
        if self.result.problems.len() < MAX_PROBLEMS {
            self.result.problems.push(problem);
        }
    }

    fn report_corruption(&mut self, problem: String) {
        self.result.is_log_corrupt = true;
        self.report(problem);
    }

    fn read_events(&mut self, mut progress: impl FnMut(u64)) -> Result<()> {
        let reader = self.reader;
        let mut last_seq = 0;
        reader.verify_chain(|batch| {
            for error in &batch.errors {
                self.report_corruption(error.clone());
            }
            for envelope in &batch.envelopes {
                match self.verify_event(envelope) {
                    Err(error @ StateError::CorruptProjection(_)) => self.report(error.to_string()),
                    result => result?,
                }
            }
            self.result.event_count += batch.row_count;
            last_seq = batch.last_seq;
            progress(last_seq);
            Ok(())
        })?;
        let tip_seq: u64 = self.reader.connection.query_row("SELECT seq FROM tip", [], |row| row.get(0))?;
        if tip_seq > last_seq {
            self.report_corruption(format!(
                "the log ends at event {last_seq}, but previously reached event {tip_seq}"
            ));
        }
        let mut unfinished: Vec<_> = self.pending_tasks.drain().collect();
        unfinished.sort_by(|a, b| a.0.cmp(&b.0));
        for (id, comparison) in unfinished {
            self.report(match &comparison.projected {
                Some(task) => format!(
                    "task `{id}` is projected as of event {}, which is not its last",
                    task.updated.seq
                ),
                None => format!("task `{id}` has events but no projection"),
            });
        }
        Ok(())
    }

    fn verify_event(&mut self, envelope: &EventEnvelope) -> Result<()> {
        if let Some((scope, key)) = event_row::get_idempotency_key(envelope) {
            self.key_count += 1;
            if self.reader.find_by_idempotency_key(scope, key)? != envelope.task {
                self.report(format!("the key of event {} is not projected", envelope.seq));
            }
        }
        if let Event::Home(HomeEvent::WorkflowStored { name, hash, definition }) = &envelope.event {
            self.workflow_count += 1;
            if self.reader.get_workflow(hash)?.as_ref() != Some(definition) {
                self.report(format!(
                    "workflow `{name}` is not projected as event {} stored it",
                    envelope.seq
                ));
            }
        }
        self.notification_count += u64::from(Topic::from_event(&envelope.event).is_some());
        self.inbox_count += u64::from(inbox::get_priority(envelope).is_some());
        self.home_state.apply(envelope);
        let Some(id) = &envelope.task else { return Ok(()) };
        let comparison = match self.pending_tasks.get_mut(id) {
            Some(comparison) => comparison,
            None => self
                .pending_tasks
                .entry(id.clone())
                .or_insert(Box::new(TaskComparison { rebuilt: None, projected: self.reader.get_task(id)? })),
        };
        Task::fold(&mut comparison.rebuilt, envelope);
        if comparison.projected.as_ref().is_some_and(|task| task.updated.seq == envelope.seq)
            && let Some(comparison) = self.pending_tasks.remove(id)
            && let Some(projected) = &comparison.projected
        {
            self.compare_task(comparison.rebuilt.as_ref(), projected)?;
        }
        Ok(())
    }

    fn compare_task(&mut self, rebuilt: Option<&Task>, projected: &Task) -> Result<()> {
        self.result.task_count += 1;
        let mut statement = self
            .reader
            .connection
            .prepare_cached("SELECT 1 FROM tasks WHERE (briefed, live, archived, updated) = (?, ?, ?, ?)")?;
        if rebuilt != Some(projected) {
            self.report(format!("task `{}` has a projection that differs from its events", projected.id));
        } else if !statement.exists((
            projected.created.seq.0,
            projected.is_live(),
            projected.archived,
            projected.updated.seq.0,
        ))? {
            self.report(format!("task `{}` has indexed columns that differ from its events", projected.id));
        }
        Ok(())
    }

    fn verify_projection_counts(&mut self) -> Result<()> {
        if self.reader.get_home_state().ok().as_ref() != Some(&self.home_state) {
            self.report("the projection of the watches, schedules or mate differs from their events".into());
        }
        // No other check reads these indexes, and history queries depend on them.
        for subset in [
            "events WHERE kind = 'note'",
            "events WHERE kind = 'mate'",
            "tasks WHERE live",
            "tasks WHERE NOT live AND NOT archived",
        ] {
            self.reader.count_rows(subset)?;
        }
        let indexed_count = self.reader.count_rows("events INDEXED BY events_by_task")?;
        if indexed_count != self.result.event_count {
            self.report_corruption(format!(
                "the index has {indexed_count} events, and the log {}",
                self.result.event_count
            ));
        }
        for (table, expected) in [
            ("tasks", self.result.task_count),
            ("keys", self.key_count),
            ("workflows", self.workflow_count),
            ("bulletins", self.notification_count),
            ("inbox", self.inbox_count),
        ] {
            let row_count = self.reader.count_rows(table)?;
            if row_count != expected {
                self.report(format!(
                    "the table `{table}` has {row_count} rows, but the events account for {expected}"
                ));
            }
        }
        Ok(())
    }
}
