//! The effect of the daemon's own jobs on the simulated environment. Decisions come from `qd_core::policy`
//! and `plan_merge`, as in the real executors.

use qd_core::command::Command;
use qd_core::forge::{MergeAction, PrObservation, PrRef, PrSnapshot, PrState, plan_merge};
use qd_core::names::{Class, Commit};
use qd_core::policy::dispatch::Dispatch;
use qd_core::policy::failure::RunFailure;
use qd_core::principal::Principal;
use qd_core::routing::selection::Availability;
use qd_core::run::job::{ForgeJob, GitJob, HostJob, Job, RoutingJob};
use qd_core::run::result::{ForgeResult, GitResult, HostResult, RunResult};
use qd_core::task::{HostPaths, Lease, Task};

use super::Simulation;
use super::environment::create_commit_range;

/// The probability, in percent, that a job meets an exhausted quota, a conflict or a forge outage.
const FAULT_RATE: u8 = 10;

impl Simulation {
    pub(super) fn execute_daemon_job(&mut self, task: &Task, job: &Job) -> RunResult {
        let has_fault = self.should_inject_fault(FAULT_RATE);
        let is_forge_down = has_fault && !self.environment.merges.contains_key(&task.id);
        match job {
            Job::Git(GitJob::Push { .. }) | Job::Forge(ForgeJob::OpenPr | ForgeJob::MergePr { .. })
                if is_forge_down =>
            {
                self.fail_transiently(task, job, "the forge is unreachable")
            }
            Job::Host(HostJob::AcquireLease) => {
                HostResult::Leased(Lease { port: None, name: task.id.to_string() }).into()
            }
            Job::Host(HostJob::ConnectHost) => {
                let paths =
                    HostPaths { directory: "/host".into(), user_home_dir: "/host".into(), node: None };
                HostResult::HostConnected(paths).into()
            }
            Job::Routing(RoutingJob::Dispatch { class }) if has_fault => {
                let exhausted = Availability::QuotaExhausted { reason: "no quota".into(), until: None };
                self.dispatch_worker(task, class.as_ref(), &exhausted)
            }
            Job::Routing(RoutingJob::Dispatch { class }) => self.dispatch_worker(
                task,
                class.as_ref(),
                &Availability::Ready { slot: None, priority: None },
            ),
            Job::Git(GitJob::Rebase { commit }) => self.rebase_commit(task, commit, has_fault).into(),
            Job::Git(GitJob::Merge { commit, onto }) => self.merge_locally(task, commit, onto).into(),
            Job::Git(GitJob::Push { commit }) => {
                self.environment.branches.insert(task.id.clone(), commit.clone());
                let branch = task.spec.destination.as_ref().unwrap().branch.clone();
                GitResult::Pushed { commit: commit.clone(), branch }.into()
            }
            Job::Forge(ForgeJob::OpenPr) if task.pr.is_some() => ForgeResult::PrUpdated {}.into(),
            Job::Forge(ForgeJob::OpenPr) => {
                let was_open = self.environment.prs.insert(task.id.clone(), PrState::Open).is_some();
                ForgeResult::PrOpened { pr: get_pr_ref(), was_open, warnings: Vec::new() }.into()
            }
            Job::Forge(ForgeJob::RerunChecks | ForgeJob::FetchPrFailure { .. })
                if !self.is_snapshot_current(task) =>
            {
                ForgeResult::PrRead(self.get_live_snapshot(task)).into()
            }
            Job::Forge(ForgeJob::RerunChecks) => ForgeResult::ChecksRerun { jobs: Vec::new() }.into(),
            Job::Forge(ForgeJob::FetchPrFailure { .. }) => {
                ForgeResult::CheckLogsFetched { output: "1 test failed".into() }.into()
            }
            Job::Forge(ForgeJob::MergePr { commit }) => self.merge_pull_request(task, job, commit),
            _ => unreachable!("the simulated workflows have no job {job:?}"),
        }
    }

    /// Completes the forge's checks at random, and simulates a run of `pr-watch`.
    pub(super) fn poll_forge(&mut self, task: &Task) {
        let Some(head) = self.environment.branches.get(&task.id).cloned() else { return };
        if !self.should_inject_fault(30) {
            let has_passed = !self.should_inject_fault(25);
            self.environment.ci_results.entry(head).or_insert(has_passed);
        }
        if let Some(snapshot) = self.environment.get_pr_snapshot(&task.id) {
            let pr_watch = Principal::Watch("pr-watch".parse().unwrap());
            let observation = PrObservation::Found { snapshot, comments: Vec::new() };
            self.send_command(task, Command::ObservePr(pr_watch, get_pr_ref(), observation));
        }
    }

    fn fail_transiently(&self, task: &Task, job: &Job, message: &str) -> RunResult {
        let failure = RunFailure { message, hint: None, is_transient: true, retry_at: None };
        failure.to_result(job, task.step_state.deferral_count(), self.now)
    }

    fn dispatch_worker(&self, task: &Task, class: Option<&Class>, availability: &Availability) -> RunResult {
        Dispatch::new(&task.crew, task.crew.get_session(class).unwrap(), self.now)
            .decide(|_| availability.clone(), |worker| self.config.resolve_harness(&worker.harness))
            .unwrap()
    }

    fn rebase_commit(&mut self, task: &Task, commit: &Commit, has_conflict: bool) -> GitResult {
        let tip = self.environment.tip();
        if task.git_state.branch_state().unwrap().head.base == tip {
            return GitResult::TargetConfirmed { tip };
        }
        if has_conflict {
            return GitResult::Conflicted { onto: tip, output: String::new() };
        }
        let rebased_commit = self.environment.create_commit();
        let original_commit = self.environment.original_commit(commit).clone();
        self.environment.originals.insert(rebased_commit.clone(), original_commit);
        GitResult::Rebased { from: commit.clone(), range: create_commit_range(rebased_commit, tip) }
    }

    fn merge_locally(&mut self, task: &Task, commit: &Commit, onto: &Commit) -> GitResult {
        let is_merged = self.environment.merges.get(&task.id) == Some(commit);
        if !is_merged {
            if *onto != self.environment.tip() {
                return GitResult::TargetMoved {};
            }
            self.record_merge(task, commit);
        }
        GitResult::Merged { commit: commit.clone(), target: "main".parse().unwrap() }
    }

    fn merge_pull_request(&mut self, task: &Task, job: &Job, commit: &Commit) -> RunResult {
        let snapshot = self.get_live_snapshot(task);
        match plan_merge(task.get_expected_merge(commit).unwrap(), &snapshot) {
            MergeAction::Merge => {
                assert_eq!(&snapshot.head, commit, "the merged commit is not the pull request's head");
                assert_eq!(
                    self.environment.ci_results.get(commit),
                    Some(&true),
                    "CI has not passed on {commit}"
                );
                self.record_merge(task, commit);
                self.environment.prs.insert(task.id.clone(), PrState::Merged);
                ForgeResult::PrRead(self.get_live_snapshot(task)).into()
            }
            MergeAction::ReportSnapshot => ForgeResult::PrRead(snapshot).into(),
            MergeAction::Defer => self.fail_transiently(task, job, "the pull request cannot be merged yet"),
            MergeAction::ReportEnqueued | MergeAction::ReportDequeued => {
                unreachable!("the simulated forge has no merge queue")
            }
        }
    }

    fn record_merge(&mut self, task: &Task, commit: &Commit) {
        self.check_merge_invariants(task, commit);
        self.environment.merges.insert(task.id.clone(), commit.clone());
        self.environment.tip = Some(commit.clone());
    }

    fn get_live_snapshot(&self, task: &Task) -> PrSnapshot {
        self.environment.get_pr_snapshot(&task.id).unwrap()
    }

    fn is_snapshot_current(&self, task: &Task) -> bool {
        task.pr
            .as_ref()
            .is_some_and(|pr| pr.snapshot() == self.environment.get_pr_snapshot(&task.id).as_ref())
    }
}

fn get_pr_ref() -> PrRef {
    "https://github.com/acme/web/pull/1".parse().unwrap()
}
