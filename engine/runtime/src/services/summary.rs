//! Summarizes the status of all tasks, using only the log.

use std::time::Duration;

use jiff::Timestamp;
use qd_api::describe;
use qd_api::summary::{NoteView, StatusChange, Summary};
use qd_api::view::TaskGroup;
use qd_core::event::{Event, EventEnvelope};
use qd_core::mate::{MateEvent, Pending, Proposal};
use qd_core::task::{Status, Task};
use qd_state::{EventFilter, Reader, TaskFilter};
use qd_system::clock;

use crate::services::mate::MateService;
use crate::store::Queries;
use crate::{Home, Result};

/// Maximum number of changed tasks in a summary.
const MAX_CHANGES: usize = 200;
const MAX_NOTES: usize = 20;
const DEFAULT_PERIOD: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct SummaryService {
    pub(crate) home: Home,
    pub(crate) queries: Queries,
    pub(crate) mate: MateService,
}

impl SummaryService {
    /// Returns the current tasks and the changes after `since`, which defaults to 24 hours ago.
    pub async fn get_summary(&self, since: Option<Timestamp>) -> Result<Summary> {
        let since = since.unwrap_or_else(|| clock::now() - DEFAULT_PERIOD);
        let proposals = self.mate.get_mate_view()?.proposals;
        let home = self.home.clone();
        self.queries.run(move |log| build_summary(&home, log, since, proposals)).await
    }
}

fn build_summary(
    home: &Home,
    log: &Reader,
    since: Timestamp,
    proposals: Vec<Pending<Proposal>>,
) -> Result<Summary> {
    let mut summary = Summary {
        since,
        proposals,
        needs_captain: Vec::new(),
        answers: Vec::new(),
        landed: Vec::new(),
        in_progress: Vec::new(),
        queued: Vec::new(),
        changes: Vec::new(),
        notes: Vec::new(),
    };
    log.for_each_task(TaskFilter::Live, |task| {
        let list = match TaskGroup::from_task(&task) {
            TaskGroup::Ended => return Ok(()),
            TaskGroup::NeedsCaptain => &mut summary.needs_captain,
            TaskGroup::Upcoming => &mut summary.queued,
            TaskGroup::InProgress => &mut summary.in_progress,
        };
        list.push(home.build_task_view(&task, log)?);
        Ok(())
    })?;
    let start_seq = log.find_seq_at(since)?;
    for task in log.list_tasks_changed_after(start_seq, MAX_CHANGES)? {
        let status_and_state = |task: &Task| (task.status(), task.state.clone());
        let before =
            if task.created.seq <= start_seq { log.replay_task(&task.id, Some(start_seq))? } else { None };
        let change = StatusChange {
            task: task.id.clone(),
            before: before.as_ref().map(status_and_state),
            after: status_and_state(&task),
        };
        if change.before.as_ref() != Some(&change.after) {
            if has_delivered(&task) {
                summary.landed.push(home.build_task_view(&task, log)?);
            }
            summary.changes.push(change);
        }
    }
    let chat = log.list_last_events(EventFilter::Chat, None, MAX_CHANGES)?;
    let is_answer = |envelope: &&EventEnvelope| {
        envelope.seq > start_seq && matches!(envelope.event, Event::Mate(MateEvent::ProposalResolved { .. }))
    };
    summary.answers.extend(chat.iter().rev().filter(is_answer).map(describe::describe_event));
    let notes = log.list_last_events(EventFilter::Notes, None, MAX_NOTES)?;
    summary.notes.extend(
        notes
            .iter()
            .filter(|envelope| envelope.seq > start_seq && envelope.task.is_none())
            .filter_map(NoteView::from_envelope),
    );
    Ok(summary)
}

/// Returns whether `task` has ended with a merged change, an exported branch or a report.
fn has_delivered(task: &Task) -> bool {
    let is_merged = task.git_state.merged().is_some() && task.terminal_status().is_some();
    let has_output = task.git_state.exported().is_some() || task.git_state.report().is_some();
    is_merged || (task.status() == Status::Done && has_output)
}
