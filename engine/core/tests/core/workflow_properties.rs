//! Properties that hold for every valid workflow and every sequence of commands.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use qd_api::diagram::Diagram;
use qd_core::command::{InternalCommand, Request};
use qd_core::event::{Event, Transition};
use qd_core::machine::ReplayComparison;
use qd_core::run::job::{Job, TaskJob, WorktreeJob};
use qd_core::run::result::{Abort, CommandStatus, RunResult, TaskResult, WorktreeResult};
use qd_core::task::{ChildResult, ParentLink, Task};
use qd_core::workflow::TerminalStatus;
use serde_json::json;

use crate::properties::generate_run_result;
use crate::scenario::{Scenario, commit, load_workflow};

/// Each kind of step, with the event that advances to the next state and one other event.
const STEPS: [(&str, &str, &str); 8] = [
    ("lock = 'l', timeout = '5m'", "go", "timeout"),
    ("command = 'x', retry.times = 2, result = 'r'", "ok", "failed"),
    ("agent = '{{ last.output }}', retry.times = 1, lock = 'l'", "done", "failed"),
    ("ask = 'Well?'", "yes", "retry"),
    ("sleep = '3m'", "ok", "go"),
    ("children = [{ name = 'a' }, {}, { after = ['a'] }], max-parallel = 2", "ok", "failed"),
    ("action = 'check'", "ok", "failed"),
    ("action = 'land'", "ok", "rejected"),
];

/// Generates a chain of states, each of which can also jump to any other a bounded number of times.
fn workflow_strategy() -> impl Strategy<Value = String> {
    proptest::collection::vec((0..STEPS.len(), any::<prop::sample::Index>()), 1..7).prop_map(|states| {
        let state = |(index, (step, jump)): (usize, &(usize, prop::sample::Index))| {
            let ((step, on, other), next, jump) = (STEPS[*step], index + 1, jump.index(states.len()));
            let jump = format!("[{{ to = 's{jump}', if = 'visits.s{jump} < 3' }}, {{ to = 's{next}' }}]");
            format!("states.s{index} = {{ {step}, on.{on} = 's{next}', on.{other} = {jump} }}\n")
        };
        let chain: String = states.iter().enumerate().map(state).collect();
        format!("start = 's0'\non.again = 's0'\n{chain}states.s{}.end = 'done'", states.len())
    })
}

fn apply_action(scenario: &mut Scenario, choice: u8, variant: u8) {
    let new_commit = commit(&format!("{:x}f", scenario.log.len()));
    let live_child = scenario.task.step_state.child_group().and_then(|group| {
        Some((group.id, group.entries.iter().position(qd_core::task::ChildEntry::is_live)?))
    });
    let request = match (choice, scenario.job(), live_child) {
        (0, ..) if variant < 100 => Request::Hold,
        (0..=2, ..) => Request::Release { capture_worktree: false },
        (3, ..) => {
            return drop(scenario.send_signal(if variant < 40 { "again" } else { "go" }, json!(variant)));
        }
        (4 | 5, ..) => return scenario.advance_minutes((variant % 8).into()),
        (6, ..) => Request::Resume,
        (7, ..) => Request::Revise { text: "More".into() },
        (8..16, _, Some((group, index))) => {
            let id = scenario.task.id.clone();
            let status = if variant < 60 { TerminalStatus::Failed } else { TerminalStatus::Done };
            let result = ChildResult {
                id: id.clone(),
                status,
                commit: None,
                base: None,
                output: "Hm".into(),
                data: json!(1),
                usage: Default::default(),
            };
            return scenario.send_internal(InternalCommand::ChildEnded {
                parent_link: ParentLink { parent: id, group_id: group, index, depth: 1 },
                result: result.into(),
            });
        }
        (_, Some(Job::Worktree(WorktreeJob::Command)), _) if variant > 20 => {
            let command_status = if variant < 130 { CommandStatus::Failed } else { CommandStatus::Ok };
            return scenario.finish_run(RunResult::Worktree(WorktreeResult::CommandEnded {
                status: command_status,
                output: "Said".into(),
                data: json!(variant),
            }));
        }
        (_, Some(Job::Worktree(WorktreeJob::Command)), _) => {
            return scenario.finish_run(RunResult::Aborted(Abort::Lost {}));
        }
        (_, Some(Job::Task(TaskJob::SpawnChild { .. })), _) => {
            return scenario
                .finish_run(RunResult::Task(TaskResult::ChildSpawned { child: "child".parse().unwrap() }));
        }
        (_, Some(job), _) => {
            return scenario.finish_run(generate_run_result(scenario, job, variant, new_commit));
        }
        (..24, None, _) => Request::Approve { commit: None },
        (_, None, _) => {
            Request::Answer { text: if variant < 128 { "yes" } else { "retry" }.into(), decision_seq: None }
        }
    };
    drop(scenario.send_as_captain(request));
}

fn run_actions(workflow: &str, actions: &[(u8, u8)], mut after_each: impl FnMut(&Scenario)) -> Scenario {
    let mut scenario = Scenario::new(workflow);
    scenario.send_internal(InternalCommand::Admit);
    for (choice, variant) in actions {
        apply_action(&mut scenario, *choice, *variant);
        after_each(&scenario);
    }
    scenario
}

fn actions_strategy() -> impl Strategy<Value = Vec<(u8, u8)>> {
    proptest::collection::vec((0..32u8, any::<u8>()), 0..80)
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    /// `Task::fold` has no workflow and cannot start effects, so it can only reproduce the runs in the log.
    #[test]
    fn replay_matches_live_task_and_starts_no_run(workflow in workflow_strategy(), moves in actions_strategy()) {
        let mut replayed = None;
        let mut read = 0;
        let mut logged_runs = 0;
        run_actions(&workflow, &moves, |scenario| {
            for record in &scenario.log[std::mem::replace(&mut read, scenario.log.len())..] {
                let stored = serde_json::to_string(&replayed).unwrap();
                let mut restored: Option<Task> = serde_json::from_str(&stored).unwrap();
                [&mut replayed, &mut restored].into_iter().for_each(|task| Task::fold(task, record));
                logged_runs += u32::from(matches!(record.event, Event::Transition(Transition::Started { .. })));
                assert_eq!(restored, replayed);
                assert_eq!(replayed.as_ref().unwrap().last_run.0, logged_runs);
                assert_eq!(json!(record.event)["type"], record.event.type_name());
            }
            assert_eq!(replayed.as_ref(), Some(&scenario.task));
        });
    }

    #[test]
    fn recorded_inputs_reproduce_recorded_transitions(workflow in workflow_strategy(), moves in actions_strategy()) {
        let scenario = run_actions(&workflow, &moves, |_| {});
        let mut what_if = ReplayComparison::new(&scenario.workflow);
        for record in &scenario.log {
            assert_eq!(what_if.replay_event(record), Ok(None));
        }
        assert_eq!(what_if.finish(), None);
    }

    #[test]
    fn diagram_has_one_node_for_each_state(workflow in workflow_strategy()) {
        let diagram = Diagram::from_workflow(&load_workflow(&workflow).unwrap()).to_text();
        assert_eq!(diagram.matches(['●', '◉']).count(), workflow.matches("states.").count() + 1);
    }

    #[test]
    fn unbounded_loop_is_rejected(workflow in workflow_strategy()) {
        if let Some(line) = workflow.lines().find(|line| line.contains("command =") && line.contains(&format!("to = '{}', if", &line[7..9]))) {
            let unbounded = workflow.replace(line, &line.replace(" < 3", " > 0"));
            assert!(load_workflow(&unbounded).unwrap_err().to_string().contains("could run forever"));
        }
    }
}
