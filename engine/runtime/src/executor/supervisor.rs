//! Reconciles the daemon with the log: one async task for each run, and one timer for each deadline.
//!
//! The supervisor receives only committed state, and handles a restart like any other update.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use qd_core::command::{Command, InternalCommand};
use qd_core::decision::Decision;
use qd_core::home::HomeState;
use qd_core::mate::Mate;
use qd_core::names::{RunId, Seq, TaskId, WatchName};
use qd_system::clock;
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::active_runs::{ActiveRuns, RunOwner, RunState};
use super::{Executor, recovery};
use crate::store::{TaskUpdate, Writer};

/// Delay before `Expire` is sent again for a deadline that is still in the log.
const EXPIRE_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Executes the runs that belong to the home rather than to a task.
///
/// Each method follows a run that is already in the log, resuming it if an earlier daemon started it, and
/// logs its result.
#[async_trait]
pub(crate) trait HomeRunExecutor: Send + Sync {
    /// Executes `mate.turn`. `cancellation` is cancelled when the captain interrupts the turn.
    async fn execute_mate_turn(&self, mate: Mate, cancellation: CancellationToken);

    async fn execute_watch_run(&self, name: WatchName, run: RunId);
}

/// The runs of the mate and the watches.
pub(crate) struct HomeRuns {
    pub state: watch::Receiver<Arc<HomeState>>,
    pub executor: Arc<dyn HomeRunExecutor>,
}

pub(crate) async fn run_supervisor(
    executor: Arc<Executor>,
    mut task_updates: mpsc::UnboundedReceiver<TaskUpdate>,
    mut home_runs: HomeRuns,
) {
    let mut supervisor = Supervisor {
        executor,
        runs: ActiveRuns::default(),
        recoveries: StartedRecoveries::default(),
        timers: HashMap::new(),
    };
    let mut batch = Vec::new();
    home_runs.state.mark_changed();
    loop {
        tokio::select! {
            // Receive all pending updates at once, so that after a restart every lease is known before any
            // is allocated.
            update_count = task_updates.recv_many(&mut batch, usize::MAX) => {
                if update_count == 0 {
                    return;
                }
                for update in std::mem::take(&mut batch) {
                    supervisor.reconcile_task(&update);
                }
            }
            Ok(()) = home_runs.state.changed() => {
                let state = Arc::clone(&home_runs.state.borrow_and_update());
                supervisor.reconcile_home(&state, &home_runs.executor);
            }
        }
    }
}

struct Supervisor {
    executor: Arc<Executor>,
    runs: ActiveRuns,
    recoveries: StartedRecoveries,
    timers: HashMap<TaskId, Timer>,
}

struct Timer {
    deadline: Timestamp,
    handle: AbortHandle,
}

impl Supervisor {
    fn reconcile_task(&mut self, update: &TaskUpdate) {
        let task = &update.task;
        self.executor.leases.sync_with_task(task);
        self.set_timer(&task.id, task.next_wakeup());
        self.reconcile_task_run(update);
        self.start_recoveries(update);
        if matches!(task.decision, Some(Decision::Reserve { .. })) {
            self.executor.quotas.notify_reserve_reached();
        }
    }

    fn reconcile_task_run(&mut self, update: &TaskUpdate) {
        let owner = RunOwner::Task(update.task.id.clone());
        let Some(run) = &update.task.run else { return self.runs.release(&owner) };
        let run_state = RunState {
            id: run.id,
            is_cancelled: run.cancel_reason.is_some(),
            steers: update.task.crew.deliverable_steers(),
        };
        self.runs.reconcile(owner, run_state, |control| {
            Arc::clone(&self.executor).execute_run(update.clone(), run.clone(), control)
        });
    }

    fn reconcile_home(&mut self, state: &HomeState, executor: &Arc<dyn HomeRunExecutor>) {
        if let Some(turn) = &state.mate.turn {
            let run_state = RunState { is_cancelled: state.mate.is_stopping, ..RunState::new(turn.run) };
            self.runs.reconcile(RunOwner::Mate, run_state, |control| {
                let executor = Arc::clone(executor);
                let mate = state.mate.clone();
                async move { executor.execute_mate_turn(mate, control.cancellation).await }
            });
        } else {
            self.runs.release(&RunOwner::Mate);
        }
        for (name, watch) in &state.watches {
            let owner = RunOwner::Watch(name.clone());
            if !watch.is_running {
                self.runs.release(&owner);
                continue;
            }
            let run = watch.last_run;
            self.runs.reconcile(owner, RunState::new(run), |_| {
                let executor = Arc::clone(executor);
                let name = name.clone();
                async move { executor.execute_watch_run(name, run).await }
            });
        }
    }

    fn start_recoveries(&mut self, update: &TaskUpdate) {
        let abandoned_assignments = update.task.placement.abandoned();
        let assignment_ids = abandoned_assignments.iter().map(|abandoned| abandoned.assignment.id).collect();
        let started_ids = self.recoveries.replace(&update.task.id, assignment_ids);
        for abandoned in abandoned_assignments {
            if !started_ids.contains(&abandoned.assignment.id) {
                let executor = Arc::clone(&self.executor);
                tokio::spawn(recovery::recover_host(executor, update.clone(), abandoned.clone()));
            }
        }
    }

    fn set_timer(&mut self, id: &TaskId, deadline: Option<Timestamp>) {
        if self.timers.get(id).map(|timer| timer.deadline) == deadline {
            return;
        }
        if let Some(timer) = self.timers.remove(id) {
            timer.handle.abort();
        }
        if let Some(deadline) = deadline {
            let timer = run_timer(self.executor.writer.clone(), id.clone(), deadline);
            self.timers.insert(id.clone(), Timer { deadline, handle: tokio::spawn(timer).abort_handle() });
        }
    }
}

/// Sends `Expire` at `deadline`. Repeats until aborted, in case the write fails or the clock is set back.
async fn run_timer(writer: Writer, id: TaskId, deadline: Timestamp) {
    loop {
        clock::sleep_until(deadline).await;
        drop(writer.send_command(&id, Command::InternalCommand(InternalCommand::Expire)).await);
        tokio::time::sleep(EXPIRE_RETRY_DELAY).await;
    }
}

/// For each task that has abandoned assignments, the ids of those whose recovery has been started.
#[derive(Default)]
struct StartedRecoveries(HashMap<TaskId, HashSet<Seq>>);

impl StartedRecoveries {
    /// Sets the assignment ids of `task`, and returns the previous ones. A task with none has no entry.
    fn replace(&mut self, task: &TaskId, assignment_ids: HashSet<Seq>) -> HashSet<Seq> {
        let previous_ids = if assignment_ids.is_empty() {
            self.0.remove(task)
        } else {
            self.0.insert(task.clone(), assignment_ids)
        };
        previous_ids.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finished_recovery_leaves_no_entry() {
        let task: TaskId = "t".parse().unwrap();
        let mut recoveries = StartedRecoveries::default();
        recoveries.replace(&task, HashSet::from([Seq(7)]));

        assert_eq!(recoveries.replace(&task, HashSet::new()), HashSet::from([Seq(7)]));
        assert!(recoveries.0.is_empty());
    }
}
