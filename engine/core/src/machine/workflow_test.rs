//! Runs workflow tests. Scripted events pass through the real guards, retries and templates, and no job runs.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;

use super::{children, transitions};
use crate::branch_state::BranchState;
use crate::cause::{Cause, WorkflowEvent};
use crate::decision::Decision;
use crate::diagnostic::{Diagnostic, Source, suggest_name};
use crate::event::{Event, EventEnvelope, Input, Transition};
use crate::names::{Commit, EventName, Seq, StateName};
use crate::principal::Principal;
use crate::run::result::CommitRange;
use crate::task::{GitState, PullRequestState, Task};
use crate::task_spec::{DeliveryTarget, TaskSpec};
use crate::template;
use crate::text::{Origin, Text};
use crate::workflow::{Action, Inputs, Step, WakeTime, Workflow, outcome};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestFile {
    #[serde(rename = "case")]
    cases: Vec<TestCase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct TestCase {
    name: Spanned<String>,
    brief: Option<String>,
    #[serde(default)]
    inputs: Inputs,
    #[serde(default)]
    steps: Vec<Spanned<TestStep>>,
    #[serde(rename = "ends-in")]
    expected_state: Spanned<StateName>,
}

/// An event, and the state that the task must be in when it occurs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestStep {
    #[serde(rename = "in")]
    state: StateName,
    on: EventName,
    #[serde(default)]
    output: String,
    #[serde(default)]
    data: Value,
    /// Whether the task has a change from this step on. The default for an agent step is `true`.
    changed: Option<bool>,
    /// Text that the step's prompt, question or child briefs must contain.
    #[serde(rename = "says")]
    expected_text: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct TestResult {
    pub name: String,
    /// The states that the task entered, in order.
    pub path: Vec<StateName>,
    pub failure: Option<Diagnostic>,
}

/// Runs every test case in `source` against `workflow`.
pub fn run_tests(workflow: &Workflow, source: &Source) -> Result<Vec<TestResult>, Diagnostic> {
    let TestFile { cases } = source.parse()?;
    let run = |case: TestCase| {
        let mut path = Vec::new();
        let failure = run_case(workflow, source, &case, &mut path).err();
        TestResult { name: case.name.into_inner(), path, failure }
    };
    Ok(cases.into_iter().map(run).collect())
}

fn run_case(
    workflow: &Workflow,
    source: &Source,
    case: &TestCase,
    path: &mut Vec<StateName>,
) -> Result<(), Diagnostic> {
    let inputs = workflow
        .resolve_inputs(case.inputs.clone())
        .map_err(|error| source.create_diagnostic(case.name.span(), &error.to_string(), None))?;
    let mut runner = TestRunner::new(workflow, case.brief.as_deref().unwrap_or(case.name.get_ref()), inputs);
    path.push(runner.task.state.clone());
    for test_step in &case.steps {
        runner.run_step(test_step.get_ref()).map_err(|(message, help)| {
            source.create_diagnostic(test_step.span(), &message, help.as_deref())
        })?;
        path.push(runner.task.state.clone());
    }
    let result = runner.expect_state(case.expected_state.get_ref()).and_then(|()| runner.render_step());
    result.map(drop).map_err(|(message, help)| {
        source.create_diagnostic(case.expected_state.span(), &message, help.as_deref())
    })
}

struct TestRunner<'a> {
    workflow: &'a Workflow,
    task: Task,
}

/// An error message and optional help text.
type TestFailure = (String, Option<String>);

fn create_envelope(event: Event) -> EventEnvelope {
    EventEnvelope {
        seq: Seq(1),
        at: Timestamp::UNIX_EPOCH,
        task: Some(parse_sample("test")),
        actor: Principal::Captain,
        event,
    }
}

fn parse_sample<T: std::str::FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| unreachable!("the samples are valid"))
}

impl<'a> TestRunner<'a> {
    fn new(workflow: &'a Workflow, brief: &str, inputs: Inputs) -> Self {
        let destination = DeliveryTarget {
            project: parse_sample("web"),
            target: parse_sample("main"),
            branch: parse_sample("qd/test"),
            uses_existing_branch: false,
            forge: None,
            closes_issue: None,
            root_commit: None,
            mirror: None,
        };
        let spec = TaskSpec {
            inputs,
            destination: workflow.needs_project().then_some(destination),
            ..TaskSpec::new(brief.to_owned(), parse_sample("test"), workflow)
        };
        let task = Task::from_briefed_event(&create_envelope(Event::Input(Input::Briefed(Arc::new(spec)))))
            .expect("the event is `Briefed`");
        let mut runner = Self { workflow, task };
        runner.apply(transitions::enter_state(&runner.task, workflow, &workflow.start, Cause::Start));
        runner
    }

    fn apply(&mut self, transition: Transition) {
        self.task.apply(&create_envelope(Event::Transition(transition)));
    }

    fn expect_state(&self, state: &StateName) -> Result<(), TestFailure> {
        let entry_help = self.task.last.name().map(|event| format!("it entered that state on `{event}`"));
        if self.task.state == *state {
            Ok(())
        } else {
            Err((format!("the task is in `{}`, not `{state}`", self.task.state), entry_help))
        }
    }

    /// Renders the prompt, question or child briefs of the current step.
    fn render_step(&self) -> Result<String, TestFailure> {
        let render = |text| {
            template::render(text, &self.task.variables(self.workflow, &self.task.last))
                .map_err(|error| error.to_string())
        };
        let rendered = match &self.workflow.states[&self.task.state].step {
            Step::Agent { prompt: text, .. } | Step::Ask { question: text } => render(text),
            Step::Sleep { until } => super::step::resolve_wake_time(&self.task, self.workflow, until)
                .map(|_: WakeTime| String::new())
                .map_err(|error| error.to_string()),
            Step::Children(step) => children::plan_children(&self.task, self.workflow, step)
                .map(|entries| {
                    entries.into_iter().map(|entry| entry.plan.brief).collect::<Vec<_>>().join("\n")
                })
                .map_err(|error| error.to_string()),
            Step::Wait | Step::Command { .. } | Step::Action(_) | Step::End(_) => Ok(String::new()),
        };
        rendered
            .map_err(|error| (format!("the step of `{}` cannot be prepared: {error}", self.task.state), None))
    }

    fn run_step(&mut self, test_step: &TestStep) -> Result<(), TestFailure> {
        self.expect_state(&test_step.state)?;
        let rendered = self.render_step()?;
        if let Some(expected) =
            test_step.expected_text.as_ref().filter(|expected| !rendered.contains(*expected))
        {
            return Err((
                format!("the step does not say {expected:?}"),
                Some(format!("it says:\n{rendered}")),
            ));
        }
        let cause = self.build_cause(test_step)?;
        self.apply_stub_results(test_step);
        let transition = match cause {
            Cause::Outcome(create_event) => {
                transitions::resolve_with_retry(&self.task, self.workflow, Cause::Outcome, create_event)
            }
            cause => transitions::resolve_transition(&self.task, self.workflow, cause),
        };
        match transition {
            Transition::DecisionRaised(Decision::Fault(fault)) => Err((fault.summary, Some(fault.detail))),
            Transition::DecisionRaised(_) => {
                Err((format!("no transition takes `{}` out of `{}`", test_step.on, test_step.state), None))
            }
            transition => {
                self.apply(transition);
                Ok(())
            }
        }
    }

    fn build_cause(&self, test_step: &TestStep) -> Result<Cause, TestFailure> {
        let state = &self.workflow.states[&test_step.state];
        let name = test_step.on.clone();
        let create_event = |origin| WorkflowEvent {
            name: name.clone(),
            output: Text::new(origin, &test_step.output),
            data: test_step.data.clone(),
        };
        let is_choice = state.choices().any(|choice| *choice == name);
        Ok(match state.step {
            Step::Ask { .. } if is_choice => Cause::Choice(self.task.last.with_name(name)),
            Step::Agent { .. } if is_choice || outcome::is_raised(state, &name) => {
                Cause::Outcome(create_event(Origin::Worker))
            }
            _ if outcome::is_raised(state, &name) => Cause::Outcome(create_event(match state.step {
                _ if name.as_str() == outcome::REJECTED => Origin::Captain,
                Step::Action(_) => Origin::Check,
                Step::Children(_) => Origin::Children,
                _ => Origin::Command,
            })),
            _ if outcome::can_occur(state, &name) && outcome::is_reserved(&name) => {
                Cause::Forge(create_event(Origin::Forge))
            }
            _ if outcome::can_occur(state, &name)
                && self.workflow.events(&test_step.state).any(|event| *event == name) =>
            {
                Cause::Signal { index: 0, name, data: test_step.data.clone() }
            }
            _ => {
                let help = suggest_name(
                    name.as_str(),
                    self.workflow.events(&test_step.state).map(EventName::as_str),
                );
                return Err((format!("`{name}` cannot happen in `{}`", test_step.state), help));
            }
        })
    }

    /// Sets stub values for the commit and the pull request that the step would produce.
    fn apply_stub_results(&mut self, test_step: &TestStep) {
        let step = &self.workflow.states[&test_step.state].step;
        if let Some(changed) = test_step.changed.or(matches!(step, Step::Agent { .. }).then_some(true)) {
            let base: Commit = parse_sample(&"a".repeat(40));
            let commit = parse_sample(&"b".repeat(40));
            let head = CommitRange { commit, base: base.clone(), is_empty: !changed, needs_signing: false };
            self.task.git_state = GitState::new(Some(BranchState { head, ..BranchState::new(&base, None) }));
        }
        if *step == Step::Action(Action::OpenPr) && test_step.on.as_str() == outcome::OK {
            self.task.pr = Some(PullRequestState::new(
                parse_sample("https://github.com/owner/web/pull/1"),
                Timestamp::UNIX_EPOCH,
            ));
        }
    }
}
