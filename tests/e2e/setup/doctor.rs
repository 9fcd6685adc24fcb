//! `qd doctor` verifies what settings, rules and workflows refer to.

use crate::common::{TestEnvironment, as_str, write_file};

/// Returns the subjects that `qd doctor` reports as broken, sorted.
fn get_failed_subjects(env: &TestEnvironment) -> Vec<String> {
    let entries: Vec<serde_json::Value> =
        serde_json::from_str(&env.try_run_qd("doctor --json").stdout).unwrap();
    let failed = entries.iter().filter(|entry| entry["ok"] == false);
    let mut subjects: Vec<_> = failed.map(|entry| as_str(&entry["subject"]).to_owned()).collect();
    subjects.sort();
    subjects
}

#[test]
fn broken_references_in_the_settings_are_reported() {
    let env = TestEnvironment::new("", "true");
    let top_level_config = "mate = { harness = 'typo', mcp.docs.command = ['missing'] }\nnotify.command = ['missing']\n\
               routing = { harness = 'codex', rules = '/missing.json' }\n\
               schedules.nightly = { cron = '0 0 29 2 *', brief = 'Work', workflow = 'typo' }";
    env.configure(
        top_level_config,
        "delivery = 'typo'\nteardown = ['missing']\nmcp.docs.command = ['missing']",
    );

    let expected = [
        "mate.harness",
        "mate.mcp.docs",
        "notify.command",
        "routing rules",
        "routing.harness",
        "schedule nightly",
        "web: delivery",
        "web: mcp.docs",
        "web: teardown",
    ];
    assert_eq!(get_failed_subjects(&env), expected);
}

#[test]
fn broken_references_in_rules_are_reported() {
    let env = TestEnvironment::new("", "true");
    let rules = r#"{ "default": { "harness": "typo" }, "rules": [
        { "class": "valid", "when": "A", "use": { "harness": "script" } },
        { "class": "uninstalled", "when": "B", "use": { "harness": "codex" } },
        { "class": "remote", "when": "C", "use": { "harness": "script" }, "host": "typo" } ] }"#;
    write_file(&env.home.join("config/crew-dispatch.json"), rules);

    assert_eq!(
        get_failed_subjects(&env),
        ["routing.harness", "rule default", "rule remote", "rule uninstalled"]
    );
}

#[test]
fn broken_references_in_workflows_are_reported() {
    let env = TestEnvironment::new("", "true");
    let steps = [
        ("class", "children = { brief = 'Child', class = 'typo' }"),
        ("harness", "children = { brief = 'Child', harness = 'typo' }"),
        ("program", "command = ['missing']"),
        ("project", "children = { brief = 'Child', project = 'typo' }"),
        ("template", "children = { brief = 'Child', project = '{{ brief }}' }"),
        ("valid", "command = ['git', 'status']"),
    ];
    for (name, step) in steps {
        env.write_workflow(
            name,
            &format!("start = 'a'\nstates.a = {{ {step}, on.ok = 'b' }}\nstates.b.end = 'done'"),
        );
    }
    env.write_workflow("invalid", "start = 'typo'");

    let expected = [
        "workflow class, state a",
        "workflow harness, state a",
        "workflow invalid",
        "workflow program, state a",
        "workflow project, state a",
    ];
    assert_eq!(get_failed_subjects(&env), expected);
}

#[test]
fn workflow_that_opens_pull_requests_needs_gh_and_a_remote() {
    let env = TestEnvironment::new("delivery = 'ship'", "true");
    env.write_workflow("ship", "extends = 'pr'");
    assert_eq!(get_failed_subjects(&env), ["gh", "web: delivery"]);
}

#[test]
fn local_workflow_with_pr_in_its_name_does_not_need_gh() {
    let env = TestEnvironment::new("delivery = 'no-pr'", "true");
    env.write_workflow("no-pr", "extends = 'local'");
    assert_eq!(get_failed_subjects(&env), [""; 0]);
}
