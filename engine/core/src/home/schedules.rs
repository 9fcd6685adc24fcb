//! The state of schedules.

use jiff::Timestamp;

use super::HomeState;
use crate::event::{Event, HomeEvent, Note};
use crate::names::{ScheduleName, TaskId};

impl HomeState {
    pub fn needs_schedule_registration(&self, schedule: &ScheduleName, now: Timestamp) -> bool {
        needs_registration(self.schedules.get(schedule).copied(), now)
    }
}

/// Returns whether `last_fired_at` is unset or at least a day after `now`, which means that the clock was
/// wrong.
///
/// After a smaller backward clock change, repeated fire times are not handled twice.
pub(super) fn needs_registration(last_fired_at: Option<Timestamp>, now: Timestamp) -> bool {
    last_fired_at.is_none_or(|last_fired_at| last_fired_at.duration_since(now).as_hours() >= 24)
}

/// Returns the events for a fire time of `schedule`, at which a task was `added` or could not be.
pub(super) fn fire_schedule(schedule: ScheduleName, added: Result<TaskId, String>) -> Vec<Event> {
    match added {
        Ok(task) => vec![Event::Home(HomeEvent::ScheduleFired { schedule, task: Some(task) })],
        Err(reason) => {
            let note = Note::failure(format!("The schedule `{schedule}` could not add its task: {reason}"));
            vec![Event::Home(HomeEvent::ScheduleFired { schedule, task: None }), note]
        }
    }
}
