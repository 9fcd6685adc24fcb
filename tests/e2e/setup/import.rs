//! `qd import`, in both dialects.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::common::github::{GitHubTestEnvironment, RECORDING_WORKER, REPOSITORY_URL};
use crate::common::{TestEnvironment, as_array, as_str, assert_contains, read_file, wait_until, write_file};

/// Writes `files` into the directory `old`, which the tests import.
fn write_old_home(env: &TestEnvironment, files: &[(&str, &str)]) {
    for (name, content) in files {
        write_file(&env.root.join("old").join(name), content);
    }
}

/// Returns the path and the content of every entry in the directory `old`.
fn read_old_home(env: &TestEnvironment) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut entries = BTreeMap::new();
    qd_system::files::walk_directory(&env.root.join("old"), &mut |path, _| {
        entries.insert(path.to_owned(), std::fs::read(path).unwrap_or_default());
        Ok(())
    })
    .unwrap();
    entries
}

fn list_unused_lines(plan: &Value) -> Vec<String> {
    as_array(&plan["unused"])
        .iter()
        .map(|entry| format!("{}:{}", as_str(&entry["file"]), entry["line"]))
        .collect()
}

#[test]
fn firstmate_home_is_imported_once() {
    let env = TestEnvironment::without_project();
    env.write_script("bin/worker", r#"cat > "$MARKS/$QD_TASK"; touch $QD_TASK"#);
    write_file(
        &env.home.join("config/config.toml"),
        "default-harness = 'script'\nharnesses.script.command = ['worker']\n",
    );
    env.run_shell("git clone -q . ../old/projects/shop; cd ../old/projects/shop; git config user.name Captain; git config user.email c@example.invalid
        git remote remove origin; git switch -qc fm/cart-x1; touch begun; git add .; git commit -qm Begun; git switch -q main");
    let backlog = "\u{feff}# Backlog\r\n\r\n## In flight\r\n- [ ] cart-x1 - Répare the cart (repo: shop, since 2030-01-02)\r\n\
        \r\n## Queued\r\n- [ ] tax-x2 - Add tax (repo: shop) blocked-by: cart-x1 - needs the totals\r\n\
        - [ ] why-x3 - Why is it slow (repo: shop, kind: scout) (hold: after the sale)\r\nRemember the milk\r\n\
        - [ ] lost-x4 - Elsewhere (repo: gone)\r\n\r\n## Done\r\n- [x] logo-x0 - New logo (merged 2030-01-01)\r\n";
    write_old_home(
        &env,
        &[
            (
                "data/projects.md",
                "-\u{a0}shop [local-only +yolo] - The shop\r- gone [direct-PR] - Not cloned\n",
            ),
            ("data/backlog.md", backlog),
            ("data/cart-x1/brief.md", "Totals are off by a cent."),
            ("state/cart-x1.meta", "yolo=off\n"),
            ("data/captain.md", "Never touch billing."),
            (
                "config/crew-dispatch.json",
                r#"{ "rules": [{ "when": "Anything", "use": { "harness": "script" } }] }"#,
            ),
        ],
    );
    let before = read_old_home(&env);

    let output = env.try_run_qd("import ../old");
    for expected in [
        "local-only → local",
        "+yolo → auto-merge",
        "no longer an instruction",
        "data/backlog.md:9: it is not a backlog item",
    ] {
        assert_contains(&output.stdout, expected);
    }
    assert_eq!(output.code, Some(1));
    assert!(!env.home.join("data").exists());

    let plan = env.run_qd_json("import ../old --yes");
    assert_eq!(
        list_unused_lines(&plan),
        ["data/projects.md:2", "data/backlog.md:9", "data/backlog.md:13", "data/backlog.md:10"]
    );
    let [cart, tax, why] = ["cart-x1", "tax-x2", "why-x3"].map(|id| env.run_qd_json(&format!("show {id}")));
    assert_eq!(cart["title"], json!("Répare the cart"));
    assert_eq!(tax["after"], json!(["cart-x1"]));
    assert_eq!(why["workflow"], json!("scout"));
    for task in [&cart, &tax, &why] {
        assert_eq!(task["held"], true);
    }
    assert_contains(&read_file(&env.home.join("data/captain.md")), "Never touch billing.");
    assert_contains(&read_file(&env.home.join("config/config.toml")), "auto-merge = true");
    assert_contains(&read_file(&env.home.join("config/crew-dispatch.json")), "Anything");

    let event_count = env.list_events("").len();
    assert_contains(&env.run_qd("import ../old"), "nothing new to import");
    assert_eq!(env.list_events("").len(), event_count);
    assert_eq!(env.count_events("", "started"), 0);
    assert!(read_old_home(&env) == before, "the import changed the old home");

    assert_contains(&env.run_qd("bearings"), "after the sale");
    assert_eq!(why["after"], json!(["why-x3-hold"]));
    env.append_config(&format!("check = 'true'\n{}", env.sandbox_exception()));
    env.run_qd("release cart-x1");
    env.wait_for_decision("cart-x1", "merge");
    assert_contains(&env.read_marker_text("cart-x1"), "off by a cent");
    assert_contains(&env.run_qd("diff cart-x1"), "begun");
}

#[test]
fn paseo_home_is_imported_once() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.run_shell(
        "cd ../other; touch begun; git add .; git commit -qm Begun; git push -q origin HEAD:feature",
    );
    env.github().open_pr("feature");
    let backlog = format!(
        "## In flight\n- [ ] menu - Fix the menu (project: site) (kind: ship) (mode: direct-PR) (agent: 01ab) {REPOSITORY_URL}/pull/1\n\
         ## Queued\n- [ ] font - Choose a font (kind: captain) (hold: Serif or not?)\n- [ ] theme - Theme it (project: site) blocked-by: font\n"
    );
    write_old_home(
        &env,
        &[
            (
                "data/projects.md",
                &format!("# Projects\n- site [reviewed-PR] — {} — The site\n", env.repo.display()),
            ),
            ("data/backlog.md", &backlog),
            ("data/suggestions.md", "- Tidy :: Tidy up\n- Nag :: Ask  again\n"),
            ("data/suggestions-dismissed.md", "- Nag :: Ask again (dismissed 2030-01-01)\n"),
            ("watches/disk", "#!/bin/sh\n# schedule: * * * * *\necho Full\n"),
            ("watches/broken", "#!/bin/sh\necho No schedule\n"),
        ],
    );
    let before = read_old_home(&env);
    for _ in 0..2 {
        assert_eq!(list_unused_lines(&env.run_qd_json("import ../old --yes")), ["watches/broken:null"]);
    }
    assert!(read_old_home(&env) == before, "the import changed the old home");
    assert_eq!(
        read_file(&env.home.join("data/suggestions-dismissed.md"))
            .matches("- Nag :: Ask again (dismissed 2030-01-01)")
            .count(),
        1
    );
    assert_eq!(as_array(&env.run_qd_json("suggestions")).len(), 1);
    let watches = env.run_qd_json("watch ls");
    assert_eq!(as_array(&watches).iter().find(|watch| watch["name"] == "disk").unwrap()["enabled"], false);
    assert_eq!(env.run_qd_json("show theme")["after"], json!(["font"]));

    for id in ["font", "menu"] {
        env.run_qd(&format!("release {id}"));
    }
    assert_contains(&env.wait_for_decision("font", "ask"), "Serif or not?");
    assert_eq!(env.wait_until_idle("menu")["pr"], format!("{REPOSITORY_URL}/pull/1"));
}

#[test]
fn directory_without_backlog_is_rejected() {
    let env = TestEnvironment::without_project();
    assert_contains(&env.run_qd_expect_error("import ."), "has neither data/backlog.md nor data/projects.md");
    assert_contains(&env.run_qd_expect_error("import missing"), "missing");
}

/// Imports `backlog` and `files` with one local project, `web`.
fn import_backlog(backlog: &str, files: &[(&str, &str)]) -> TestEnvironment {
    let env = TestEnvironment::new("", "true");
    let projects = format!("- web [local-only] - {} - The site\n", env.repo.display());
    write_old_home(
        &env,
        &[&[("data/projects.md", projects.as_str()), ("data/backlog.md", backlog)], files].concat(),
    );
    assert_eq!(list_unused_lines(&env.run_qd_json("import ../old --yes")), [""; 0]);
    env
}

#[test]
fn pull_request_url_in_a_title_stays_intact_and_is_followed() {
    let url = "https://github.com/example/library/pull/7";
    let env = import_backlog(&format!("- [ ] bump - Upgrade after {url} (project: web)\n"), &[]);

    assert_eq!(env.run_qd_json("show bump")["title"], format!("Upgrade after {url}"));
    assert_eq!(env.run_qd_json("pr ls"), json!([{ "pr": url, "task": null }]));
    wait_until("the URL in backlog.md", || read_file(&env.home.join("data/backlog.md")).contains(url));
    assert_contains(&env.run_qd("import ../old"), "nothing new to import");
}

#[test]
fn long_annotated_and_colon_separated_ids_are_imported() {
    let long_id = "x".repeat(70);
    let backlog = format!(
        "- [ ] {long_id} - Long (repo: web)\n\
         - [ ] fix-latency (diagnosed) - Cache the query (repo: web) blocked-by: {long_id}\n\
         - [ ] web: Add a shop\n"
    );
    let env = import_backlog(&backlog, &[(&format!("data/{long_id}/brief.md"), "The old brief")]);

    let annotated = env.run_qd_json("show fix-latency");
    assert_eq!(annotated["brief"], "Cache the query\n\n(diagnosed)");
    assert_contains(
        as_str(&env.run_qd_json(&format!("show {}", as_str(&annotated["after"][0])))["brief"]),
        "The old brief",
    );
    assert_eq!(env.run_qd_json("show web")["title"], "Add a shop");
    assert_contains(&env.run_qd("import ../old"), "nothing new to import");
}
