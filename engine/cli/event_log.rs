//! Reads the event log directly, without a daemon.

use qd_core::event::EventEnvelope;
use qd_core::names::Seq;
use qd_runtime::store::history;
use qd_runtime::{Home, Result};
use qd_state::EventFilter;

/// Calls `visit` for each event after `cursor` that matches `filter`, and advances `cursor`.
pub fn for_each_event(
    home: &Home,
    filter: EventFilter<'_>,
    cursor: &mut Seq,
    mut visit: impl FnMut(&EventEnvelope),
) -> Result<()> {
    let Some(log) = history::open_log(home)? else { return Ok(()) };
    loop {
        let page = log.list_events(filter, *cursor, 1000)?;
        for record in &page.items {
            visit(record);
            *cursor = record.seq;
        }
        if page.next.is_none() {
            return Ok(());
        }
    }
}
