//! The progress of a task's current step.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ChildGroup, is_default};
use crate::cause::WorkflowEvent;
use crate::decision::Decision;
use crate::event::RerunReason;
use crate::names::{RunId, TaskId};
use crate::run::job::{ForgeJob, Job, TaskJob, WorktreeJob};
use crate::run::result::{GitResult, RunResult, TaskResult, TurnResult, WorktreeResult};
use crate::task_spec::ChildEntry;
use crate::text::Text;

/// The progress of the current step since the task entered its state.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepState {
    #[serde(skip_serializing_if = "is_default")]
    timeout: Option<Duration>,
    /// Time that counts towards the timeout, up to the task's last event.
    #[serde(skip_serializing_if = "is_default")]
    elapsed: Duration,
    #[serde(skip_serializing_if = "is_default")]
    run_count: u32,
    /// The number of automatic reruns of the step.
    #[serde(skip_serializing_if = "is_default")]
    rerun_count: u32,
    /// The number of retries after model API failures.
    #[serde(skip_serializing_if = "is_default")]
    api_failure_count: u32,
    /// Why the step is running again.
    #[serde(skip_serializing_if = "is_default")]
    rerun_reason: Option<RerunReason>,
    /// A finished turn whose outcome depends on the changes that are captured.
    #[serde(skip_serializing_if = "is_default")]
    turn: Option<TurnResult>,
    /// Whether the worker has made a commit since the captain's last answer.
    #[serde(skip_serializing_if = "is_default")]
    has_new_commit: bool,
    #[serde(skip_serializing_if = "is_default")]
    is_agent_step: bool,
    /// Whether a worker has been dispatched for the next turn.
    #[serde(skip_serializing_if = "is_default")]
    is_dispatched: bool,
    /// Whether the captain has released the worktree with manual changes that are not captured yet.
    #[serde(skip_serializing_if = "is_default")]
    needs_capture: bool,
    /// The rule that the captain selected after routing failed.
    #[serde(skip_serializing_if = "is_default")]
    rule: Option<String>,
    /// Whether the branch has been pushed or was already up to date.
    #[serde(skip_serializing_if = "is_default")]
    is_pushed: bool,
    /// The number of consecutive deferred runs.
    #[serde(skip_serializing_if = "is_default")]
    deferral_count: u32,
    /// The run whose stdout this step reads, including on reruns.
    #[serde(skip_serializing_if = "is_default")]
    stdin_run: Option<RunId>,
    /// The number of retries under the state's `retry`.
    #[serde(skip_serializing_if = "is_default")]
    retry_count: u32,
    /// When a sleep, or the delay before a retry, ends.
    #[serde(skip_serializing_if = "is_default")]
    wake_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    has_slept: bool,
    #[serde(skip_serializing_if = "is_default")]
    child_group: Option<ChildGroup>,
    /// The input that the state machine has not handled yet.
    #[serde(skip_serializing_if = "is_default")]
    pending_input: Option<PendingInput>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PendingInput {
    RunFinished(Job, RunResult),
    /// The captain answered or revised.
    DecisionResolved(Decision, Text),
    TimedOut,
    /// An outcome that had no transition, under a workflow that has since been upgraded.
    Unhandled(WorkflowEvent),
}

impl StepState {
    pub(super) fn new(timeout: Option<Duration>, is_agent_step: bool, stdin_run: Option<RunId>) -> Self {
        Self { timeout, is_agent_step, stdin_run, ..Self::default() }
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    pub fn run_count(&self) -> u32 {
        self.run_count
    }

    pub fn rerun_count(&self) -> u32 {
        self.rerun_count
    }

    pub fn api_failure_count(&self) -> u32 {
        self.api_failure_count
    }

    pub fn rerun_reason(&self) -> Option<&RerunReason> {
        self.rerun_reason.as_ref()
    }

    pub fn turn(&self) -> Option<&TurnResult> {
        self.turn.as_ref()
    }

    pub fn has_new_commit(&self) -> bool {
        self.has_new_commit
    }

    pub fn is_agent_step(&self) -> bool {
        self.is_agent_step
    }

    pub fn is_dispatched(&self) -> bool {
        self.is_dispatched
    }

    pub fn needs_capture(&self) -> bool {
        self.needs_capture
    }

    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    pub fn is_pushed(&self) -> bool {
        self.is_pushed
    }

    pub fn deferral_count(&self) -> u32 {
        self.deferral_count
    }

    pub fn stdin_run(&self) -> Option<RunId> {
        self.stdin_run
    }

    pub fn retry_count(&self) -> u32 {
        self.retry_count
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    pub fn has_slept(&self) -> bool {
        self.has_slept
    }

    pub fn child_group(&self) -> Option<&ChildGroup> {
        self.child_group.as_ref()
    }

    pub fn pending_input(&self) -> Option<&PendingInput> {
        self.pending_input.as_ref()
    }

    /// Returns the time that remains of the state's timeout.
    pub fn remaining_time(&self) -> Option<Duration> {
        Some(self.timeout?.saturating_sub(self.elapsed))
    }

    /// Returns whether the captain has resolved a decision, and the state machine has not handled the answer.
    pub(crate) fn has_pending_answer(&self) -> bool {
        matches!(self.pending_input, Some(PendingInput::DecisionResolved(..)))
    }

    /// Discards all progress, as if the task had just entered the state.
    pub(super) fn reset(&mut self) {
        *self = Self::new(self.timeout, self.is_agent_step, self.stdin_run);
    }

    /// Resets the counts that `MAX_RUNS_PER_STEP` and `MAX_RERUNS` limit.
    pub(super) fn reset_run_counts(&mut self) {
        self.run_count = 0;
        self.rerun_count = 0;
    }

    pub(super) fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    pub(super) fn add_elapsed(&mut self, duration: Duration) {
        self.elapsed += duration;
    }

    pub(super) fn set_pending_input(&mut self, input: Option<PendingInput>) {
        self.pending_input = input;
    }

    pub(super) fn take_pending_input(&mut self) -> Option<PendingInput> {
        self.pending_input.take()
    }

    pub(super) fn set_needs_capture(&mut self, needs_capture: bool) {
        self.needs_capture = needs_capture;
    }

    pub(super) fn set_dispatched(&mut self, is_dispatched: bool) {
        self.is_dispatched = is_dispatched;
    }

    pub(super) fn select_rule(&mut self, rule: &str) {
        self.rule = Some(rule.to_owned());
    }

    pub(super) fn start_sleep(&mut self, wake_at: Timestamp) {
        self.wake_at = Some(wake_at);
        self.has_slept = true;
    }

    pub(super) fn clear_timer(&mut self) {
        self.wake_at = None;
    }

    /// Starts the step over at `wake_at`, under the state's `retry`.
    pub(super) fn schedule_retry(&mut self, wake_at: Timestamp) {
        let retry_count = self.retry_count + 1;
        self.reset();
        self.retry_count = retry_count;
        self.wake_at = Some(wake_at);
        self.rerun_reason = Some(RerunReason::Retry);
    }

    /// Returns the backoff before the next turn, if the last turn ended in a model API failure.
    pub(super) fn api_retry_delay(&self) -> Duration {
        Duration::from_mins(1 << self.api_failure_count)
    }

    pub(super) fn schedule_rerun(&mut self, reason: RerunReason) {
        match reason {
            RerunReason::Retry | RerunReason::Answer { .. } => self.reset(),
            RerunReason::Interrupted | RerunReason::CommitRejected { .. } => self.rerun_count += 1,
            // The captain triggers these reruns, so they cannot loop indefinitely.
            RerunReason::Released | RerunReason::PermissionDecided { .. } => self.run_count = 0,
            // This can loop only if no steer is ever delivered, which `rerun_count` bounds.
            RerunReason::Steered => {
                self.run_count = 0;
                self.rerun_count += 1;
            }
            RerunReason::ApiUnavailable => self.api_failure_count += 1,
            RerunReason::RateLimited | RerunReason::MissingReport => {}
        }
        self.rerun_reason = Some(reason);
        self.turn = None;
    }

    pub(super) fn start_child_group(&mut self, group: ChildGroup) {
        self.child_group = Some(group);
    }

    pub(super) fn get_child_entry_mut(&mut self, index: usize) -> Option<&mut ChildEntry> {
        self.child_group.as_mut()?.entries.get_mut(index)
    }

    pub(super) fn on_run_started(&mut self, job: &Job) {
        self.run_count += 1;
        if job.is_turn() {
            self.is_dispatched = false;
        }
        if *job == Job::Worktree(WorktreeJob::Capture) {
            self.needs_capture = false;
        }
    }

    /// Counts the consecutive deferrals. This applies to superseded runs too.
    pub(super) fn on_run_ended(&mut self, result: &RunResult) {
        if matches!(result, RunResult::Deferred(_)) {
            self.deferral_count += 1;
        } else {
            self.deferral_count = 0;
        }
    }

    /// Excludes the last run from `run_count`.
    pub(super) fn on_paused(&mut self) {
        self.run_count = self.run_count.saturating_sub(1);
    }

    /// Runs that hit a usage limit do not count towards `MAX_RUNS_PER_STEP`.
    pub(super) fn on_quota_resumed(&mut self) {
        self.run_count = 0;
    }

    pub(super) fn on_steer_delivered(&mut self) {
        self.rerun_count = 0;
    }

    /// Prepares a new turn. `rerun_reason` replaces the current reason if it is set.
    pub(super) fn on_session_restarted(&mut self, rerun_reason: Option<RerunReason>) {
        self.reset_run_counts();
        self.api_failure_count = 0;
        self.turn = None;
        self.is_dispatched = false;
        self.wake_at = None;
        if rerun_reason.is_some() {
            self.rerun_reason = rerun_reason;
        }
    }

    pub(super) fn on_host_abandoned(&mut self) {
        self.reset_run_counts();
        self.is_dispatched = false;
        self.needs_capture = false;
    }

    /// Applies the `result` of a `job` that this step started.
    pub(super) fn apply_run_result(&mut self, job: &Job, result: &RunResult) {
        match result {
            RunResult::Worktree(WorktreeResult::TurnEnded(turn)) => {
                self.elapsed += turn.duration;
                self.turn = Some(turn.clone());
            }
            RunResult::Git(GitResult::Pushed { .. }) => self.is_pushed = true,
            RunResult::Git(GitResult::Committed { .. }) => self.has_new_commit = true,
            RunResult::Task(TaskResult::ChildSpawned { child }) => self.record_spawned_child(job, child),
            // The state machine reads these from `pending_input`.
            RunResult::Worktree(_)
            | RunResult::Git(_)
            | RunResult::Forge(_)
            | RunResult::Routing(_)
            | RunResult::Host(_)
            | RunResult::Delegation(_)
            | RunResult::Task(_)
            | RunResult::Aborted(_)
            | RunResult::Deferred(_) => {}
        }
        // An answer that the captain gave during the run takes precedence.
        if !self.has_pending_answer() && *job != Job::Forge(ForgeJob::Dequeue) {
            self.pending_input = Some(PendingInput::RunFinished(job.clone(), result.clone()));
        }
    }

    fn record_spawned_child(&mut self, job: &Job, child: &TaskId) {
        let Job::Task(TaskJob::SpawnChild { index }) = job else { return };
        if let Some(entry) = self.get_child_entry_mut(*index) {
            entry.task = Some(child.clone());
        }
        // The number of children can exceed `MAX_RUNS_PER_STEP`.
        self.run_count = 0;
    }
}
