//! Simulates the actions of the captain and the mate.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use qd_core::command::{Command, Request};
use qd_core::decision::Decision;
use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::event::{DeliveryTarget, TaskSpec};
use qd_core::principal::Principal;
use qd_core::routing::{RoutingPlan, WorkerProfile};
use qd_core::settings::Settings;
use qd_core::task::Task;
use qd_core::workflow::{self, Workflow};
use qd_runtime::config::Config;
use qd_runtime::store::{PreparedTask, WriteRequest};

use super::Simulation;

pub const MAX_WORKERS: usize = 1;
pub const HOST_CAPACITY: usize = 2;

const LOCAL_WORKFLOW: &str = include_str!("../../../workflows/local.toml");
const DEPLOY_WORKFLOW: &str =
    "extends = 'local'\nstart = 'a'\nstates.a = { command = 'deploy', lock = 'l', on.ok = 'working' }";

static WORKFLOWS: LazyLock<[(Arc<Workflow>, TaskSpec); 3]> = LazyLock::new(|| {
    [
        ("local", LOCAL_WORKFLOW),
        ("pr", include_str!("../../../workflows/pr.toml")),
        ("deploying", DEPLOY_WORKFLOW),
    ]
    .map(|(name, text)| {
        let load_parent = |_: &_| Ok::<_, Diagnostic>(vec![Source::new("local", LOCAL_WORKFLOW)]);
        let workflow = workflow::load(Source::new(name, text), load_parent).unwrap();
        let spec = TaskSpec::new("Work".into(), name.parse().unwrap(), &workflow);
        (workflow.into(), spec)
    })
});

pub fn generate_config(rng: &mut Rng) -> Arc<Config> {
    let text = format!(
        "max-workers = {MAX_WORKERS}\nhosts.box = {{ ssh = 'box', capacity = {HOST_CAPACITY}, labels = ['remote'] }}\n\
         projects.web = {{ path = '/web', check = 'check', auto-merge = {} }}",
        rng.u8(..4) == 0
    );
    Config::parse(&Source::new("config.toml", &text)).unwrap().into()
}

impl Simulation {
    pub(super) fn add_task(&mut self, index: usize) {
        let (workflow, spec) = WORKFLOWS[self.rng.usize(..WORKFLOWS.len())].clone();
        let destination = DeliveryTarget {
            project: "web".parse().unwrap(),
            target: "main".parse().unwrap(),
            branch: format!("qd/t{index}").parse().unwrap(),
            uses_existing_branch: false,
            forge: None,
            closes_issue: None,
            root_commit: None,
            mirror: None,
        };
        let has_dependency = index > 0 && self.should_inject_fault(20);
        let spec = TaskSpec {
            after: if has_dependency { vec!["t0".parse().unwrap()] } else { Vec::new() },
            destination: Some(destination),
            plan: Some(RoutingPlan::from_worker(WorkerProfile::new("claude".parse().unwrap()))),
            host: self.should_inject_fault(40).then(|| "remote".parse().unwrap()),
            ..spec
        };
        let settings = Settings { project: Some(self.config.projects[0].to_settings()), harness: None };
        let prepared_task = PreparedTask {
            id: format!("t{index}").parse().unwrap(),
            spec,
            workflow,
            settings: settings.into(),
        };
        self.daemon().batch.push(WriteRequest::AddTask(prepared_task.into(), Principal::Captain));
        self.commit();
    }

    /// Sends a random request, valid or not. The mate also attempts actions that only the captain may take.
    pub(super) fn send_random_request(&mut self, task: &Task) {
        let (actor, request) = match self.rng.u8(..20) {
            0 => (Principal::Captain, Request::Cancel),
            1..4 => (Principal::Captain, Request::Hold),
            4..7 => (Principal::Captain, Request::Steer { text: "Add a test".into() }),
            7..9 => (Principal::Mate, Request::Interrupt),
            9..11 => (Principal::Mate, Request::Relaunch { note: None }),
            11..14 => (Principal::Captain, Request::Revise { text: "More".into() }),
            _ => (Principal::Mate, Request::Approve { commit: None }),
        };
        self.send_command(task, Command::Request(actor, request));
    }

    /// Releases or resumes `task`, or answers its decision. The request may arrive after the task
    /// has changed.
    pub(super) fn unblock_task(&mut self, task: &Task) {
        let answer =
            |text: &str| Request::Answer { text: text.into(), decision_seq: Some(task.decision_seq) };
        let request = match &task.decision {
            _ if task.held => Request::Release { capture_worktree: self.rng.bool() },
            _ if task.crew.is_interrupted() => Request::Resume,
            None => return,
            Some(Decision::Merge { commit }) => {
                self.environment.approved_commits.insert(self.environment.original_commit(commit).clone());
                Request::Approve { commit: Some(commit.to_string()) }
            }
            Some(Decision::UnknownOutcome {}) => {
                self.environment.deployments.entry(task.id.clone()).or_default().allowed_retry_count += 1;
                answer("retry")
            }
            Some(decision) => {
                let choices = decision.choices();
                let choice =
                    &choices[if self.should_inject_fault(15) { self.rng.usize(..choices.len()) } else { 0 }];
                self.environment.host_move_count += u64::from(choice == "local");
                answer(choice)
            }
        };
        self.send_command(task, Command::Request(Principal::Captain, request));
    }
}
