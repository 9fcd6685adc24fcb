//! A test fixture that drives one task with commands.

use std::assert_matches;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use qd_core::command::{Command, InternalCommand, Request};
use qd_core::decision::Decision;
use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::error::CommandError;
use qd_core::event::{DeliveryTarget, Event, EventEnvelope, Input, Signal, TaskSpec};
use qd_core::machine::{self, Context};
use qd_core::names::{Commit, Seq};
use qd_core::principal::Principal;
use qd_core::routing::{RoutingPlan, WorkerProfile};
use qd_core::run::job::{HostJob, Job, RoutingJob, WorktreeJob};
use qd_core::run::result::{
    CommandStatus, CommitRange, GitResult, HostResult, Report, ReportStatus, RoutingResult, RunResult,
    TurnResult, TurnStatus, WorktreeResult,
};
use qd_core::settings::{CommandLine, Harness, PrSettings, Project, Protocol, Settings};
use qd_core::task::{Lease, Task};
use qd_core::workflow::{self, Workflow};
use serde_json::Value;

pub const LOCAL_WORKFLOW: &str = include_str!("../../../../workflows/local.toml");
pub const PR_WORKFLOW: &str = include_str!("../../../../workflows/pr.toml");

pub fn load_workflow(text: &str) -> Result<Workflow, Diagnostic> {
    workflow::load(Source::new("test.toml", text), |name| match name.as_str() {
        "local" => Ok(vec![Source::new("local.toml", LOCAL_WORKFLOW)]),
        "pr" => Ok(vec![Source::new("pr.toml", PR_WORKFLOW)]),
        "test" => Ok(vec![Source::new("test.toml", text)]),
        _ => Ok(Vec::new()),
    })
}

/// Returns a commit whose hash starts with `name`.
pub fn commit(name: &str) -> Commit {
    format!("{name:0<40}").parse().unwrap()
}

pub fn create_range(name: &str, base: &str) -> CommitRange {
    CommitRange { commit: commit(name), base: commit(base), is_empty: false, needs_signing: false }
}

pub fn create_report(status: ReportStatus, text: &str) -> Report {
    Report { status, text: text.into(), outcome: None, data: Value::Null }
}

/// Returns the successful result of a lease, route or dispatch `job`, or `None` for any other job.
pub fn get_default_dispatch_result(task: &Task, job: &Job) -> Option<RunResult> {
    let plan = task.spec.plan.clone()?;
    let harness = Harness {
        protocol: Protocol::Plain,
        command: CommandLine::from_argv("crew", &[]),
        provider: None,
        attach: None,
        stall_timeout: Duration::from_secs(60),
    };
    match job {
        Job::Host(HostJob::AcquireLease) => {
            Some(RunResult::Host(HostResult::Leased(Lease { port: Some(10_000), name: "qd_t".into() })))
        }
        Job::Routing(RoutingJob::Route { class }) => Some(RunResult::Routing(RoutingResult::Routed {
            class: class.clone(),
            plan,
            reason: String::new(),
        })),
        Job::Routing(RoutingJob::Dispatch { class }) => Some(RunResult::Routing(RoutingResult::Dispatched {
            worker: task.crew.get_session(class.as_ref())?.current_worker().clone(),
            harness,
            slot: None,
            explanation: None,
        })),
        _ => None,
    }
}

pub struct Scenario {
    pub workflow: Workflow,
    pub settings: Arc<Settings>,
    pub now: Timestamp,
    pub task: Task,
    pub log: Vec<EventEnvelope>,
    /// Whether a queued task is admitted immediately.
    pub has_capacity: bool,
    /// Whether route and dispatch jobs succeed immediately.
    pub has_quota: bool,
}

impl Scenario {
    pub fn new(workflow: &str) -> Self {
        Self::create("t", Seq(0), workflow, &[])
    }

    /// Applies `input` directly, without the command that would normally cause it.
    pub fn apply_input(&mut self, input: Input) {
        let envelope = EventEnvelope {
            seq: self.task.updated.seq.next(),
            at: self.now,
            task: Some(self.task.id.clone()),
            actor: Principal::Engine,
            event: Event::Input(input),
        };
        self.task.apply(&envelope);
        self.log.push(envelope);
    }

    /// Replays the log as if the task had been created with `candidates` in its routing plan.
    pub fn set_candidates(&mut self, candidates: Vec<WorkerProfile>) {
        let Event::Input(Input::Briefed(spec)) = &mut self.log[0].event else {
            panic!("the first event is not `Briefed`")
        };
        Arc::make_mut(spec).plan.as_mut().unwrap().candidates = candidates;
        let mut task = None;
        for envelope in &self.log {
            Task::fold(&mut task, envelope);
        }
        self.task = task.unwrap();
    }

    /// Creates task `id` after the event `head`. Its project has a check and no `auto-merge`.
    pub fn create(id: &str, head: Seq, workflow: &str, after: &[&str]) -> Self {
        let workflow = load_workflow(workflow).unwrap();
        let project = workflow.needs_project().then(|| Project {
            path: "/repo".into(),
            renamed_target: None,
            auto_merge: false,
            check: Some(CommandLine::from_argv("check", &[])),
            setup: None,
            teardown: None,
            copy: Vec::new(),
            timeout: Duration::from_secs(60),
            permissions: Default::default(),
            mcp: Default::default(),
            sandbox: Default::default(),
            allow: Default::default(),
            allow_setup: Default::default(),
            env: Default::default(),
            services: None,
            host: None,
            pr: PrSettings { ci_grace_period: Duration::from_secs(120), ..PrSettings::default() },
        });
        let destination = || DeliveryTarget {
            project: "web".parse().unwrap(),
            target: "main".parse().unwrap(),
            branch: "qd/t".parse().unwrap(),
            uses_existing_branch: false,
            forge: None,
            closes_issue: None,
            root_commit: None,
            mirror: None,
        };
        let spec = TaskSpec {
            inputs: workflow.resolve_inputs(Default::default()).unwrap(),
            after: after.iter().map(|id| id.parse().unwrap()).collect(),
            destination: project.is_some().then(destination),
            plan: Some(RoutingPlan::from_worker(WorkerProfile::new("crew".parse().unwrap()))),
            ..TaskSpec::new("Add a flag".into(), "test".parse().unwrap(), &workflow)
        };
        let settings = Arc::new(Settings { project, harness: None });
        let now = Timestamp::UNIX_EPOCH;
        let context = Context { workflow: &workflow, now, head, settings: &settings };
        let accepted = machine::create_task(id.parse().unwrap(), spec, Principal::Captain, &context).unwrap();
        let mut scenario = Self {
            workflow,
            settings,
            now,
            task: accepted.task,
            log: accepted.envelopes,
            has_capacity: true,
            has_quota: true,
        };
        scenario.complete_dispatch();
        scenario
    }

    /// Creates a task whose first turn has just started.
    pub fn in_agent_step(workflow: &str) -> Self {
        let mut task = Self::new(workflow);
        task.send_internal(InternalCommand::Admit);
        task.finish_run(RunResult::Worktree(WorktreeResult::Prepared {
            commit: commit("ba5e"),
            inherited: None,
            warnings: Vec::new(),
        }));
        task
    }

    /// Creates a task of the `local` workflow whose commit `name` has passed the check.
    pub fn with_passed_check(name: &str) -> Self {
        let mut task = Self::in_agent_step(LOCAL_WORKFLOW);
        task.commit_as_worker(name);
        task.finish_check(CommandStatus::Ok);
        task
    }

    pub fn configure(&mut self, edit: impl FnOnce(&mut Project)) {
        edit(Arc::make_mut(&mut self.settings).project.as_mut().unwrap());
    }

    pub fn send(&mut self, command: Command) -> Result<(), CommandError> {
        let context = Context {
            workflow: &self.workflow,
            now: self.now,
            head: self.task.updated.seq,
            settings: &self.settings,
        };
        let accepted = machine::decide(&self.task, command, &context)?;
        self.task = accepted.task;
        self.log.extend(accepted.envelopes);
        if self.has_capacity && self.task.queued_resource().is_some() {
            self.send_internal(InternalCommand::Admit);
        }
        self.complete_dispatch();
        Ok(())
    }

    fn complete_dispatch(&mut self) {
        let job = self.job().filter(|job| self.has_quota || *job == Job::Host(HostJob::AcquireLease));
        if let Some(result) = job.and_then(|job| get_default_dispatch_result(&self.task, &job)) {
            self.finish_run(result);
        }
    }

    pub fn send_internal(&mut self, command: InternalCommand) {
        self.send(Command::InternalCommand(command)).unwrap();
    }

    pub fn send_as_captain(&mut self, request: Request) -> Result<(), CommandError> {
        self.send(Command::Request(Principal::Captain, request))
    }

    pub fn approve_merge(&mut self) {
        self.send_as_captain(Request::Approve { commit: None }).unwrap();
    }

    pub fn answer_decision(&mut self, text: &str) {
        self.send_as_captain(Request::Answer { text: text.into(), decision_seq: None }).unwrap();
    }

    pub fn send_signal(&mut self, name: &str, data: Value) -> Result<(), CommandError> {
        self.send_as_captain(Request::Signal(Signal { name: name.parse().unwrap(), data, key: None }))
    }

    pub fn finish_run(&mut self, result: RunResult) {
        self.send_internal(InternalCommand::FinishRun { run: self.task.run.as_ref().unwrap().id, result });
    }

    pub fn finish_turn(&mut self, status: TurnStatus, report: Option<Report>) {
        assert_matches!(self.job(), Some(Job::Worktree(WorktreeJob::Turn { .. })));
        self.finish_run(RunResult::Worktree(WorktreeResult::TurnEnded(TurnResult {
            status,
            report,
            last_message: "Last words".into(),
            duration: Duration::from_secs(60),
            usage: Default::default(),
            conversation_cost: None,
            rate_limit: None,
            windows: Vec::new(),
        })));
    }

    pub fn commit_as_worker(&mut self, name: &str) {
        self.finish_turn(TurnStatus::Completed, None);
        self.finish_run(RunResult::Git(GitResult::Committed {
            range: create_range(name, "ba5e"),
            warnings: Vec::new(),
        }));
    }

    pub fn finish_turn_without_changes(&mut self, report: Option<Report>) {
        self.finish_turn(TurnStatus::Completed, report);
        self.finish_run(RunResult::Worktree(WorktreeResult::Unchanged { warnings: Vec::new() }));
    }

    pub fn finish_check(&mut self, status: CommandStatus) {
        let Some(Job::Worktree(WorktreeJob::Check { commit })) = self.job() else {
            panic!("no check is running: {:?}", self.job())
        };
        self.finish_run(RunResult::Worktree(WorktreeResult::Checked {
            commit,
            command: self.task.settings.check().unwrap().clone(),
            status,
            output: "2 tests failed".into(),
            modified_files: Vec::new(),
        }));
    }

    /// Advances the clock by `minutes` and fires the timer.
    pub fn advance_minutes(&mut self, minutes: u64) {
        self.now += Duration::from_secs(60 * minutes);
        self.send_internal(InternalCommand::Expire);
    }

    pub fn job(&self) -> Option<Job> {
        self.task.run.as_ref().map(|run| run.job.clone())
    }

    pub fn state(&self) -> &str {
        self.task.state.as_str()
    }

    pub fn decision(&self) -> Option<Decision> {
        self.task.decision.clone()
    }

    pub fn render_prompt(&self, template: &str) -> String {
        qd_core::template::render(template, &self.task.variables(&self.workflow, &self.task.last)).unwrap()
    }
}
