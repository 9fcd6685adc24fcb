//! The known state of a task's pull request.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::forge::{
    Check, CheckFailure, CheckState, CheckWaitPhase, CiStatus, Comment, CommentKind, MergeStatus, PrRef,
    PrSnapshot, PrState, Reply,
};
use crate::names::{EventName, Seq};
use crate::run::result::ForgeResult;
use crate::workflow::outcome;

/// How long checks may take to appear or finish before a decision is raised.
const CHECKS_TIMEOUT: Duration = Duration::from_hours(6);
/// The maximum number of undelivered comments. All comments remain available as notes.
const MAX_PENDING_COMMENTS: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequestState {
    pub address: PrRef,
    /// `None` between a push and the next poll.
    snapshot: Option<PrSnapshot>,
    is_deleted: bool,
    /// Whether the workflow has handled `pr-closed`, so that publishing again reopens the pull request.
    is_close_handled: bool,
    /// The error of the last poll, if it failed.
    poll_error: Option<String>,
    /// When the checks were last triggered.
    checks_triggered_at: Timestamp,
    check_wait_phase: CheckWaitPhase,
    /// The names of the checks on the previous commit, which are expected on the current one.
    expected_checks: BTreeSet<String>,
    /// Whether the pull request was just marked ready, which can trigger checks that no earlier commit had.
    has_left_draft: bool,
    /// The ids of the failed jobs that were rerun. `None` until a rerun is attempted for this commit.
    rerun_job_ids: Option<Vec<u64>>,
    /// The ids of all comments seen so far.
    seen_comment_ids: BTreeSet<String>,
    /// Whether the pull request predates the task and its earlier comments have not been fetched yet.
    has_unfetched_history: bool,
    /// The comments that have not been delivered to the worker.
    pending_comments: Vec<Comment>,
    reply: Option<Reply>,
    /// The forge events that have caused a transition and still apply.
    raised_events: BTreeSet<EventName>,
    /// Whether the engine has added the pull request to a merge queue.
    is_queued: bool,
}

impl PullRequestState {
    pub(crate) fn new(address: PrRef, at: Timestamp) -> Self {
        Self {
            address,
            snapshot: None,
            is_deleted: false,
            is_close_handled: false,
            poll_error: None,
            checks_triggered_at: at,
            check_wait_phase: CheckWaitPhase::Grace,
            expected_checks: BTreeSet::new(),
            has_left_draft: false,
            rerun_job_ids: None,
            seen_comment_ids: BTreeSet::new(),
            has_unfetched_history: false,
            pending_comments: Vec::new(),
            reply: None,
            raised_events: BTreeSet::new(),
            is_queued: false,
        }
    }

    pub fn snapshot(&self) -> Option<&PrSnapshot> {
        self.snapshot.as_ref()
    }

    pub fn is_deleted(&self) -> bool {
        self.is_deleted
    }

    pub fn is_close_handled(&self) -> bool {
        self.is_close_handled
    }

    pub fn poll_error(&self) -> Option<&str> {
        self.poll_error.as_deref()
    }

    pub fn check_wait_phase(&self) -> CheckWaitPhase {
        self.check_wait_phase
    }

    pub fn rerun_job_ids(&self) -> Option<&[u64]> {
        self.rerun_job_ids.as_deref()
    }

    pub fn seen_comment_ids(&self) -> &BTreeSet<String> {
        &self.seen_comment_ids
    }

    pub fn has_unfetched_history(&self) -> bool {
        self.has_unfetched_history
    }

    pub fn pending_comments(&self) -> &[Comment] {
        &self.pending_comments
    }

    pub fn reply(&self) -> Option<&Reply> {
        self.reply.as_ref()
    }

    pub fn raised_events(&self) -> &BTreeSet<EventName> {
        &self.raised_events
    }

    pub fn is_queued(&self) -> bool {
        self.is_queued
    }

    pub fn check_wait_phase_at(&self, now: Timestamp, grace_period: Duration) -> CheckWaitPhase {
        match Duration::try_from(now.duration_since(self.checks_triggered_at)).unwrap_or_default() {
            elapsed if elapsed < grace_period => CheckWaitPhase::Grace,
            elapsed if elapsed < CHECKS_TIMEOUT + grace_period => CheckWaitPhase::Normal,
            _ => CheckWaitPhase::TimedOut,
        }
    }

    pub fn ci_status(&self, ignored: &[String]) -> CiStatus {
        let Some(snapshot) = &self.snapshot else { return CiStatus::Pending };
        let checks = || snapshot.counted_checks(ignored);
        let failures = || checks().filter_map(Check::failure);
        let is_rerunning = |failure: &CheckFailure| {
            failure
                .job
                .zip(self.rerun_job_ids.as_ref())
                .is_some_and(|(job, rerun_job_ids)| rerun_job_ids.contains(&job.id))
        };
        let has_missing_checks =
            self.expected_checks.iter().any(|name| snapshot.checks.iter().all(|check| check.name != *name));
        let has_skipped = snapshot.checks.iter().any(|check| check.state == CheckState::Skipped);
        if checks().any(|check| check.state == CheckState::Pending) || failures().any(is_rerunning) {
            CiStatus::Pending
        } else if failures().any(|failure| !failure.fails_on_target) {
            CiStatus::Failed
        } else if failures().next().is_some() {
            CiStatus::FailedOnTarget
        } else if self.check_wait_phase == CheckWaitPhase::Grace
            && (self.expected_checks.is_empty() || self.has_left_draft || has_missing_checks || has_skipped)
        {
            CiStatus::Pending
        } else if checks().next().is_some() {
            CiStatus::Passed
        } else if !has_missing_checks {
            CiStatus::Absent
        } else {
            // The previous commit had checks, so their absence does not count as a pass.
            CiStatus::Pending
        }
    }

    /// Creates the state of a pull request that predates the task, whose earlier comments are not for the worker.
    pub(super) fn with_history(address: PrRef, at: Timestamp) -> Self {
        Self { has_unfetched_history: true, ..Self::new(address, at) }
    }

    pub(super) fn set_check_wait_phase(&mut self, phase: CheckWaitPhase) {
        self.check_wait_phase = phase;
    }

    /// Records the `comments` of a full poll. Returns whether they request changes from the worker.
    pub(super) fn add_comments(&mut self, comments: &[Comment]) -> bool {
        self.seen_comment_ids.extend(comments.iter().map(|comment| comment.id.clone()));
        if self.has_unfetched_history {
            self.has_unfetched_history = false;
            return false;
        }
        let worker_comments = || comments.iter().filter(|comment| comment.is_for_worker());
        self.pending_comments.extend(worker_comments().cloned());
        let excess_count = self.pending_comments.len().saturating_sub(MAX_PENDING_COMMENTS);
        self.pending_comments.drain(..excess_count);
        worker_comments().any(|comment| comment.kind == CommentKind::ChangesRequested)
    }

    /// Makes `message` the reply to the last comments, if one is due. `id` is the sequence number of the event.
    pub(super) fn write_reply(&mut self, id: Seq, message: Option<&str>) {
        if self.reply == Some(Reply::Pending) {
            self.reply = message.map(|text| Reply::Written { id, text: text.to_owned() });
        }
    }

    /// Records that the forge event `name` has been handled by a transition.
    pub(super) fn on_event_handled(&mut self, name: &EventName) {
        if matches!(name.as_str(), outcome::COMMENTED | outcome::CHANGES_REQUESTED) {
            self.pending_comments.clear();
            self.reply = Some(Reply::Pending);
            return;
        }
        self.is_close_handled |= name.as_str() == outcome::PR_CLOSED;
        self.raised_events.insert(name.clone());
    }

    pub(super) fn on_poll_failed(&mut self, reason: &str) {
        self.poll_error = Some(reason.to_owned());
    }

    pub(super) fn on_deleted(&mut self) {
        self.is_deleted = true;
        self.is_queued = false;
    }

    /// Restarts the wait for checks, if it has timed out.
    pub(super) fn on_retried(&mut self, at: Timestamp) {
        if self.check_wait_phase == CheckWaitPhase::TimedOut {
            self.restart_check_wait(CheckWaitPhase::Normal, at);
        }
    }

    /// Discards the snapshot and the events that a push makes obsolete.
    pub(super) fn on_pushed(&mut self, ignored_checks: &[String]) {
        self.record_expected_checks(ignored_checks);
        self.snapshot.take_if(|snapshot| snapshot.state != PrState::Merged);
        self.raised_events.retain(|event| self.is_close_handled && event.as_str() == outcome::PR_CLOSED);
    }

    /// Starts the wait for the checks of a new head commit.
    pub(super) fn on_head_changed(&mut self, at: Timestamp) {
        self.restart_check_wait(CheckWaitPhase::Grace, at);
        self.rerun_job_ids = None;
    }

    pub(super) fn apply_snapshot(&mut self, snapshot: &PrSnapshot, ignored_checks: &[String], at: Timestamp) {
        if self.snapshot.as_ref().is_some_and(|previous| previous.head != snapshot.head) {
            self.record_expected_checks(ignored_checks);
        }
        if let Some(previous) = self.snapshot.replace(snapshot.clone()) {
            if previous.is_draft && !snapshot.is_draft {
                // Marking a draft as ready triggers checks, as a push does.
                self.restart_check_wait(CheckWaitPhase::Grace, at);
                self.has_left_draft = true;
            } else if !is_pending(&previous) && is_pending(snapshot) {
                self.on_retried(at);
            }
        }
        self.poll_error = None;
        self.is_deleted = false;
        self.has_left_draft &= self.check_wait_phase == CheckWaitPhase::Grace;
        self.is_queued &= snapshot.state == PrState::Open;
        self.is_close_handled &= snapshot.state == PrState::Closed;
        // An event whose condition no longer holds can be raised again.
        let ci_status = self.ci_status(ignored_checks);
        self.raised_events.retain(|event| match event.as_str() {
            outcome::CHECKS_PASSED => matches!(ci_status, CiStatus::Passed | CiStatus::Absent),
            outcome::CHECKS_FAILED => ci_status == CiStatus::Failed,
            outcome::CONFLICT => snapshot.merge_status == MergeStatus::Conflicting,
            outcome::PR_CLOSED => snapshot.state == PrState::Closed,
            _ => true,
        });
    }

    pub(super) fn apply_forge_result(&mut self, result: &ForgeResult, at: Timestamp) {
        match result {
            ForgeResult::PrUpdated {} => {
                self.reply = None;
                self.is_close_handled = false;
                self.snapshot.take_if(|snapshot| snapshot.state == PrState::Closed);
                self.raised_events.remove(outcome::PR_CLOSED);
            }
            ForgeResult::ChecksRerun { jobs } => {
                self.restart_check_wait(CheckWaitPhase::Normal, at);
                self.rerun_job_ids = Some(jobs.clone());
            }
            ForgeResult::Enqueued {} => self.set_queued(true),
            ForgeResult::Dequeued {} => self.set_queued(false),
            // The task applies these, because they depend on its spec or its settings.
            ForgeResult::PrOpened { .. } | ForgeResult::PrRead(_) => {}
            // The output becomes a workflow event.
            ForgeResult::CheckLogsFetched { .. } => {}
        }
    }

    fn set_queued(&mut self, is_queued: bool) {
        self.is_queued = is_queued;
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.is_in_queue = is_queued;
        }
    }

    fn restart_check_wait(&mut self, phase: CheckWaitPhase, at: Timestamp) {
        self.checks_triggered_at = at;
        self.check_wait_phase = phase;
    }

    /// Records the check names of the current snapshot, if it has any, as expected on the next commit.
    fn record_expected_checks(&mut self, ignored_checks: &[String]) {
        let checks = self.snapshot.iter().flat_map(|snapshot| snapshot.counted_checks(ignored_checks));
        let names: BTreeSet<_> = checks.map(|check| check.name.clone()).collect();
        if !names.is_empty() {
            self.expected_checks = names;
        }
    }
}

/// Returns whether the forge is still computing the merge status or running a check.
fn is_pending(snapshot: &PrSnapshot) -> bool {
    snapshot.merge_status == MergeStatus::Unknown
        || snapshot.checks.iter().any(|check| check.state == CheckState::Pending)
}
