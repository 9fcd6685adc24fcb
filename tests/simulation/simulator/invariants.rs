//! The invariants. Each is checked against the simulated environment or the log, not the machine's own state.

use qd_core::names::Commit;
use qd_core::run::job::{GitJob, Job, WorktreeJob};
use qd_core::task::{Run, Status, Task};

use super::Simulation;
use super::captain::{HOST_CAPACITY, MAX_WORKERS};
use super::environment::{Journal, WorktreeKey};

impl Simulation {
    pub(super) fn check_start_invariants(&mut self, task: &Task, worktree_key: &WorktreeKey, run: &Run) {
        let is_worktree_in_use = self
            .environment
            .journals
            .iter()
            .any(|((key, _), journal)| key == worktree_key && matches!(journal, Journal::InProgress));
        assert!(!is_worktree_in_use, "two runs share the worktree of `{}`", task.id);
        if run.job == Job::Worktree(WorktreeJob::Command) {
            let deployment = self.environment.deployments.entry(task.id.clone()).or_default();
            assert!(
                deployment.start_count <= deployment.allowed_retry_count,
                "the command of `{}` was rerun without the captain's permission",
                task.id
            );
            deployment.start_count += 1;
        }
    }

    pub(super) fn check_merge_invariants(&self, task: &Task, commit: &Commit) {
        let is_auto_merge = self.config.projects[0].to_settings().auto_merge;
        assert!(
            is_auto_merge
                || self.environment.approved_commits.contains(self.environment.original_commit(commit)),
            "{commit} was merged without approval"
        );
        assert!(
            self.environment.passed_commits.contains(commit),
            "{commit} was merged without a passed check"
        );
        assert!(!self.environment.merges.contains_key(&task.id), "`{}` was merged twice", task.id);
        assert_eq!(task.terminal_status(), None, "`{}` was merged after it ended", task.id);
        assert!(!task.held, "`{}` was merged while held", task.id);
    }

    /// Checks the invariants that hold after every commit and every restart.
    pub(super) fn check_state_invariants(&mut self) {
        let live = self.list_live_tasks();
        for task in &live {
            assert!(
                self.acknowledged.get(&task.id).is_none_or(|seq| *seq <= task.updated.seq),
                "an acknowledged event of `{}` was lost",
                task.id
            );
            let is_waiting = task.queued_resource().is_some()
                || task.pending_dependencies().next().is_some()
                || task.pr.is_some();
            let is_stopped = task.decision.is_some()
                || task.held
                || task.crew.is_interrupted()
                || task.terminal_status().is_some();
            assert!(
                task.run.is_some() || task.next_wakeup().is_some() || is_waiting || is_stopped,
                "the task has no run, timer, queue position or decision: {task:#?}"
            );
        }
        let count_running = |predicate: &dyn Fn(&Task, &Job) -> bool| {
            live.iter().filter(|task| task.run.as_ref().is_some_and(|run| predicate(task, &run.job))).count()
        };
        let count_turns = |is_remote| {
            count_running(&|task, job| {
                matches!(job, Job::Worktree(WorktreeJob::Turn { .. }))
                    && task.placement.assignment().is_some() == is_remote
            })
        };
        assert!(count_turns(false) <= MAX_WORKERS, "local turns exceed `max-workers`");
        assert!(count_turns(true) <= HOST_CAPACITY, "remote turns exceed the host's capacity");
        assert!(
            count_running(&|_, job| *job == Job::Worktree(WorktreeJob::Command)) <= 1,
            "two tasks hold one lock"
        );
        assert!(
            count_running(&|_, job| matches!(job, Job::Git(GitJob::Merge { .. }))) <= 1,
            "two tasks merge concurrently"
        );
    }

    /// Checks the invariants that hold once every task has ended.
    pub(super) fn check_final_invariants(&mut self) {
        let log = &self.daemon.as_ref().unwrap().processor.log;
        assert_eq!(log.verify(|_| {}).unwrap().problems, [""; 0]);
        for (id, seq) in &self.acknowledged {
            let task = log.replay_task(id, None).unwrap().unwrap();
            assert!(task.updated.seq >= *seq, "acknowledged event {seq} of `{id}` is not in the log");
            assert!(!task.is_live(), "`{id}` is live after a replay");
            assert_eq!(
                task.git_state.merged(),
                self.environment.merges.get(id),
                "the log and git disagree on `{id}`"
            );
            assert!(
                task.git_state.merged().is_none() || task.status() == Status::Done,
                "`{id}` was merged, and is not done"
            );
        }
    }
}
