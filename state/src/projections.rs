//! Writes the tables that are derived from the events.

use qd_core::event::{Event, EventEnvelope, HomeEvent};
use qd_core::home::HomeState;
use qd_core::mate::inbox;
use qd_core::names::{Seq, TaskId};
use qd_core::note::Topic;
use qd_core::task::Task;

use crate::schema::PROJECTION_VERSION;
use crate::{Batch, EventFilter, Result, event_row};

impl Batch<'_> {
    /// Updates the projections that depend only on `envelope`.
    pub(crate) fn project_event(&self, envelope: &EventEnvelope) -> Result<()> {
        let connection = &self.connection;
        if let Some((scope, key)) = event_row::get_idempotency_key(envelope) {
            let values =
                (scope.map_or("", TaskId::as_str), key.as_str(), envelope.task.as_ref().map(TaskId::as_str));
            connection.prepare_cached("INSERT INTO keys VALUES (?, ?, ?)")?.execute(values)?;
        }
        if let Event::Home(HomeEvent::WorkflowStored { hash, definition, .. }) = &envelope.event {
            let values = (hash.as_str(), serde_json::to_string(definition)?);
            connection.prepare_cached("INSERT INTO workflows VALUES (?, ?)")?.execute(values)?;
        }
        if inbox::get_priority(envelope).is_some() {
            connection.prepare_cached("INSERT INTO inbox VALUES (?)")?.execute([envelope.seq.0])?;
        }
        if Topic::from_event(&envelope.event).is_some() {
            connection.prepare_cached("INSERT INTO bulletins VALUES (?)")?.execute([envelope.seq.0])?;
        }
        Ok(())
    }

    /// Saves the snapshot of `task`, which must reflect all events appended so far.
    pub fn save_task(&mut self, task: &Task) -> Result<()> {
        // Setting a column rewrites its indexes even if the value is unchanged, and each index adds a page to
        // the commit.
        let update = "UPDATE tasks SET updated = ?5, snapshot = ?6 WHERE (briefed, id, live, archived) = (?1, ?2, ?3, ?4)";
        let upsert = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                      ON CONFLICT (briefed) DO UPDATE SET live = ?3, archived = ?4, updated = ?5, snapshot = ?6";
        let values = (
            task.created.seq.0,
            task.id.as_str(),
            task.is_live(),
            task.archived,
            task.updated.seq.0,
            &serde_json::to_string(task)?,
        );
        if self.connection.prepare_cached(update)?.execute(values)? == 0 {
            self.connection.prepare_cached(upsert)?.execute(values)?;
        }
        Ok(())
    }

    pub fn save_home_state(&mut self, home_state: &HomeState) -> Result<()> {
        self.connection
            .prepare_cached("INSERT OR REPLACE INTO roster VALUES (1, ?)")?
            .execute([serde_json::to_string(home_state)?])?;
        Ok(())
    }

    /// Rebuilds all projections. Calls `progress` periodically with the number of events processed.
    pub fn rebuild_projections(&mut self, mut progress: impl FnMut(u64)) -> Result<()> {
        self.connection.execute_batch(
            "DELETE FROM tasks; DELETE FROM keys; DELETE FROM workflows; DELETE FROM bulletins; DELETE FROM inbox",
        )?;
        let mut home_state = HomeState::default();
        let mut next = Some(Seq(0));
        while let Some(after) = next {
            let page = self.list_events(EventFilter::All, after, 1000)?;
            let mut created_ids: Vec<&TaskId> = Vec::new();
            for envelope in &page.items {
                self.project_event(envelope)?;
                home_state.apply(envelope);
                created_ids.extend(envelope.created_task_id());
            }
            for id in created_ids {
                if let Some(task) = self.replay_task(id, None)? {
                    self.save_task(&task)?;
                }
            }
            progress(after.0);
            next = page.next;
        }
        self.connection.execute("UPDATE projection_version SET version = ?", [PROJECTION_VERSION])?;
        self.save_home_state(&home_state)
    }
}
