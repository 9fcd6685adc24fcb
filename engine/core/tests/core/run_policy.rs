//! The rules that executors apply to a task.

use std::time::Duration;

use qd_core::command::Request;
use qd_core::names::{ProjectName, RunId, Seq};
use qd_core::policy::child_project::select_inherited_project;
use qd_core::policy::dispatch::select_reserve_percent;
use qd_core::policy::recovery::plan_recovery;
use qd_core::policy::rule_source::{RuleSource, select_rule_source};
use qd_core::policy::target::RunTarget;
use qd_core::policy::worktree::{list_commit_messages, select_timeout};
use qd_core::routing::RoutingRules;
use qd_core::run::job::WorktreeJob;
use qd_core::task::{AbandonedAssignment, BranchState, HostAssignment, Task};

use crate::scenario::{LOCAL_WORKFLOW, Scenario, commit, load_workflow};

const COMMAND_WORKFLOW: &str =
    "start = 'a'\nstates.a = { command = 'true', on.ok = 'b' }\nstates.b.end = 'done'";

fn get_branch_state(task: &Task) -> BranchState {
    RunTarget::from_task(task).branch_state.unwrap()
}

fn abandon_host(task: &Task) -> AbandonedAssignment {
    AbandonedAssignment {
        assignment: HostAssignment { id: Seq(7), host: "box".parse().unwrap(), paths: None },
        abandoned_at: task.updated.at,
        last_run: RunId(1),
        branch_state: Some(get_branch_state(task)),
        services: None,
        discard: false,
    }
}

fn inherits_project(parent_workflow: &str, child_workflow: Option<&str>) -> bool {
    let project: ProjectName = "web".parse().unwrap();
    let child_workflow = child_workflow.map(|text| load_workflow(text).unwrap());
    let parent_workflow = load_workflow(parent_workflow).unwrap();
    select_inherited_project(Some(&project), &parent_workflow, child_workflow.as_ref()).is_some()
}

#[test]
fn only_a_standalone_child_of_a_parent_without_workers_has_no_project() {
    assert!(!inherits_project(COMMAND_WORKFLOW, Some(COMMAND_WORKFLOW)));
    assert!(inherits_project(LOCAL_WORKFLOW, Some(COMMAND_WORKFLOW)));
    assert!(inherits_project(COMMAND_WORKFLOW, Some(LOCAL_WORKFLOW)));
    assert!(inherits_project(COMMAND_WORKFLOW, None));
}

#[test]
fn reserve_holds_back_only_a_first_turn_while_the_pool_is_closed() {
    let new_task = Scenario::new(LOCAL_WORKFLOW).task;
    assert_eq!(select_reserve_percent(&new_task, 10.0, false), 10.0);
    assert_eq!(select_reserve_percent(&new_task, 10.0, true), 0.0);
    assert_eq!(select_reserve_percent(&Scenario::with_passed_check("a1").task, 10.0, false), 0.0);
}

#[test]
fn class_without_a_rule_uses_the_plan_of_the_author() {
    let task = Scenario::in_agent_step(LOCAL_WORKFLOW).task;
    let class = "review".parse().unwrap();
    let source = select_rule_source(&task, Some(&class), &RoutingRules::default());
    assert_eq!(source, RuleSource::AuthorPlan(task.spec.plan.as_ref().unwrap()));
}

#[test]
fn timeout_of_services_is_capped() {
    let mut scenario = Scenario::in_agent_step(LOCAL_WORKFLOW);
    scenario.configure(|project| project.timeout = Duration::from_hours(1));
    scenario.commit_as_worker("a1");
    let step = &scenario.workflow.states[&scenario.task.state].step;

    assert_eq!(select_timeout(&scenario.task, step, &WorktreeJob::Setup), Some(Duration::from_hours(1)));
    assert_eq!(
        select_timeout(&scenario.task, step, &WorktreeJob::StopServices),
        Some(Duration::from_mins(10))
    );
}

#[test]
fn first_commit_is_named_after_the_task() {
    let task = Scenario::in_agent_step(LOCAL_WORKFLOW).task;
    assert_eq!(list_commit_messages(&task, &get_branch_state(&task)), ["Add a flag"]);
}

#[test]
fn abandoned_worktree_is_at_its_last_known_checkout() {
    let mut abandoned = abandon_host(&Scenario::with_passed_check("a1").task);
    abandoned.branch_state.as_mut().unwrap().head.commit = commit("b2");
    assert_eq!(RunTarget::from_abandoned(&abandoned).branch_state.unwrap().head.commit, commit("a1"));
}

#[test]
fn recovery_exports_the_commit_only_of_a_task_that_has_ended() {
    let mut scenario = Scenario::with_passed_check("a1");
    let abandoned = abandon_host(&scenario.task);
    assert_eq!(plan_recovery(&scenario.task, &abandoned).undelivered_commit, None);

    scenario.send_as_captain(Request::Cancel).unwrap();
    assert_eq!(plan_recovery(&scenario.task, &abandoned).undelivered_commit, Some(commit("a1")));
}

#[test]
fn recovery_exports_nothing_from_a_host_that_never_had_the_worktree() {
    let mut scenario = Scenario::with_passed_check("a1");
    let abandoned = AbandonedAssignment { branch_state: None, ..abandon_host(&scenario.task) };
    scenario.send_as_captain(Request::Cancel).unwrap();
    assert_eq!(plan_recovery(&scenario.task, &abandoned).undelivered_commit, None);
}

#[test]
fn recovery_keeps_the_work_unless_the_captain_has_discarded_it() {
    let task = Scenario::with_passed_check("a1").task;
    let plan = plan_recovery(&task, &abandon_host(&task));
    assert!(plan.should_capture);
    assert!(!plan.should_discard);

    let plan = plan_recovery(&task, &AbandonedAssignment { discard: true, ..abandon_host(&task) });
    assert!(!plan.should_capture);
    assert!(plan.should_discard);
}
