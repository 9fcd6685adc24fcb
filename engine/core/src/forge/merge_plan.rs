//! Decides whether a pull request may still be merged, immediately before the merge request is sent.

use super::{PrSnapshot, PrState};
use crate::names::Commit;

/// What the task knew about its pull request when it started the merge.
#[derive(Debug, Clone, Copy)]
pub struct ExpectedMerge<'a> {
    /// The commit that the task is authorized to merge.
    pub commit: &'a Commit,
    /// The snapshot that the task evaluated.
    pub snapshot: Option<&'a PrSnapshot>,
    /// Whether `snapshot` meets every merge condition.
    pub is_ready: bool,
    /// Whether the task has recorded that the pull request is in the forge's merge queue.
    pub is_queued: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeAction {
    /// Send the merge request.
    Merge,
    /// Report the live snapshot, so that the state machine decides again.
    ReportSnapshot,
    /// Report that the pull request is in the merge queue, which an interrupted attempt did not record.
    ReportEnqueued,
    /// Report that the forge has removed the pull request from its merge queue.
    ReportDequeued,
    /// Retry later: the snapshot is unchanged, but does not allow the merge of the expected commit.
    Defer,
}

/// Compares the `live` snapshot with the `expected` one. Only an exact match is merged.
pub fn plan_merge(expected: ExpectedMerge<'_>, live: &PrSnapshot) -> MergeAction {
    // An earlier attempt merged the pull request, or someone closed it. A poll may already have reported that.
    if live.state != PrState::Open {
        return MergeAction::ReportSnapshot;
    }
    if live.is_in_queue && !expected.is_queued {
        return MergeAction::ReportEnqueued;
    }
    if expected.snapshot != Some(live) {
        return MergeAction::ReportSnapshot;
    }
    if expected.is_queued && !live.is_in_queue {
        return MergeAction::ReportDequeued;
    }
    if live.head != *expected.commit || !expected.is_ready {
        return MergeAction::Defer;
    }
    MergeAction::Merge
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::MergeStatus;

    fn parse_commit(prefix: &str) -> Commit {
        format!("{prefix:0<40}").parse().unwrap()
    }

    fn create_snapshot() -> PrSnapshot {
        PrSnapshot {
            id: "id".into(),
            state: PrState::Open,
            head: parse_commit("a1"),
            target: "main".into(),
            is_draft: false,
            merge_status: MergeStatus::Mergeable,
            review: None,
            has_unresolved_threads: false,
            is_in_queue: false,
            checks: Vec::new(),
        }
    }

    fn expect_ready(snapshot: &PrSnapshot) -> ExpectedMerge<'_> {
        ExpectedMerge { commit: &snapshot.head, snapshot: Some(snapshot), is_ready: true, is_queued: false }
    }

    #[test]
    fn unchanged_ready_snapshot_is_merged() {
        let snapshot = create_snapshot();
        assert_eq!(plan_merge(expect_ready(&snapshot), &snapshot), MergeAction::Merge);
    }

    #[test]
    fn changed_snapshot_is_reported() {
        let evaluated = create_snapshot();
        for live in [
            PrSnapshot { head: parse_commit("b2"), ..create_snapshot() },
            PrSnapshot { target: "release".into(), ..create_snapshot() },
            PrSnapshot { is_draft: true, ..create_snapshot() },
            PrSnapshot { merge_status: MergeStatus::Blocked, ..create_snapshot() },
        ] {
            assert_eq!(plan_merge(expect_ready(&evaluated), &live), MergeAction::ReportSnapshot, "{live:?}");
        }
    }

    #[test]
    fn snapshot_is_reported_if_none_was_evaluated() {
        let live = create_snapshot();
        let expected = ExpectedMerge { snapshot: None, ..expect_ready(&live) };
        assert_eq!(plan_merge(expected, &live), MergeAction::ReportSnapshot);
    }

    #[test]
    fn merged_or_closed_snapshot_is_reported_even_if_unchanged() {
        for state in [PrState::Merged, PrState::Closed] {
            let live = PrSnapshot { state, ..create_snapshot() };
            assert_eq!(plan_merge(expect_ready(&live), &live), MergeAction::ReportSnapshot, "{state:?}");
        }
    }

    #[test]
    fn unrecorded_queue_entry_is_reported() {
        let live = PrSnapshot { is_in_queue: true, ..create_snapshot() };
        assert_eq!(plan_merge(expect_ready(&create_snapshot()), &live), MergeAction::ReportEnqueued);
    }

    #[test]
    fn removal_from_queue_is_reported() {
        let live = create_snapshot();
        let expected = ExpectedMerge { is_queued: true, ..expect_ready(&live) };
        assert_eq!(plan_merge(expected, &live), MergeAction::ReportDequeued);
    }

    #[test]
    fn changed_snapshot_is_reported_before_removal_from_queue() {
        let evaluated = PrSnapshot { is_in_queue: true, ..create_snapshot() };
        let expected = ExpectedMerge { is_queued: true, ..expect_ready(&evaluated) };
        assert_eq!(plan_merge(expected, &create_snapshot()), MergeAction::ReportSnapshot);
    }

    #[test]
    fn unauthorized_head_is_deferred() {
        let live = create_snapshot();
        let authorized_commit = parse_commit("b2");
        let expected = ExpectedMerge { commit: &authorized_commit, ..expect_ready(&live) };
        assert_eq!(plan_merge(expected, &live), MergeAction::Defer);
    }

    #[test]
    fn unready_snapshot_is_deferred() {
        let live = create_snapshot();
        let expected = ExpectedMerge { is_ready: false, ..expect_ready(&live) };
        assert_eq!(plan_merge(expected, &live), MergeAction::Defer);
    }
}
