//! Forge events, and the conditions of merging a pull request.

use std::assert_matches;
use std::time::Duration;

use qd_core::command::{Command, Request};
use qd_core::decision::Decision;
use qd_core::error::CommandError;
use qd_core::forge::{
    Check, CheckFailure, CheckState, Comment, CommentKind, MergeStatus, PrObservation, PrRef, PrSnapshot,
    PrState,
};
use qd_core::limits;
use qd_core::principal::Principal;
use qd_core::run::job::{ForgeJob, GitJob, Job, WorktreeJob};
use qd_core::run::result::{
    CommandStatus, ForgeResult, GitResult, Pause, RunResult, TurnStatus, WorktreeResult,
};

use crate::scenario::{PR_WORKFLOW, Scenario, commit};

pub fn pr_address() -> PrRef {
    "https://github.com/acme/web/pull/1".parse().unwrap()
}

pub fn failed_check_state() -> CheckState {
    CheckState::Failed(CheckFailure { job: None, summary: String::new(), fails_on_target: false })
}

pub fn create_snapshot(head: &str, checks: &[(&str, CheckState)]) -> PrSnapshot {
    PrSnapshot {
        id: "id".into(),
        state: PrState::Open,
        head: commit(head),
        target: "main".into(),
        is_draft: false,
        merge_status: MergeStatus::Mergeable,
        review: None,
        has_unresolved_threads: false,
        is_in_queue: false,
        checks: checks
            .iter()
            .map(|(name, state)| Check { name: (*name).into(), state: state.clone() })
            .collect(),
    }
}

impl Scenario {
    fn with_open_pr(workflow: &str, name: &str) -> Self {
        let mut scenario = Self::in_agent_step(workflow);
        scenario.publish_commit(name);
        scenario
    }

    fn publish_commit(&mut self, name: &str) {
        self.commit_as_worker(name);
        self.finish_check(CommandStatus::Ok);
        self.finish_run(RunResult::Worktree(WorktreeResult::PrePushHookFinished {
            commit: commit(name),
            status: CommandStatus::Ok,
            output: String::new(),
        }));
        self.finish_run(RunResult::Git(GitResult::Pushed {
            commit: commit(name),
            branch: "qd/t".parse().unwrap(),
        }));
        self.finish_run(if self.task.pr.is_none() {
            RunResult::Forge(ForgeResult::PrOpened {
                pr: pr_address(),
                was_open: false,
                warnings: Vec::new(),
            })
        } else {
            RunResult::Forge(ForgeResult::PrUpdated {})
        });
    }

    pub fn observe_pr(&mut self, snapshot: PrSnapshot) {
        let watch = Principal::Watch("pr-watch".parse().unwrap());
        self.send(Command::ObservePr(
            watch,
            pr_address(),
            PrObservation::Found { snapshot, comments: Vec::new() },
        ))
        .unwrap();
    }

    fn observe_passed_checks(&mut self, name: &str) {
        self.advance_minutes(3);
        self.observe_pr(create_snapshot(name, &[("test", CheckState::Passed)]));
    }
}

#[test]
fn new_commit_invalidates_pr_approval() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.approve_merge();
    scenario.observe_pr(create_snapshot("a1", &[("test", failed_check_state())]));
    scenario.finish_run(RunResult::Forge(ForgeResult::ChecksRerun { jobs: Vec::new() }));
    scenario.finish_run(RunResult::Forge(ForgeResult::CheckLogsFetched { output: "Red".into() }));
    scenario.publish_commit("b2");
    scenario.observe_passed_checks("b2");
    assert_eq!(scenario.decision(), Some(Decision::Merge { commit: commit("b2") }));
    assert_eq!(scenario.job(), None);
}

#[test]
fn passed_checks_on_earlier_commit_are_ignored() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.observe_passed_checks("a1");
    scenario.send_as_captain(Request::Revise { text: "More".into() }).unwrap();
    scenario.publish_commit("b2");
    scenario.approve_merge();
    scenario.observe_passed_checks("a1");
    assert_eq!(scenario.job(), Some(Job::Git(GitJob::Push { commit: commit("b2") })));
}

#[test]
fn waits_for_expected_check_that_has_not_appeared() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.advance_minutes(3);
    scenario.observe_pr(create_snapshot("a1", &[("lint", CheckState::Passed), ("test", CheckState::Passed)]));
    scenario.send_as_captain(Request::Revise { text: "More".into() }).unwrap();
    scenario.publish_commit("b2");
    scenario.observe_pr(create_snapshot("b2", &[("lint", CheckState::Passed)]));
    assert_eq!(scenario.state(), "in-review");
    scenario.advance_minutes(3);
    scenario.observe_pr(create_snapshot("b2", &[("lint", CheckState::Passed)]));
    assert_eq!(scenario.state(), "merging");
}

#[test]
fn marking_draft_ready_restarts_check_grace_period() {
    let lint = |head| create_snapshot(head, &[("lint", CheckState::Passed)]);
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.advance_minutes(3);
    scenario.observe_pr(PrSnapshot { is_draft: true, ..lint("a1") });
    scenario.send_as_captain(Request::Revise { text: "More".into() }).unwrap();
    scenario.publish_commit("b2");
    scenario.approve_merge();
    scenario.observe_pr(PrSnapshot { is_draft: true, ..lint("b2") });
    scenario.observe_pr(lint("b2"));
    assert_eq!(scenario.job(), None);
    scenario.advance_minutes(3);
    scenario.observe_pr(lint("b2"));
    assert_matches!(scenario.job(), Some(Job::Forge(ForgeJob::MergePr { .. })));
}

#[test]
fn check_timeout_raises_fault_until_checks_finish() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.advance_minutes(7 * 60);
    scenario.observe_pr(create_snapshot("a1", &[("test", CheckState::Pending)]));
    assert_matches!(scenario.decision(), Some(Decision::Fault(_)));
    scenario.observe_passed_checks("a1");
    assert_eq!(scenario.decision(), Some(Decision::Merge { commit: commit("a1") }));
}

#[test]
fn unchanged_observation_logs_nothing_and_only_pr_watch_may_observe() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.observe_passed_checks("a1");
    let event_count = scenario.log.len();
    scenario.observe_passed_checks("a1");
    assert_eq!(scenario.log.len(), event_count);
    for actor in [Principal::Captain, Principal::Watch("other".parse().unwrap())] {
        assert_eq!(
            scenario.send(Command::ObservePr(actor.clone(), pr_address(), PrObservation::Deleted)),
            Err(CommandError::Forbidden(actor))
        );
    }
}

#[test]
fn manual_merge_stops_running_worker() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.observe_passed_checks("a1");
    scenario.send_as_captain(Request::Revise { text: "More".into() }).unwrap();
    scenario.observe_pr(PrSnapshot { state: PrState::Merged, ..create_snapshot("a1", &[]) });
    assert_eq!(scenario.state(), "merged");
    assert!(scenario.task.run.as_ref().unwrap().cancel_reason.is_some());
}

#[test]
fn unhandled_pr_close_raises_decision_and_post_merge_step_runs() {
    let mut scenario = Scenario::with_open_pr(
        "extends = 'local'\nstates.landing = { action = 'open-pr', on.ok = 'idle' }\nstates.idle.on.go = 'merged'",
        "a1",
    );
    scenario.observe_pr(PrSnapshot { state: PrState::Closed, ..create_snapshot("a1", &[]) });
    assert_matches!(scenario.decision(), Some(Decision::Unhandled { .. }));

    let mut scenario = Scenario::with_open_pr(
        "extends = 'pr'\nstates.merging = { action = 'merge', on.ok = 'deploy' }\nstates.deploy.command = 'deploy'",
        "a1",
    );
    scenario.observe_passed_checks("a1");
    scenario.approve_merge();
    scenario.finish_run(RunResult::Forge(ForgeResult::PrRead(PrSnapshot {
        state: PrState::Merged,
        ..create_snapshot("a1", &[])
    })));
    assert_eq!(scenario.job(), Some(Job::Worktree(WorktreeJob::Command)));
}

#[test]
fn deferred_merge_releases_reservation_and_can_be_cancelled() {
    let defer = || {
        let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
        scenario.observe_passed_checks("a1");
        scenario.approve_merge();
        scenario.finish_run(RunResult::Deferred(Pause {
            until: scenario.now + Duration::from_secs(600),
            reason: "limit".into(),
        }));
        scenario
    };
    let mut scenario = defer();
    scenario.advance_minutes(9);
    assert_eq!(scenario.job(), None);
    assert_eq!(scenario.task.reservation, None);
    scenario.advance_minutes(1);
    assert_eq!(scenario.job(), Some(Job::Forge(ForgeJob::MergePr { commit: commit("a1") })));

    let mut scenario = defer();
    scenario.send_as_captain(Request::Cancel).unwrap();
    scenario.advance_minutes(10);
    assert_eq!(scenario.job(), None);
}

#[test]
fn approvable_pr_can_be_revised() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.observe_pr(create_snapshot("a1", &[("test", CheckState::Pending)]));
    assert_eq!(scenario.decision(), None);
    assert_eq!(scenario.task.approvable_commit(), Some(&commit("a1")));
    scenario.send_as_captain(Request::Revise { text: "More".into() }).unwrap();
    assert_eq!(scenario.state(), "revising");
    assert_eq!(scenario.task.crew.steers()[0].text.body.as_str(), "More");
}

#[test]
fn pr_observation_does_not_end_model_api_backoff() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.observe_passed_checks("a1");
    scenario.send_as_captain(Request::Revise { text: "More".into() }).unwrap();
    scenario.finish_turn(TurnStatus::ApiUnavailable, None);
    scenario.observe_pr(create_snapshot("a1", &[("test", CheckState::Pending)]));
    assert_eq!(scenario.state(), "revising");
    assert_eq!(scenario.job(), None);
}

#[test]
fn steer_dequeues_auto_merge() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    scenario.configure(|project| project.auto_merge = true);
    scenario.observe_passed_checks("a1");
    scenario.finish_run(RunResult::Forge(ForgeResult::Enqueued {}));
    scenario.task.decision =
        Some(Decision::Fault(qd_core::run::result::Fault::new("The queue is slow.", "")));
    scenario.send_as_captain(Request::Steer { text: "Wait".into() }).unwrap();
    assert_eq!(scenario.job(), Some(Job::Forge(ForgeJob::Dequeue)));
}

#[test]
fn remarks_are_truncated_to_the_byte_limit() {
    let mut scenario = Scenario::with_open_pr(PR_WORKFLOW, "a1");
    let create_remark = |index: usize| Comment {
        id: index.to_string(),
        author: "reviewer".into(),
        kind: CommentKind::Comment,
        is_trusted: true,
        body: "語".repeat(16_000),
    };
    let sighting = PrObservation::Found {
        snapshot: create_snapshot("a1", &[]),
        comments: (0..10).map(create_remark).collect(),
    };
    scenario
        .send(Command::ObservePr(Principal::Watch("pr-watch".parse().unwrap()), pr_address(), sighting))
        .unwrap();
    let byte_count = scenario.task.last.output().len();
    assert!((limits::MAX_TEXT_BYTES - 3..=limits::MAX_TEXT_BYTES).contains(&byte_count), "{byte_count}");
}
