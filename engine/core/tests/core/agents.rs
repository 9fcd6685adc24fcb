//! Evaluation of a worker's turn, and reruns.

use std::assert_matches;
use std::time::Duration;

use qd_core::command::{InternalCommand, Request};
use qd_core::decision::Decision;
use qd_core::event::RerunReason;
use qd_core::names::RunId;
use qd_core::run::job::{Job, WorktreeJob};
use qd_core::run::result::{
    Abort, CommandStatus, Fault, Progress, Report, ReportStatus, RoutingResult, RunResult, TurnStatus,
    WorktreeResult,
};
use qd_core::settings::CommandLine;
use qd_core::task::{CancelReason, Status};
use qd_core::text::{Origin, Text};

use crate::scenario::{LOCAL_WORKFLOW, Scenario, commit, create_report};

fn turn_job() -> Job {
    Job::Worktree(WorktreeJob::Turn {
        class: None,
        worker: qd_core::routing::WorkerProfile::new("crew".parse().unwrap()),
    })
}

#[test]
fn turn_without_report_or_change_raises_question() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.finish_turn_without_changes(None);
    assert_eq!(
        scenario.decision(),
        Some(Decision::Question { message: Text::new(Origin::Worker, "Last words") })
    );
    assert_eq!(scenario.task.reservation, None);
    scenario.answer_decision("Use Postgres");
    assert_eq!(scenario.job(), Some(turn_job()));
    assert_eq!(
        scenario.task.step_state.rerun_reason(),
        Some(&RerunReason::Answer { text: Text::new(Origin::Captain, "Use Postgres") })
    );
}

#[test]
fn error_exit_overrides_reported_success() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.finish_turn(TurnStatus::Failed, Some(create_report(ReportStatus::Done, "All good")));
    scenario.finish_run(RunResult::Worktree(WorktreeResult::Unchanged { warnings: Vec::new() }));
    assert_matches!(scenario.decision(), Some(Decision::Unhandled { outcome, .. }) if outcome.as_str() == "failed");
}

#[test]
fn worker_can_report_state_outcomes_except_timeout() {
    let workflow = "extends = 'local'\n[states.working]\nagent = 'Go'\ntimeout = '1h'\non = { done = 'checking', skip = 'no-changes', timeout = 'abandoned' }";
    let state_after = |outcome: &str| {
        let mut scenario = Scenario::in_agent_step(workflow);
        scenario.finish_turn_without_changes(Some(Report {
            outcome: outcome.parse().ok(),
            ..create_report(ReportStatus::Done, "")
        }));
        scenario.task.state.to_string()
    };
    assert_eq!(state_after("skip"), "no-changes");
    assert_eq!(state_after("timeout"), "checking");
}

#[test]
fn crash_is_retried_twice_then_raises_decision() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.finish_turn(TurnStatus::Crashed, None);
    scenario.finish_run(RunResult::Aborted(Abort::Lost {}));
    scenario.finish_turn(TurnStatus::Stalled, None);
    assert_eq!(scenario.task.status(), Status::Blocked);
    assert_eq!(scenario.task.turn_count, 3);
    scenario.answer_decision("retry");
    assert_eq!(scenario.job(), Some(turn_job()));
}

#[test]
fn model_api_outage_is_retried_with_backoff_for_one_hour() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    for minutes in [1, 2, 4, 8, 16, 32] {
        scenario.finish_turn(TurnStatus::ApiUnavailable, None);
        scenario.advance_minutes(minutes - 1);
        assert_eq!(scenario.task.status(), Status::Waiting);
        assert_eq!(scenario.job(), None);
        scenario.advance_minutes(1);
        assert_eq!(scenario.job(), Some(turn_job()));
    }
    scenario.finish_turn(TurnStatus::ApiUnavailable, None);
    assert_eq!(scenario.task.status(), Status::Blocked);
}

#[test]
fn logged_out_harness_raises_decision_immediately() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.finish_turn(TurnStatus::LoggedOut, None);
    assert_eq!(scenario.task.status(), Status::Blocked);
    assert_eq!(scenario.task.turn_count, 1);
}

#[test]
fn rejected_commit_reruns_worker_and_retry_starts_no_turn() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    for _ in 0..3 {
        scenario.finish_turn(TurnStatus::Completed, None);
        scenario.finish_run(RunResult::Worktree(WorktreeResult::CommitRejected { reason: "lint".into() }));
    }
    assert_eq!(scenario.task.status(), Status::Blocked);
    scenario.answer_decision("retry");
    assert_eq!(scenario.job(), Some(Job::Worktree(WorktreeJob::Capture)));
}

#[test]
fn worker_starts_only_after_setup_succeeds() {
    let mut scenario = Scenario::new(LOCAL_WORKFLOW);
    scenario.configure(|project| project.setup = Some(CommandLine::from_argv("setup", &[])));
    scenario.send_internal(InternalCommand::Admit);
    scenario.finish_run(RunResult::Worktree(WorktreeResult::Prepared {
        commit: commit("ba5e"),
        inherited: None,
        warnings: Vec::new(),
    }));
    scenario.finish_run(RunResult::Aborted(Abort::Failed(Fault::new("Setup failed.", ""))));
    scenario.answer_decision("retry");
    assert_eq!(scenario.job(), Some(Job::Worktree(WorktreeJob::Setup)));
    scenario.finish_run(RunResult::Worktree(WorktreeResult::SetupFinished {}));
    assert_eq!(scenario.job(), Some(turn_job()));
    assert_eq!(scenario.task.step_state.rerun_reason(), None);
}

#[test]
fn fix_attempts_are_bounded_and_answer_resets_count() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    for name in ["a1", "a2", "a3", "a4"] {
        scenario.commit_as_worker(name);
        scenario.finish_check(CommandStatus::Failed);
    }
    assert_eq!(scenario.state(), "stuck");
    scenario.answer_decision("retry");
    assert_eq!(
        scenario.render_prompt("{{ visits.fixing }} {{ visits.checking }} {{ last.event }}"),
        "1 0 retry"
    );
    assert!(scenario.render_prompt("{{ last.output }}").ends_with("\n> 2 tests failed"));
}

#[test]
fn hold_stops_turn_and_release_resumes_with_remaining_timeout() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    let spawned = Progress::Spawned { pid: 7, conversation: "c-1".parse().ok() };
    scenario.send_internal(InternalCommand::Progress { run: RunId(4), offset: 0, progress: spawned });
    scenario.send_as_captain(Request::Hold).unwrap();
    assert_eq!(scenario.task.run.as_ref().unwrap().cancel_reason, Some(CancelReason::Held));
    scenario.finish_turn(TurnStatus::Stopped, None);
    scenario.advance_minutes(24 * 60);
    assert_eq!(scenario.job(), None);
    assert_eq!(scenario.task.status(), Status::Blocked);
    scenario.send_as_captain(Request::Release { capture_worktree: false }).unwrap();
    assert_eq!(scenario.job(), Some(turn_job()));
    assert_eq!(scenario.task.crew.get_session(None).unwrap().conversation.as_ref().unwrap().as_str(), "c-1");
    assert_eq!(scenario.task.step_state.remaining_time(), Some(Duration::from_secs(239 * 60)));
}

#[test]
fn duplicate_progress_is_logged_once() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    let before = scenario.log.len();
    for _ in 0..2 {
        scenario.send_internal(InternalCommand::Progress {
            run: RunId(4),
            offset: 0,
            progress: Progress::Spawned { pid: 7, conversation: None },
        });
        scenario.send_internal(InternalCommand::FinishRun {
            run: RunId(1),
            result: RunResult::Aborted(Abort::Lost {}),
        });
    }
    assert_eq!(scenario.log.len(), before + 1);
}

#[test]
fn rate_limits_do_not_count_as_reruns() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    for _ in 0..100 {
        scenario.has_quota = false;
        scenario.finish_turn(TurnStatus::RateLimited, None);
        scenario.finish_run(RunResult::Worktree(WorktreeResult::Unchanged { warnings: Vec::new() }));
        let pause =
            qd_core::task::QuotaPause { reason: "Used up".into(), resets_at: None, alternatives: Vec::new() };
        scenario.finish_run(RunResult::Routing(RoutingResult::QuotaPaused {
            pause,
            recheck_at: scenario.now + Duration::from_secs(3600),
        }));
        assert_eq!(scenario.task.status(), Status::Paused);
        assert_eq!(scenario.task.reservation, None);
        scenario.has_quota = true;
        scenario.advance_minutes(60);
    }
    assert_eq!(scenario.job(), Some(turn_job()));
    assert_eq!(scenario.task.step_state.rerun_count(), 0);
}

#[test]
fn steer_invalidates_approval_and_does_not_suppress_question() {
    let steer =
        |scenario: &mut Scenario| scenario.send_as_captain(Request::Steer { text: "Wait".into() }).unwrap();
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    steer(&mut scenario);
    assert!(!scenario.task.git_state.is_approved());

    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    steer(&mut scenario);
    scenario.finish_turn_without_changes(Some(create_report(
        ReportStatus::NeedsDecision,
        "May I drop the table?",
    )));
    assert_matches!(scenario.decision(), Some(Decision::Question { .. }));
    scenario
        .send_as_captain(Request::Failover { harness: "other".parse().ok(), model: None, effort: None })
        .unwrap();
    assert!(scenario.decision().is_some() && scenario.job().is_none());
}

#[test]
fn failover_cycles_candidates_and_keeps_interrupted_task_paused() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.send_as_captain(Request::Interrupt).unwrap();
    let worker = |harness: &str, model: &str| qd_core::routing::WorkerProfile {
        model: model.parse().ok(),
        ..qd_core::routing::WorkerProfile::new(harness.parse().unwrap())
    };
    scenario.set_candidates(vec![
        worker("crew", ""),
        worker("crew", "small"),
        worker("b", ""),
        worker("c", ""),
    ]);
    for expected in ["b", "c", "crew"] {
        scenario.send_as_captain(Request::Failover { harness: None, model: None, effort: None }).unwrap();
        assert_eq!(scenario.task.crew.sessions()[0].current_worker().to_string(), expected);
        assert_eq!(scenario.task.status(), Status::Paused);
    }
}

#[test]
fn undelivered_steer_raises_fault_after_max_reruns() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.send_as_captain(Request::Steer { text: "Mind the gap".into() }).unwrap();
    for name in ["a1", "b2", "c3"] {
        scenario.commit_as_worker(name);
    }
    assert_matches!((scenario.decision(), scenario.job()), (Some(Decision::Fault(_)), None));
}
