//! A merge requires a passed check and the captain's approval of the same commit.

use std::assert_matches;

use qd_core::command::Request;
use qd_core::decision::Decision;
use qd_core::error::CommandError;
use qd_core::run::job::{GitJob, Job, WorktreeJob};
use qd_core::run::result::{
    Abort, CommandStatus, CommitRange, Fault, GitResult, ReportStatus, RunResult, TurnStatus, WorktreeResult,
};
use qd_core::settings::CommandLine;
use qd_core::task::Status;

use crate::scenario::{LOCAL_WORKFLOW, Scenario, commit, create_range, create_report};

fn merge_decision(name: &str) -> Option<Decision> {
    Some(Decision::Merge { commit: commit(name) })
}

#[test]
fn approved_checked_commit_lands_and_is_cleaned_up() {
    let mut scenario = Scenario::with_passed_check("a1");
    assert_eq!(scenario.decision(), merge_decision("a1"));
    assert_eq!(scenario.job(), None);
    assert_eq!(scenario.task.reservation, None);
    scenario.approve_merge();
    scenario.finish_run(RunResult::Git(GitResult::TargetConfirmed { tip: commit("ba5e") }));
    assert_eq!(scenario.job(), Some(Job::Git(GitJob::Merge { commit: commit("a1"), onto: commit("ba5e") })));
    scenario.finish_run(RunResult::Git(GitResult::Merged {
        commit: commit("a1"),
        target: "main".parse().unwrap(),
    }));
    assert_eq!(scenario.state(), "merged");
    assert_eq!(scenario.task.status(), Status::Done);
    assert_eq!(scenario.job(), Some(Job::Worktree(WorktreeJob::Clean { discard: false })));
}

#[test]
fn engine_rebase_and_signing_preserve_approval_and_rerun_check() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    scenario.finish_run(RunResult::Git(GitResult::Rebased {
        from: commit("a1"),
        range: CommitRange { needs_signing: true, ..create_range("b2", "f00d") },
    }));
    scenario.finish_run(RunResult::Git(GitResult::Signed { from: commit("b2"), to: commit("c3") }));
    scenario.finish_run(RunResult::Worktree(WorktreeResult::CheckedOut { commit: commit("c3") }));
    assert_eq!(scenario.job(), Some(Job::Worktree(WorktreeJob::Check { commit: commit("c3") })));
    scenario.finish_check(CommandStatus::Ok);
    scenario.finish_run(RunResult::Git(GitResult::TargetConfirmed { tip: commit("f00d") }));
    assert_eq!(scenario.job(), Some(Job::Git(GitJob::Merge { commit: commit("c3"), onto: commit("f00d") })));
}

#[test]
fn new_commit_invalidates_approval() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    scenario
        .finish_run(RunResult::Git(GitResult::Conflicted { onto: commit("f00d"), output: "README".into() }));
    assert_eq!(scenario.state(), "resolving");
    scenario.commit_as_worker("b2");
    scenario.finish_check(CommandStatus::Ok);
    assert_eq!(scenario.decision(), merge_decision("b2"));
    assert_eq!(scenario.job(), None);
}

#[test]
fn check_runs_even_if_workflow_omits_it() {
    let mut scenario =
        Scenario::in_agent_step("extends = 'local'\n[states.working]\nagent = 'Go'\non.done = 'landing'");
    scenario.commit_as_worker("a1");
    scenario.finish_check(CommandStatus::Failed);
    assert_eq!(scenario.state(), "fixing");
}

#[test]
fn edited_check_command_runs_before_merge() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.configure(|project| project.check = Some(CommandLine::from_argv("stricter", &[])));
    scenario.approve_merge();
    assert_eq!(scenario.job(), Some(Job::Worktree(WorktreeJob::Check { commit: commit("a1") })));
}

#[test]
fn auto_merge_requires_check_and_no_warnings() {
    let land = |has_check: bool, warnings: Vec<String>| {
        let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
        scenario.configure(|project| {
            project.auto_merge = true;
            if !has_check {
                project.check = None;
            }
        });
        scenario.finish_turn(TurnStatus::Completed, None);
        scenario
            .finish_run(RunResult::Git(GitResult::Committed { range: create_range("a1", "ba5e"), warnings }));
        if has_check {
            scenario.finish_check(CommandStatus::Ok);
        }
        (scenario.decision(), scenario.job())
    };
    assert_eq!(land(true, Vec::new()), (None, Some(Job::Git(GitJob::Rebase { commit: commit("a1") }))));
    assert_eq!(land(false, Vec::new()), (merge_decision("a1"), None));
    assert_eq!(land(true, vec!["a submodule has a commit".into()]), (merge_decision("a1"), None));
}

#[test]
fn disabling_auto_merge_stops_landing_in_progress() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.configure(|project| project.auto_merge = true);
    scenario.commit_as_worker("a1");
    scenario.finish_check(CommandStatus::Ok);
    scenario.configure(|project| project.auto_merge = false);
    scenario.finish_run(RunResult::Git(GitResult::TargetConfirmed { tip: commit("ba5e") }));
    assert_eq!(scenario.decision(), merge_decision("a1"));
    assert_eq!(scenario.job(), None);
}

#[test]
fn task_cancelled_before_merge_does_not_merge() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    scenario.send_as_captain(Request::Cancel).unwrap();
    scenario.finish_run(RunResult::Git(GitResult::TargetConfirmed { tip: commit("ba5e") }));
    assert_eq!(scenario.task.status(), Status::Cancelled);
    assert_eq!(scenario.job(), None);
}

#[test]
fn cancel_is_rejected_during_merge() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    scenario.finish_run(RunResult::Git(GitResult::TargetConfirmed { tip: commit("ba5e") }));
    assert_eq!(scenario.send_as_captain(Request::Cancel), Err(CommandError::Merging));
}

#[test]
fn failed_fast_forward_releases_reservation_and_preserves_approval() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    scenario.finish_run(RunResult::Git(GitResult::TargetConfirmed { tip: commit("ba5e") }));
    scenario.finish_run(RunResult::Aborted(Abort::Failed(Fault::new("Edits are in the way.", ""))));
    assert_eq!(scenario.task.status(), Status::Blocked);
    assert_eq!(scenario.task.reservation, None);
    scenario.answer_decision("retry");
    assert_eq!(scenario.job(), Some(Job::Git(GitJob::Rebase { commit: commit("a1") })));
}

#[test]
fn repeatedly_moving_target_raises_fault() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.approve_merge();
    for _ in 0..30 {
        scenario.finish_run(RunResult::Git(GitResult::TargetConfirmed { tip: commit("ba5e") }));
        scenario.finish_run(RunResult::Git(GitResult::TargetMoved {}));
    }
    assert_matches!(scenario.decision(), Some(Decision::Fault(_)));
}

#[test]
fn done_without_change_ends_in_no_changes() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.finish_turn_without_changes(Some(create_report(ReportStatus::Done, "All good")));
    assert_eq!(scenario.state(), "no-changes");
    assert_eq!(scenario.task.status(), Status::Done);
    assert_eq!(scenario.task.git_state.merged(), None);
}

#[test]
fn revision_text_reaches_worker_unquoted() {
    let mut scenario = Scenario::with_passed_check("a1");
    scenario.send_as_captain(Request::Revise { text: "Call it --dry-run".into() }).unwrap();
    assert_eq!(scenario.state(), "revising");
    assert_eq!(scenario.render_prompt("{{ last.output }}").as_str(), "Call it --dry-run");
}
