//! The table of the runs that this daemon is executing, by owner.

use std::collections::HashMap;

use qd_core::names::{RunId, TaskId, WatchName};
use qd_core::task::Steer;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

/// The entity that a run belongs to. Each has its own run ids, and at most one run at a time.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum RunOwner {
    Task(TaskId),
    Mate,
    Watch(WatchName),
}

/// An owner's current run, as the log records it.
pub(super) struct RunState {
    pub id: RunId,
    pub is_cancelled: bool,
    pub steers: Vec<Steer>,
}

/// Delivers cancellation and steers to a run in progress.
#[derive(Clone, Default)]
pub(super) struct RunControl {
    pub cancellation: CancellationToken,
    pub steers: watch::Sender<Vec<Steer>>,
}

#[derive(Default)]
pub(super) struct ActiveRuns(HashMap<RunOwner, ActiveRun>);

struct ActiveRun {
    id: RunId,
    control: RunControl,
    handle: AbortHandle,
}

impl RunState {
    pub fn new(id: RunId) -> Self {
        Self { id, is_cancelled: false, steers: Vec::new() }
    }
}

impl RunControl {
    fn update(&self, state: RunState) {
        if state.is_cancelled {
            self.cancellation.cancel();
        }
        if *self.steers.borrow() != state.steers {
            self.steers.send_replace(state.steers);
        }
    }
}

impl ActiveRuns {
    /// Passes `state` to the run of `owner`. If that run is not active, spawns the result of `execute`.
    pub fn reconcile<F>(&mut self, owner: RunOwner, state: RunState, execute: impl FnOnce(RunControl) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if let Some(run) = self.0.get(&owner)
            && run.id == state.id
        {
            run.control.update(state);
            return;
        }
        self.release(&owner);
        let id = state.id;
        let control = RunControl::default();
        control.update(state);
        let handle = tokio::spawn(execute(control.clone())).abort_handle();
        self.0.insert(owner, ActiveRun { id, control, handle });
    }

    /// Removes the run of `owner`, which the log no longer has.
    pub fn release(&mut self, owner: &RunOwner) {
        let Some(run) = self.0.remove(owner) else { return };
        match owner {
            // The run has finished, unless the task has abandoned its host.
            RunOwner::Task(_) => run.handle.abort(),
            // These runs delete their files after their result is logged.
            RunOwner::Mate | RunOwner::Watch(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    fn task_owner() -> RunOwner {
        RunOwner::Task("t".parse().unwrap())
    }

    /// Reconciles `state`, and returns the control of the run if one was started.
    fn reconcile(runs: &mut ActiveRuns, state: RunState) -> Option<RunControl> {
        let mut started = None;
        runs.reconcile(task_owner(), state, |control| {
            started = Some(control);
            std::future::pending()
        });
        started
    }

    /// Starts and releases a run of `owner`, and returns whether it still ran to completion.
    async fn completes_after_release(owner: RunOwner) -> bool {
        let (sender, receiver) = oneshot::channel();
        let mut runs = ActiveRuns::default();
        runs.reconcile(owner.clone(), RunState::new(RunId(1)), |_| async { sender.send(()).unwrap() });
        runs.release(&owner);
        receiver.await.is_ok()
    }

    #[tokio::test]
    async fn each_run_is_started_once() {
        let mut runs = ActiveRuns::default();
        assert!(reconcile(&mut runs, RunState::new(RunId(1))).is_some());
        assert!(reconcile(&mut runs, RunState::new(RunId(1))).is_none());
        assert!(reconcile(&mut runs, RunState::new(RunId(2))).is_some());
    }

    #[tokio::test]
    async fn cancellation_reaches_an_active_run() {
        let mut runs = ActiveRuns::default();
        let control = reconcile(&mut runs, RunState::new(RunId(1))).unwrap();
        assert!(!control.cancellation.is_cancelled());

        reconcile(&mut runs, RunState { is_cancelled: true, ..RunState::new(RunId(1)) });
        assert!(control.cancellation.is_cancelled());
    }

    #[tokio::test]
    async fn resumed_run_starts_cancelled() {
        let state = RunState { is_cancelled: true, ..RunState::new(RunId(1)) };
        let control = reconcile(&mut ActiveRuns::default(), state).unwrap();
        assert!(control.cancellation.is_cancelled());
    }

    #[tokio::test]
    async fn release_aborts_only_the_run_of_a_task() {
        assert!(!completes_after_release(task_owner()).await);
        assert!(completes_after_release(RunOwner::Mate).await);
    }
}
