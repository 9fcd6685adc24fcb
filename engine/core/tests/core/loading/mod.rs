//! Loading and validation of workflow files.

mod diagnostics;

use std::assert_matches;

use insta::assert_snapshot;
use qd_core::error::CommandError;
use qd_core::workflow::Inputs;
use serde_json::json;

use crate::scenario::{LOCAL_WORKFLOW, load_workflow};

fn format_load_errors(text: &str) -> String {
    format!("error: {}", load_workflow(text).unwrap_err())
}

#[test]
fn bom_and_crlf_do_not_change_workflow_hash() {
    let saved_on_windows = format!("\u{feff}\n{}", LOCAL_WORKFLOW.replace('\n', "\r\n"));
    assert_eq!(
        load_workflow(&saved_on_windows).unwrap().hash(),
        load_workflow(LOCAL_WORKFLOW).unwrap().hash()
    );
}

#[test]
fn extends_replaces_states_and_merges_other_keys() {
    let workflow =
        load_workflow("extends = 'local'\non.abort = 'abandoned'\n[states.checking]\non.go = 'landing'")
            .unwrap();
    assert_eq!(
        workflow.states["checking"].on.keys().map(qd_core::names::EventName::as_str).collect::<Vec<_>>(),
        ["go"]
    );
    assert_eq!(workflow.start.as_str(), "working");
    assert_eq!(workflow.on.len(), 1);
    assert_eq!(workflow.states["landing"], load_workflow(LOCAL_WORKFLOW).unwrap().states["landing"]);
}

/// Formats the load errors of each of `files`.
fn format_report(files: &[&str]) -> String {
    files.iter().map(|text| format_load_errors(text)).collect::<Vec<_>>().join("\n\n────\n\n")
}

const END_STATE: &str = "\nstates.end.end = 'done'";

/// Formats the load errors of workflows made of `states`, with the start state `a` and the end state `end`.
fn format_states_report(states: &[&str]) -> String {
    let files: Vec<_> = states.iter().map(|states| format!("start = 'a'\n{states}{END_STATE}")).collect();
    format_report(&files.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn reports_all_errors_together() {
    let file = "start = 'check'
[states.checking]
action = 'check'
class = 'review'
on.ok = 'publsh'
on.failed = 'fixing'
[states.fixing]
agent = '{{ breif }}'
on.done = 'checking'
[states.publish]
comand = 'make'
timeot = '1h'
[states.unused]
end = 'done'
[inputs.n]
type = 'integer'
default = 'one'
";
    assert_snapshot!(format_load_errors(file));
}

#[test]
fn reports_invalid_keys_and_values() {
    assert_snapshot!(format_report(&[
        "start = 'a'\n[states.a]\naction = 'lnad'",
        "start = 'a'\n[states.a]\non.go = [{ too = 'a' }]",
        "start = 'a'\n[states.a]\ntimeout = 'soon'",
        "start = 'a'\n[states.a\n",
        "",
        "extends = 'test'",
        "extends = 'nope'",
        "extends = 'local'\nbudget.cost = 0",
        "extends = 'local'\ninputs.size = { choices = ['s', 2], default = 'm' }",
    ]));
}

#[test]
fn reports_invalid_steps_and_options() {
    assert_snapshot!(format_states_report(&[
        "states.a = { agent = 'x', command = 'x', on.done = 'end' }",
        "states.a = { output = 'json', join = 'any', on.go = 'end' }",
        "states.a = { on.go = 'b', on.stop = 'end' }\nstates.b = {}",
        "states.a = { ask = 'Well?', timeout = '1h', on.timeout = 'end' }",
        "states.a = { end = 'done', on.go = 'end' }",
        "states.a = { sleep = 'a while', on.ok = 'end' }",
        "states.a = { retry.times = 1, on.go = 'end' }",
        "states.a = { command = 'x', retry = { times = 999, on = ['ok'] }, on.ok = 'end' }",
        "states.a = { command = 'x', retry = { times = 1, factor = 0.5 }, on.ok = 'end' }",
        "states.a = { command = 'x', retry = 3, on.ok = 'end' }",
        "states.a = { children = [], on.ok = 'end' }",
        "states.a = { children = { workflow = 'nope', after = ['api'] }, on.ok = 'end' }",
        "states.a = { children = [{ name = 'x', after = ['y'] }, { name = 'y', after = ['x'] }], on.ok = 'end' }",
    ]));
}

#[test]
fn reports_invalid_outcomes() {
    assert_snapshot!(format_states_report(&[
        "states.a = { command = 'x', on.done = 'end' }",
        "states.a = { command = 'x', on.success = 'end' }",
        "states.a = { command = 'x', on.ok = 'end', on.faild = 'end' }",
        "states.a = { agent = 'x', on.ok = 'end' }",
        "states.a = { on.go = 'end', on.timeout = 'end' }",
        "states.a.on.ok = 'end'",
        "states.a.on.checks-pased = 'end'",
        "states.a.on.go = [{ to = 'end' }, { to = 'a' }]",
    ]));
}

#[test]
fn reports_invalid_templates() {
    let with_question = |question: &str| {
        format!(
            "inputs.ticket = {{}}\nstates.a = {{ ask = '{question}', on.yes = 'in-review' }}\nstates.in-review.on.go = 'end'"
        )
    };
    let questions = [
        "{{ inputs.tiket }} {{ task.comit }} {{ last.outptu }} {{ item }}",
        "{{ results.plan.output }}",
        "{{ visits.in-review }}",
        "{{ brief | shout }}",
        "{% if %}",
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    ];
    assert_snapshot!(format_states_report(&questions.map(with_question).each_ref().map(String::as_str)));
}

#[test]
fn reports_invalid_flow() {
    assert_snapshot!(format_states_report(&[
        "states.a.on.go = 'end'\nstates.island.on.go = 'end'",
        "states.a.on = { go = 'b', stop = 'end' }\nstates.b.on.go = 'c'\nstates.c.on.go = 'b'",
        "states.a = { agent = 'x', on.done = 'b' }\nstates.b = { command = 'x', on.ok = 'end', on.failed = 'a' }",
        "on.failed = 'a'\nstates.a = { command = 'x', on.ok = 'end' }",
        "states.a = { command = 'x', on.ok = 'end', on.failed = [{ to = 'a', if = 'visits.a > 0' }] }",
        // The state that is counted is not on the loop.
        "states.a.on.go = 'b'\nstates.b = { command = 'x', on.ok = 'end', on.failed = [{ to = 'b', if = 'visits.a < 3' }] }",
    ]));
}

#[test]
fn accepts_loop_with_bound_or_wait() {
    for back_edge in [
        "[{ to = 'a', if = 'visits.a < inputs.tries' }]",
        "[{ to = 'end', if = 'visits.a >= 3' }, { to = 'a' }]",
        "[{ to = 'a', if = \"last.data.again and visits['a'] <= 3\" }]",
        "'b'\nstates.b = { sleep = '1m', on.ok = 'a' }",
        "'b'\nstates.b = { ask = 'Again?', on.yes = 'a' }",
        "'b'\nstates.b.on.go = 'a'",
    ] {
        let text = format!(
            "start = 'a'\ninputs.tries.type = 'integer'\nstates.a.command = 'x'\nstates.a.on.ok = 'end'\nstates.a.on.failed = {back_edge}{END_STATE}"
        );
        load_workflow(&text).unwrap_or_else(|problems| panic!("{problems}"));
    }
}

#[test]
fn rejects_oversized_or_deeply_nested_workflow() {
    let states: String = (0..501).map(|n| format!("states.s{n}.end = 'done'\n")).collect();
    let routes: String = (0..2501).map(|n| format!("on.e{n} = 'end'\n")).collect();
    for (text, expected) in [
        (states, "more than 500 states"),
        (format!("start = 'a'\n{routes}states.a = {{}}{END_STATE}"), "more than 5000 routes"),
        (format!("inputs.a.default = {}{}", "[".repeat(5000), "]".repeat(5000)), "recurs"),
        (
            format!(
                "start = 'a'\nstates.a = {{ ask = '{{{{ {}1{} }}}}', on.y = 'end' }}{END_STATE}",
                "(".repeat(5000),
                ")".repeat(5000)
            ),
            "over 200 parts",
        ),
    ] {
        assert!(
            format_load_errors(&text).contains(expected),
            "{expected}: {:.300}",
            format_load_errors(&text)
        );
    }
}

#[test]
fn inputs_are_typed_and_required_without_default() {
    let workflow =
        load_workflow("start = 'a'\nstates.a.end = 'done'\ninputs = { ticket = {}, tries.default = 3 }")
            .unwrap();
    let resolve = |given| {
        workflow.resolve_inputs(serde_json::from_value::<Inputs>(given).unwrap()).map(|inputs| json!(inputs))
    };
    assert_eq!(resolve(json!({ "ticket": "7" })), Ok(json!({ "ticket": "7", "tries": 3 })));
    assert_eq!(resolve(json!({ "ticket": "7", "tries": "5" })), Ok(json!({ "ticket": "7", "tries": 5 })));
    assert_matches!(resolve(json!({})), Err(CommandError::MissingInput(_)));
    assert_matches!(
        resolve(json!({ "ticket": "7", "tries": "many" })),
        Err(CommandError::InvalidInputType(..))
    );
    assert_matches!(resolve(json!({ "tiket": "7" })), Err(CommandError::UnknownInput { .. }));
}
