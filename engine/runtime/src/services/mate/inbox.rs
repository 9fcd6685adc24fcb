//! Reads the mate's inbox from the log.

use qd_core::event::{Event, EventEnvelope};
use qd_core::mate::inbox;
use qd_core::mate::wake::InboxEntry;
use qd_core::names::Seq;
use qd_core::run::result::{RunResult, TaskResult};
use qd_state::{EventFilter, Reader};

use super::read_text_or_empty;
use crate::{Home, Result};

/// Maximum size of the inbox items in one turn. The remaining items go to the next turn.
const MAX_INBOX_BYTES_PER_TURN: usize = 128 << 10;
const PAGE_SIZE: usize = 100;

pub(super) struct InboxItem {
    pub entry: InboxEntry,
    pub text: String,
}

/// Returns the inbox items later than `after`, up to and including `through`. If `through` is `None`,
/// returns as many as fit in one turn.
pub(super) fn read_inbox(
    home: &Home,
    log: &Reader,
    after: Seq,
    through: Option<Seq>,
) -> Result<Vec<InboxItem>> {
    let mut items = Vec::new();
    let mut byte_count = 0;
    let mut cursor = Some(after);
    while let Some(after) = cursor {
        let page = log.list_events(EventFilter::Inbox, after, PAGE_SIZE)?;
        for envelope in &page.items {
            if through.map_or(byte_count > MAX_INBOX_BYTES_PER_TURN, |through| envelope.seq > through) {
                return Ok(items);
            }
            if let Some(item) = build_item(home, log, envelope)? {
                byte_count += item.text.len();
                items.push(item);
            }
        }
        cursor = page.next;
    }
    Ok(items)
}

fn build_item(home: &Home, log: &Reader, envelope: &EventEnvelope) -> Result<Option<InboxItem>> {
    let Some(priority) = inbox::get_priority(envelope) else { return Ok(None) };
    let task = match &envelope.task {
        Some(id) => log.get_task(id)?,
        None => None,
    };
    let report = match (&task, &envelope.event) {
        (Some(task), Event::RunResult(RunResult::Task(TaskResult::ReportWritten { .. }))) => {
            read_text_or_empty(&home.report_path(&task.id)).unwrap_or_default()
        }
        _ => String::new(),
    };
    let entry = InboxEntry { seq: envelope.seq, at: envelope.at, priority };
    let text = inbox::format_event(envelope, task.as_ref(), &report, &home.uploads_dir());
    Ok(text.map(|text| InboxItem { entry, text }))
}
