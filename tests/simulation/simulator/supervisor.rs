//! Simulates the supervisor and the executor's loop: timers, recoveries, outages and the phases of a run.

use std::time::Duration;

use qd_core::command::InternalCommand;
use qd_core::names::RunId;
use qd_core::policy::outage::{FailedAttempt, OutageAction, OutageMonitor, OutageReport};
use qd_core::policy::recovery::plan_recovery;
use qd_core::run::job::{HostJob, Job, RoutingJob};
use qd_core::run::result::{Abort, Fault, RunResult};
use qd_core::task::{AbandonedAssignment, Outage, RecoveryResult, Run, Task};

use super::Simulation;

const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Upper bound of the time between two connection attempts.
const MAX_ATTEMPT_INTERVAL_SECONDS: u64 = 180;

impl Simulation {
    /// Performs the supervisor's next action for `task`.
    pub(super) fn advance_task(&mut self, task: &Task) {
        if task.next_wakeup().is_some_and(|deadline| deadline <= self.now) {
            self.send_internal_command(task, InternalCommand::Expire);
        }
        if !self.environment.is_host_unreachable
            && let Some(abandoned) = task.placement.abandoned().first()
        {
            self.recover_host(task, abandoned);
        }
        let Some(run) = &task.run else { return };
        if task.placement.assignment().is_some() && needs_host(&run.job) {
            if self.environment.is_host_unreachable {
                return self.fail_connection(task, run);
            }
            if self.get_outage_monitor(task, run.id).record_connection() {
                self.report_reachability(task, run.id, None);
            }
        }
        let result = match &run.job {
            Job::Worktree(job) => self.advance_runner_job(task, run, job),
            job => Some(self.execute_daemon_job(task, job)),
        };
        self.end_run_phase(task, run.id, result);
    }

    fn recover_host(&mut self, task: &Task, abandoned: &AbandonedAssignment) {
        let assignment = &abandoned.assignment;
        let worktree = self.environment.worktrees.remove(&(task.id.clone(), Some(assignment.id)));
        if !abandoned.discard && worktree.is_some_and(|worktree| worktree.is_dirty) {
            let plan = plan_recovery(task, abandoned);
            assert!(plan.should_capture, "the recovery of `{}` loses uncommitted changes", task.id);
        }
        let recovery = RecoveryResult::new(assignment.host.clone());
        self.send_internal_command(
            task,
            InternalCommand::HostRecovered { assignment_id: assignment.id, recovery },
        );
    }

    fn fail_connection(&mut self, task: &Task, run: &Run) {
        let interval = Duration::from_secs(self.rng.u64(..MAX_ATTEMPT_INTERVAL_SECONDS));
        self.daemon().uptime += interval;
        let attempt = FailedAttempt {
            job: &run.job,
            failed_at: self.daemon().uptime,
            duration: Duration::ZERO,
            is_queued: false,
            is_cancelled: run.cancel_reason.is_some(),
            unreachable_timeout: UNREACHABLE_TIMEOUT,
        };
        match self.get_outage_monitor(task, run.id).record_failure(&attempt) {
            OutageAction::Retry { report: None, .. } => {}
            OutageAction::Retry { report: Some(report), .. } => {
                let outage = Outage {
                    reason: "connection refused".into(),
                    is_overdue: report == OutageReport::Overdue,
                    is_queued: false,
                    alternatives: vec!["local".parse().unwrap()],
                };
                self.report_reachability(task, run.id, Some(outage));
            }
            OutageAction::Stop => self.end_run_phase(task, run.id, Some(Abort::Stopped {}.into())),
            OutageAction::Fail => {
                let failure = Abort::Failed(Fault::new("The connection is lost.", ""));
                self.end_run_phase(task, run.id, Some(failure.into()));
            }
        }
    }

    fn get_outage_monitor(&mut self, task: &Task, run: RunId) -> &mut OutageMonitor {
        let monitor = self.daemon().outage_monitors.entry((task.id.clone(), run));
        monitor.or_insert_with(|| OutageMonitor::new(task.placement.outage().is_some()))
    }

    fn report_reachability(&mut self, task: &Task, run: RunId, outage: Option<Outage>) {
        self.send_internal_command(task, InternalCommand::ReachabilityChanged { run, outage });
    }

    /// Submits `result`, which is `None` if the run has only been started, unless the daemon crashes first.
    fn end_run_phase(&mut self, task: &Task, run: RunId, result: Option<RunResult>) {
        // Crash only once per phase, so that the daemon makes progress even at a crash rate of 100.
        let is_new_phase = self.environment.seen_run_phases.insert((task.id.clone(), run, result.is_some()));
        if is_new_phase && self.should_inject_fault(self.crash_rate) {
            self.crash();
        } else if let Some(result) = result {
            self.send_internal_command(task, InternalCommand::FinishRun { run, result });
        }
    }
}

fn needs_host(job: &Job) -> bool {
    matches!(
        job,
        Job::Worktree(_) | Job::Host(HostJob::ConnectHost) | Job::Routing(RoutingJob::Dispatch { .. })
    )
}
