//! Decides when the mate starts a turn, and for which purpose.

use std::time::Duration;

use jiff::Timestamp;

use super::inbox::Priority;
use super::{Mate, TurnPurpose};
use crate::names::Seq;

/// An inbox event that has not been delivered to the mate.
#[derive(Debug, Clone, Copy)]
pub struct InboxEntry {
    pub seq: Seq,
    pub at: Timestamp,
    pub priority: Priority,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WakeAction {
    /// `last_inbox_seq` is the last inbox event that the turn's prompt includes.
    StartTurn { purpose: TurnPurpose, last_inbox_seq: Seq },
    /// Wait until the log changes, or until the deadline `until` passes.
    Wait { until: Option<Timestamp> },
}

/// Returns whether a turn may start at `now`. If it may not, [`plan_wake`] ignores the inbox.
pub fn can_start_turn(mate: &Mate, now: Timestamp) -> bool {
    mate.turn.is_none()
        && mate.last_message_seq.is_some()
        && mate.failure.is_none()
        && get_pause_end(mate, now).is_none()
}

/// Returns the mate's next action. `inbox` is ordered oldest first, and notifications are batched for `batch_delay`.
pub fn plan_wake(mate: &Mate, inbox: &[InboxEntry], batch_delay: Duration, now: Timestamp) -> WakeAction {
    if !can_start_turn(mate, now) {
        return WakeAction::Wait { until: get_pause_end(mate, now) };
    }
    if mate.is_compaction_requested && mate.delivered_seq == mate.processed_seq {
        return WakeAction::StartTurn {
            purpose: TurnPurpose::Compaction,
            last_inbox_seq: mate.delivered_seq,
        };
    }
    let last_inbox_seq = inbox.last().map_or(mate.delivered_seq, |entry| entry.seq);
    if mate.has_pending_reply() {
        return WakeAction::StartTurn { purpose: TurnPurpose::Captain, last_inbox_seq };
    }
    let has_unfinished_turn = mate.delivered_seq > mate.processed_seq;
    let deadline = get_notification_deadline(mate, inbox, batch_delay);
    if has_unfinished_turn || deadline.is_some_and(|deadline| deadline <= now) {
        return WakeAction::StartTurn { purpose: TurnPurpose::Notification, last_inbox_seq };
    }
    WakeAction::Wait { until: deadline }
}

fn get_pause_end(mate: &Mate, now: Timestamp) -> Option<Timestamp> {
    mate.pause.as_ref().map(|pause| pause.until).filter(|until| *until > now)
}

/// Returns when the entries of `inbox` start a turn, or `None` if all have a low priority.
fn get_notification_deadline(mate: &Mate, inbox: &[InboxEntry], batch_delay: Duration) -> Option<Timestamp> {
    let batch_end = inbox.iter().find(|entry| entry.priority >= Priority::Normal)?.at + batch_delay;
    Some(mate.rate_limited_until().map_or(batch_end, |until| until.max(batch_end)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::result::Pause;

    const BATCH_DELAY: Duration = Duration::from_secs(5);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Returns a mate that has replied to the captain's message, which is event 1.
    fn create_idle_mate() -> Mate {
        Mate {
            last_message_seq: Some(Seq(1)),
            delivered_seq: Seq(1),
            processed_seq: Seq(1),
            ..Mate::default()
        }
    }

    /// Returns the action at second `now`, for an inbox whose only entry is event 7 at second 100.
    fn plan(mate: &Mate, priority: Priority, now: i64) -> WakeAction {
        plan_wake(mate, &[InboxEntry { seq: Seq(7), at: at(100), priority }], BATCH_DELAY, at(now))
    }

    fn start_turn(purpose: TurnPurpose, last_inbox_seq: u64) -> WakeAction {
        WakeAction::StartTurn { purpose, last_inbox_seq: Seq(last_inbox_seq) }
    }

    #[test]
    fn no_turn_starts_before_the_first_message() {
        assert_eq!(plan(&Mate::default(), Priority::Normal, 200), WakeAction::Wait { until: None });
    }

    #[test]
    fn notification_waits_for_the_batch_delay() {
        assert_eq!(
            plan(&create_idle_mate(), Priority::Normal, 104),
            WakeAction::Wait { until: Some(at(105)) }
        );
    }

    #[test]
    fn notification_starts_a_turn_after_the_batch_delay() {
        assert_eq!(
            plan(&create_idle_mate(), Priority::Normal, 105),
            start_turn(TurnPurpose::Notification, 7)
        );
    }

    #[test]
    fn low_priority_entry_starts_no_turn() {
        assert_eq!(plan(&create_idle_mate(), Priority::Low, 200), WakeAction::Wait { until: None });
    }

    #[test]
    fn captain_message_starts_a_turn_immediately() {
        let mate = Mate { last_message_seq: Some(Seq(7)), ..create_idle_mate() };
        assert_eq!(plan(&mate, Priority::Captain, 100), start_turn(TurnPurpose::Captain, 7));
    }

    #[test]
    fn compaction_leaves_the_inbox_undelivered() {
        let mate = Mate { is_compaction_requested: true, ..create_idle_mate() };
        assert_eq!(plan(&mate, Priority::Normal, 200), start_turn(TurnPurpose::Compaction, 1));
    }

    #[test]
    fn unfinished_turn_precedes_compaction() {
        let mate = Mate { is_compaction_requested: true, delivered_seq: Seq(3), ..create_idle_mate() };
        assert_eq!(plan(&mate, Priority::Low, 100), start_turn(TurnPurpose::Notification, 7));
    }

    #[test]
    fn paused_mate_waits_until_the_pause_ends() {
        let mate =
            Mate { pause: Some(Pause { until: at(300), reason: "quota".into() }), ..create_idle_mate() };
        assert_eq!(plan(&mate, Priority::Normal, 200), WakeAction::Wait { until: Some(at(300)) });
    }

    #[test]
    fn failed_mate_ignores_notifications() {
        let mate = Mate { failure: Some("no harness".into()), ..create_idle_mate() };
        assert_eq!(plan(&mate, Priority::Normal, 200), WakeAction::Wait { until: None });
    }
}
