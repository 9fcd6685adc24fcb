//! Properties that hold for every sequence of requests and run results.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use qd_core::command::{InternalCommand, Request};
use qd_core::event::{Event, Input, Transition};
use qd_core::names::Commit;
use qd_core::run::job::{GitJob, Job, RoutingJob, WorktreeJob};
use qd_core::run::result::{
    Abort, CommandStatus, CommitRange, Fault, GitResult, Progress, ReportStatus, RoutingResult, RunResult,
    TurnResult, TurnStatus, WorktreeResult,
};
use qd_core::task::{QuotaPause, Task};
use serde_json::Value;

use crate::scenario::{Scenario, commit, create_report, get_default_dispatch_result};

const WORKFLOW: &str = "extends = 'local'\non = { jump = 'landing', again = 'working' }";

/// Applies the action that `choice` selects. Most actions finish the current run with one of its possible
/// results.
fn apply_action(scenario: &mut Scenario, choice: u8, variant: u8) {
    let new_commit = commit(&format!("{:x}f", scenario.log.len()));
    let request = match (choice, scenario.job()) {
        (0, _) => Request::Hold,
        (1..=3, _) => Request::Release { capture_worktree: variant < 80 },
        (4, _) if variant < 30 => Request::Cancel,
        (5, _) => Request::Revise { text: "More".into() },
        (6, _) => {
            return drop(scenario.send_signal(["jump", "again"][usize::from(variant % 2)], Value::Null));
        }
        (7, _) => return scenario.configure(|project| project.auto_merge = !project.auto_merge),
        (8, _) => return scenario.advance_minutes(variant.into()),
        (9, _) => Request::Steer { text: "Mind the gap".into() },
        (10, _) if variant < 80 => Request::Interrupt,
        (10, _) if variant < 160 => Request::Relaunch { note: None },
        (10, _) => Request::Failover { harness: "other".parse().ok(), model: None, effort: None },
        (11 | 12, _) => Request::Resume,
        (13..=18, Some(Job::Worktree(WorktreeJob::Turn { .. }))) => return deliver_steer(scenario),
        (_, Some(job)) => {
            return scenario.finish_run(generate_run_result(scenario, job, variant, new_commit));
        }
        (..40, None) => Request::Approve { commit: None },
        (_, None) => Request::Answer { text: "retry".into(), decision_seq: None },
    };
    // A rejected request is also a valid action.
    drop(scenario.send_as_captain(request));
}

fn deliver_steer(scenario: &mut Scenario) {
    if let Some((run, steer)) = scenario.task.run.as_ref().zip(scenario.task.crew.steers().first()) {
        scenario.send_internal(InternalCommand::Progress {
            run: run.id,
            offset: run.offset,
            progress: Progress::Delivered { steer: steer.id },
        });
    }
}

pub fn generate_run_result(scenario: &Scenario, job: Job, variant: u8, new_commit: Commit) -> RunResult {
    let range = CommitRange {
        commit: new_commit.clone(),
        base: commit("ba5e"),
        is_empty: false,
        needs_signing: variant.is_multiple_of(3),
    };
    let turn = |status, report| {
        RunResult::Worktree(WorktreeResult::TurnEnded(TurnResult {
            status,
            report,
            last_message: "Hm".into(),
            duration: Duration::from_secs(1),
            usage: Default::default(),
            conversation_cost: None,
            rate_limit: None,
            windows: Vec::new(),
        }))
    };
    match (job, variant) {
        (_, ..8) => RunResult::Aborted(Abort::Lost {}),
        (_, ..16) => RunResult::Aborted(Abort::Failed(Fault::new("It broke.", ""))),
        (
            Job::Worktree(WorktreeJob::Turn { .. })
            | Job::Worktree(WorktreeJob::Capture)
            | Job::Worktree(WorktreeJob::Check { .. })
            | Job::Worktree(WorktreeJob::Checkout { .. }),
            ..20,
        ) => RunResult::Worktree(WorktreeResult::WorktreeMissing {}),
        (Job::Worktree(WorktreeJob::Check { .. }) | Job::Worktree(WorktreeJob::Checkout { .. }), ..40) => {
            RunResult::Worktree(WorktreeResult::WorktreeModified {})
        }
        (Job::Worktree(WorktreeJob::Prepare), _) => RunResult::Worktree(WorktreeResult::Prepared {
            commit: scenario.task.git_state.head().cloned().unwrap_or(new_commit),
            inherited: None,
            warnings: Vec::new(),
        }),
        (Job::Worktree(WorktreeJob::Turn { .. }), ..40) => turn(TurnStatus::Crashed, None),
        (Job::Worktree(WorktreeJob::Turn { .. }), ..60) => {
            turn(TurnStatus::Completed, Some(create_report(ReportStatus::Blocked, "Help")))
        }
        (Job::Worktree(WorktreeJob::Turn { .. }), ..75) => turn(TurnStatus::RateLimited, None),
        (Job::Worktree(WorktreeJob::Turn { .. }), ..85) => turn(TurnStatus::LoggedOut, None),
        (Job::Routing(RoutingJob::Dispatch { .. }), ..50) => RunResult::Routing(RoutingResult::QuotaPaused {
            pause: QuotaPause { reason: "Used up".into(), resets_at: None, alternatives: Vec::new() },
            recheck_at: scenario.now + Duration::from_secs(600),
        }),
        (job @ Job::Routing(RoutingJob::Dispatch { .. }), _) => {
            get_default_dispatch_result(&scenario.task, &job).unwrap()
        }
        (Job::Worktree(WorktreeJob::Turn { .. }), _) => turn(TurnStatus::Completed, None),
        (Job::Worktree(WorktreeJob::Capture), ..40) => {
            RunResult::Worktree(WorktreeResult::CommitRejected { reason: "lint".into() })
        }
        (Job::Worktree(WorktreeJob::Capture), ..70) => {
            RunResult::Worktree(WorktreeResult::Unchanged { warnings: Vec::new() })
        }
        (Job::Worktree(WorktreeJob::Capture), _) => {
            RunResult::Git(GitResult::Committed { range, warnings: Vec::new() })
        }
        (Job::Worktree(WorktreeJob::Check { commit }), _) => {
            let check_status = if variant < 90 { CommandStatus::Failed } else { CommandStatus::Ok };
            RunResult::Worktree(WorktreeResult::Checked {
                commit,
                command: scenario.task.settings.check().unwrap().clone(),
                status: check_status,
                output: String::new(),
                modified_files: Vec::new(),
            })
        }
        (Job::Git(GitJob::Sign { commit }), _) => {
            RunResult::Git(GitResult::Signed { from: commit, to: new_commit })
        }
        (Job::Worktree(WorktreeJob::Checkout { commit }), _) => {
            RunResult::Worktree(WorktreeResult::CheckedOut { commit })
        }
        (Job::Git(GitJob::Rebase { .. }), ..50) => {
            RunResult::Git(GitResult::Conflicted { onto: new_commit, output: String::new() })
        }
        (Job::Git(GitJob::Rebase { commit }), ..130) => {
            RunResult::Git(GitResult::Rebased { from: commit, range })
        }
        (Job::Git(GitJob::Rebase { .. }), _) => {
            RunResult::Git(GitResult::TargetConfirmed { tip: new_commit })
        }
        (Job::Git(GitJob::Merge { .. }), ..80) => RunResult::Git(GitResult::TargetMoved {}),
        (Job::Git(GitJob::Merge { commit, .. }), _) => {
            RunResult::Git(GitResult::Merged { commit, target: "main".parse().unwrap() })
        }
        (Job::Worktree(WorktreeJob::Clean { .. }), _) => RunResult::Worktree(WorktreeResult::Cleaned {}),
        (job, _) => {
            panic!("this workflow has no {job:?}")
        }
    }
}

fn run_actions(actions: &[(u8, u8)], mut after_each: impl FnMut(&Scenario)) -> Scenario {
    let mut scenario = Scenario { has_quota: false, ..Scenario::new(WORKFLOW) };
    scenario.send_internal(InternalCommand::Admit);
    for (choice, variant) in actions {
        apply_action(&mut scenario, *choice, *variant);
        after_each(&scenario);
    }
    scenario
}

/// Verifies each started merge against the log alone, and returns the number of merges.
fn verify_merges(scenario: &Scenario) -> usize {
    let mut approved = None;
    let mut checked = None;
    let mut auto_merge = false;
    let mut merge_count = 0;
    let mut is_held = false;
    let mut is_cancelled = false;
    for envelope in &scenario.log {
        match &envelope.event {
            Event::Input(Input::Approved { commit }) => approved = Some(commit),
            Event::Input(Input::Reconfigured(settings)) => auto_merge = settings.auto_merge(),
            Event::Input(input @ (Input::Held {} | Input::Released { .. })) => {
                is_held = *input == Input::Held {}
            }
            Event::Input(Input::Cancelled {}) => is_cancelled = true,
            Event::RunResult(RunResult::Worktree(WorktreeResult::Checked {
                commit,
                status: check_status,
                ..
            })) => {
                checked = (*check_status == CommandStatus::Ok).then_some(commit);
            }
            Event::RunResult(
                RunResult::Git(GitResult::Signed { from, to })
                | RunResult::Git(GitResult::Rebased { from, range: CommitRange { commit: to, .. } }),
            ) if approved == Some(from) => {
                approved = Some(to);
            }
            Event::Transition(Transition::Started {
                job: Job::Git(GitJob::Merge { commit, .. }), ..
            }) => {
                assert!(
                    checked == Some(commit)
                        && (auto_merge || approved == Some(commit))
                        && !is_held
                        && !is_cancelled,
                    "at {}",
                    envelope.seq
                );
                merge_count += 1;
            }
            _ => {}
        }
    }
    merge_count
}

fn actions_strategy() -> impl Strategy<Value = Vec<(u8, u8)>> {
    proptest::collection::vec((0..64u8, any::<u8>()), 0..120)
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn merge_requires_authorization_and_passed_check(moves in actions_strategy()) {
        verify_merges(&run_actions(&moves, |_| {}));
    }

    #[test]
    fn idle_task_always_has_visible_reason(moves in actions_strategy()) {
        run_actions(&moves, |Scenario { task, .. }| {
            assert!(task.terminal_status().is_some() || task.run.is_some() || task.decision.is_some() || task.held || task.pause.is_some() || task.crew.is_interrupted(), "{task:#?}");
            assert!(task.decision.is_none() || task.reservation.is_none());
        });
    }

    #[test]
    fn replay_and_snapshot_match_live_task(moves in actions_strategy()) {
        let mut replayed = None;
        let mut read = 0;
        run_actions(&moves, |scenario| {
            scenario.log[std::mem::replace(&mut read, scenario.log.len())..].iter().for_each(|record| Task::fold(&mut replayed, record));
            assert_eq!(replayed.as_ref(), Some(&scenario.task));
            assert_eq!(serde_json::from_str::<Task>(&serde_json::to_string(&scenario.task).unwrap()).unwrap(), scenario.task);
        });
    }
}

#[test]
fn generated_actions_can_reach_merge() {
    assert_eq!(verify_merges(&run_actions(&[(20, 200); 13], |_| {})), 1);
}
