//! `qd workflow`, the examples, and every workflow in the manual.

use insta::assert_snapshot;

use crate::common::{TestEnvironment, as_array, as_str, assert_contains, read_file, write_file};

#[test]
fn copied_built_in_workflows_pass_their_tests() {
    let env = TestEnvironment::without_project();
    for workflow in as_array(&env.run_qd_json("workflow ls")) {
        let name = as_str(&workflow["name"]);
        env.run_qd(&format!("workflow new my-{name} --from {name}"));
        assert_contains(&env.run_qd(&format!("workflow test my-{name}")), "✓");
    }
    assert_eq!(as_array(&env.run_qd_json("workflow check")).len(), 11);
    assert_contains(&env.run_qd_expect_error("workflow new my-job"), "already exists");
    assert_eq!(env.run_qd_json("status")["running"], false);
    assert_contains(&env.run_qd_expect_error("add x -w plan"), "qd workflow new plan --from plan");
}

#[test]
fn documented_workflows_are_valid() {
    let env = TestEnvironment::without_project();
    let mut workflow_count = 0;
    let mut case_file_count = 0;
    for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap() {
        for block in read_file(&page.unwrap().path())
            .split("```toml\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
        {
            if block.contains("[[case]]") {
                write_file(&env.home.join("workflows/tests/example.toml"), block);
                env.run_qd("workflow test example");
                case_file_count += 1;
            } else if block.contains("[states.") {
                env.write_workflow("example", block);
                env.run_qd("workflow check example");
                workflow_count += 1;
            } else {
                write_file(
                    &env.home.join("config/config.toml"),
                    &block.replace(
                        "[projects.web]\n",
                        if block.contains("path =") {
                            "[projects.web]\n"
                        } else {
                            "[projects.web]\npath = '/'\n"
                        },
                    ),
                );
                let output = env.try_run_qd("project ls");
                assert!(
                    output.code == Some(0) || output.stderr.contains("there is no project `web`"),
                    "{block}\n{output:?}"
                );
            }
        }
    }
    assert!(workflow_count >= 3, "the manual has {workflow_count} workflows");
    assert!(case_file_count >= 1, "the manual has no test cases");
}

#[test]
fn failing_case_reports_actual_state() {
    let env = TestEnvironment::without_project();
    let format_case = |steps: &str| format!("[[case]]\nname = 'x'\nsteps = [{steps}]\nends-in = 'merged'\n");
    let cases = [
        "{ in = 'working', on = 'done' }",
        "{ in = 'working', on = 'done' }, { in = 'landing', on = 'ok' }",
        "{ in = 'working', on = 'dnoe' }",
        "{ in = 'working', on = 'failed' }",
        "{ in = 'working', on = 'done', says = 'Please' }",
    ];
    write_file(&env.repo.join("cases.toml"), &cases.map(format_case).concat());
    assert_snapshot!(env.run_qd_expect_error("workflow test local cases.toml"));
}

#[test]
fn check_json_includes_line_of_problem() {
    let env = TestEnvironment::without_project();
    write_file(&env.repo.join("ship.toml"), "\u{feff}extends = 'local'\r\n\r\non.stop = 'abandonned'\r\n");
    let output = env.try_run_qd("workflow check ship.toml --json");
    let problem = &serde_json::from_str::<serde_json::Value>(&output.stdout).unwrap()[0]["problems"][0];
    assert_eq!(output.code, Some(1));
    assert_eq!(problem["line"], 3);
    assert_eq!(problem["help"], "did you mean `abandoned`?");
}

#[test]
fn graph_escapes_text_in_each_format() {
    let env = TestEnvironment::without_project();
    env.write_workflow(
        "ship",
        r#"start = "build"
           on.abort = "end"
           states.build = { command = 'echo "<b>" & \x', retry.times = 2, on.ok = "end", on.failed = [{ to = "fix", if = "visits.fix < 2" }, { to = "end" }] }
           states.fix = { agent = "Fix it", timeout = "1h", on.done = "build" }
           states.end.end = "done""#,
    );
    assert_snapshot!(
        ["text", "mermaid", "dot"]
            .map(|format| env.run_qd(&format!("workflow graph ship -f {format}")))
            .join("\n\n")
    );
    assert_contains(&env.run_qd("workflow graph ship -f svg"), "echo &quot;&lt;b&gt;&quot; &amp;");
}

#[test]
fn schema_accepts_shipped_workflows() {
    let env = TestEnvironment::without_project();
    let validator = jsonschema::validator_for(&env.run_qd_json("workflow schema")).unwrap();
    let is_valid = |text: &str| validator.is_valid(&toml::from_str(text).unwrap());
    for workflow in as_array(&env.run_qd_json("workflow ls")) {
        assert!(is_valid(&env.run_qd(&format!("workflow show {}", as_str(&workflow["name"])))), "{workflow}");
    }
}

#[test]
fn schema_rejects_invalid_workflows() {
    let env = TestEnvironment::without_project();
    let validator = jsonschema::validator_for(&env.run_qd_json("workflow schema")).unwrap();
    for text in ["states.a.timeot = '1h'", "states.a.action = 'lnad'", "on.x = 3"] {
        assert!(!validator.is_valid(&toml::from_str(text).unwrap()), "{text}");
    }
}

#[test]
fn upgrade_moves_only_compatible_tasks() {
    let env = TestEnvironment::without_project();
    let write_flow = |gate: &str, extra_keys: &str| {
        let job = format!("states.job = {{ command = 'await $QD_TASK; false', on.ok = 'end' {extra_keys} }}");
        env.write_workflow("flow", &format!("start = 'a'\nstates.a.on = {{ wait = '{gate}', run = 'job' }}\nstates.{gate}.on.go = 'end'\n{job}\nstates.end.end = 'done'"));
    };
    write_flow("old", "");
    for (id, signal) in [("gone", "wait"), ("blocked", "run"), ("running", "run")] {
        env.run_qd(&format!("add x --id {id} -w flow"));
        env.run_qd(&format!("signal {id} {signal}"));
    }
    env.release_barrier("blocked");
    env.wait_for_decision("blocked", "unhandled");
    write_flow("new", ", on.failed = 'end'");
    assert_contains(&env.try_run_qd("workflow upgrade --dry-run").stdout, "blocked would move");
    assert_eq!(env.count_events("", "upgraded"), 0);
    assert_contains(
        &env.try_run_qd("workflow upgrade flow").stdout,
        "gone keeps its old `flow`: its state `old` no longer exists",
    );
    env.kill_daemon();
    env.release_barrier("running");
    for id in ["blocked", "running"] {
        env.wait_for_status(id, "done");
    }
    assert_eq!(env.run_qd_json("signal gone go")["status"], "done");
    env.run_qd("verify");
}

#[test]
fn upgrade_that_loses_result_or_answer_is_rejected() {
    let env = TestEnvironment::without_project();
    let write_flow = |result: &str, choice: &str| {
        let states = format!(
            "a = {{ result = '{result}', on.go = 'b' }}, b = {{ ask = 'Well?', on.{choice} = 'c' }}, c.end = 'done'"
        );
        env.write_workflow("flow", &format!("start = 'a'\nstates = {{ {states} }}"));
    };
    write_flow("x", "yes");
    for line in ["add x --id t -w flow", "signal t go", "hold t", "answer t yes"] {
        env.run_qd(line);
    }
    write_flow("y", "yes");
    assert_contains(&env.try_run_qd("workflow upgrade").stdout, "would have stored the result `y`");
    write_flow("x", "ship");
    assert_contains(&env.try_run_qd("workflow upgrade").stdout, "is in progress");
}
