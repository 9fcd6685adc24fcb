//! The board, in a real Chromium. The browser's side of each scenario is in `tests/tools/board.mjs`.

use serde_json::json;

use crate::common::mate::create_env_with_scripted_mate;
use crate::common::quota::{create_metered_env, install_cswap, wait_until_paused};
use crate::common::{
    TestEnvironment, WAIT_TIMEOUT, as_str, assert_contains, build_http_agent, read_file, run_with_input,
    tools, write_file,
};

impl TestEnvironment {
    fn run_browser_scenario(&self, scenario: &str) {
        let mut driver = self.build_command(tools::find_node());
        driver
            .arg(tools::script_path("board.mjs"))
            .arg(tools::write_chromium_wrapper(self))
            .args([env!("CARGO_BIN_EXE_qd"), scenario]);
        driver.env("TIMEOUT_MS", WAIT_TIMEOUT.as_millis().to_string());
        let output = run_with_input(driver, "");
        assert_eq!(output.code, Some(0), "{}", output.stderr);
    }
}

#[test]
fn task_lifecycle_is_controlled_from_board() {
    let worker = r#"cat >> "$MARKS/prompts"; echo Looking around; await go
        if grep -q 'Name it better' "$MARKS/prompts"; then name=better; else name=greet; fi; echo "fn $name() {}" > main.rs"#;
    let env = TestEnvironment::new("", worker);
    env.run_browser_scenario("taskLifecycle");
    assert_eq!(env.run_shell("cat main.rs"), "fn better() {}");
    assert_eq!(env.count_events("t", "approved"), 1);
    let prompts = env.read_marker_text("prompts");
    for expected in ["Be polite", "> main.rs, line 1:\n> fn greet() {}\n\nName it better"] {
        assert_contains(&prompts, expected);
    }
    assert_eq!(env.run_qd_json("ls")[1]["forked_from"], "t");
}

#[test]
fn untrusted_html_is_escaped() {
    let worker = r"echo '<img src=said onerror=alert(1)>'; echo '<img src=code><script>x</script>' > '<img src=name>.html'
        qd report done '<img src=report onerror=alert(1)>'";
    let env = TestEnvironment::new("", worker);
    env.run_qd("add '<img src=title onerror=alert(1)>' --id t");
    env.run_qd("add Scout --id s -w scout");
    env.write_watch("news", "# schedule: 0 0 29 2 *\necho '<img src=note>'");
    env.run_qd("watch run news");
    env.wait_for_decision("t", "merge");
    env.wait_for_status("s", "done");
    env.run_browser_scenario("htmlEscaping");
}

#[test]
fn double_click_does_not_act_on_the_card_that_moves_under_the_pointer() {
    let env = TestEnvironment::new("", "true");
    env.write_workflow(
        "question",
        "start = 'a'\nstates.a = { ask = 'Finished?', on.done = 'b' }\nstates.b.end = 'done'",
    );
    for id in ["a", "b", "c"] {
        env.run_qd(&format!("add Question --id {id} -w question"));
        env.wait_for_decision(id, "ask");
    }
    env.run_browser_scenario("doubleClick");
    assert_eq!(env.count_events("", "answered"), 2, "one double click and one later click");
}

#[test]
fn delegated_task_transcript_is_in_order() {
    let env = TestEnvironment::new("", "echo Painting; touch file; sleep 1; qd report done Blue");
    env.add_second_mate("ops");
    env.run_qd("add Paint --id t --second-mate ops");
    env.wait_for_decision("t", "merge");
    env.run_browser_scenario("delegatedTask");
    env.approve_and_merge("t");
    env.run_qd("--home ../other down");
}

#[test]
fn board_reconnects_after_restart_with_draft() {
    TestEnvironment::new("", "").run_browser_scenario("restart");
}

#[test]
fn cookie_alone_grants_no_access() {
    let env = TestEnvironment::without_project();
    let pid = env.run_qd_json("up")["pid"].clone();
    env.run_browser_scenario("crossOriginCookie");
    assert_eq!(env.run_qd_json("status")["pid"], pid);
}

#[test]
fn chat_supports_attachments_and_suggestions() {
    let env = create_env_with_scripted_mate("", "");
    env.write_script("bin/mate", r#"mark turns; cat >> "$MARKS/prompts"; echo '**Thinking**'; await reply; echo Aye $(wc -l < "$MARKS/turns")"#);
    env.call_tools(&json!([
        ["suggest", { "label": "Nag", "prompt": "Ask again" }],
        ["suggest", { "label": "Docs", "prompt": "Write the docs" }],
        ["ask_captain", { "question": "Which?", "choices": ["Tabs", "Spaces"] }],
    ]));
    env.run_browser_scenario("chat");
    let prompts = env.read_markers("prompts");
    let attachment_path = prompts.iter().find_map(|line| line.strip_prefix("Attached: ")).unwrap();
    assert_contains(attachment_path, "/uploads/");
    assert_eq!(read_file(attachment_path.as_ref()), "The plan");
    for expected in ["Write the docs", "Tabs"] {
        assert!(prompts.iter().any(|line| line == expected), "expected the line {expected:?} in {prompts:?}");
    }
    assert_contains(&read_file(&env.home.join("data/suggestions-dismissed.md")), "- Nag :: Ask again");
}

#[test]
fn file_editor_validates_and_detects_conflicts() {
    TestEnvironment::new("", "").run_browser_scenario("files");
}

#[test]
fn pages_are_accessible_on_small_screen() {
    let env = create_metered_env("claude");
    let reset = qd_system::clock::now() + std::time::Duration::from_secs(7200);
    install_cswap(&env, &[40]);
    let scope = json!({ "scope": "all_models", "status": "known", "effectivePercentRemaining": 0, "runway": { "status": "exhausted_now" }, "limitingWindowIds": ["w"] });
    let provider = json!({ "provider": "codex", "windows": [{ "id": "w", "resetsAt": reset }], "quotaSemantics": { "effectiveAvailability": [scope] } });
    let report =
        json!({ "schemaVersion": 5, "generatedAt": qd_system::clock::now(), "providers": [provider] });
    env.write_script("bin/quota-axi", &format!("echo '{report}'"));
    env.append_config("[harnesses.spent]\ncommand = ['worker']\nprovider = 'codex'");
    env.run_qd("add Wait --id t --harness spent");
    wait_until_paused(&env, "t");
    env.write_watch("news", "# schedule: 0 0 29 2 *\necho Fair winds");
    env.run_browser_scenario("accessibility");
}

/// Sends a request to the daemon with `token`, and returns the response's status code.
fn send_request(
    env: &TestEnvironment,
    token: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: Option<serde_json::Value>,
) -> u16 {
    let agent = build_http_agent();
    let mut request = ureq::http::Request::builder()
        .method(if body.is_some() { "POST" } else { "GET" })
        .uri(format!("{}{path}", as_str(&env.run_qd_json("up")["url"])))
        .header("authorization", format!("Bearer {token}"));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    agent.run(request.body(body.map_or_default(|body| body.to_string())).unwrap()).unwrap().status().as_u16()
}

#[test]
fn unauthorized_board_requests_are_rejected() {
    let env = TestEnvironment::without_project();
    let token = env.run_qd("token");
    let mate_token = qd_runtime::Tokens::derive_mate_token(&token);
    for (path, body) in [("/board/stream?place=/", None), ("/board/link", Some(json!({})))] {
        let get_status = |token, headers: &[_]| send_request(&env, token, path, headers, body.clone());
        assert_eq!(get_status(&token, &[]), 200);
        assert_eq!(get_status("", &[]), 401);
        assert_eq!(get_status(&mate_token, &[]), 403);
        for header in [("origin", "http://127.0.0.1:1"), ("host", "board.example.invalid")] {
            assert_eq!(get_status(&token, &[header]), 403);
            assert_eq!(send_request(&env, "", "/", &[header], None), 403);
        }
    }
}

#[test]
fn file_editor_cannot_escape_editable_directories() {
    let env = TestEnvironment::without_project();
    let token = env.run_qd("token");
    write_file(&env.root.join("secret"), "Secret");
    env.run_shell(r#"cd "$QD_HOME"; mkdir -p data; ln -s ../../secret data/file; ln -s ../state data/directory; ln -s ../../new data/dangling"#);
    let outside_path = env.root.join("new").display().to_string();
    for path in [
        "state/token",
        "data/../state/token",
        "data/file",
        "data/directory/token",
        "data/directory/new",
        "data/dangling",
        "data",
        "data/backlog.md",
        &outside_path,
    ] {
        let body = json!({ "path": path, "text": "Mine", "version": "none" });
        assert_eq!(send_request(&env, &token, "/board/files", &[], Some(body)), 403, "{path}");
    }
    assert_eq!(read_file(&env.root.join("secret")), "Secret");
    assert!(!env.root.join("new").exists());
}

#[test]
fn drafts_stay_bound_to_their_target() {
    let worker = r"[ $QD_TASK = ask ] || { printf 'text\r\n' > a; printf 'x\0' > blob; yes | head -n 3100 > long; exit; }
        [ -e asked ] && exec qd report needs-decision 'Second?'; touch asked; qd report needs-decision 'rm `cat list`'";
    let env = TestEnvironment::new("", worker);
    for id in ["ask", "t"] {
        env.add_task(id);
    }
    env.wait_for_decision("t", "merge");
    env.wait_for_decision("ask", "question");
    let stale_answer =
        json!({ "text": "give-up", "decision": env.run_qd_json("show ask")["decision"]["seq"] });
    env.run_browser_scenario("drafts");
    assert_contains(&env.list_events("t --type steered")[0]["data"].to_string(), "On the small one");
    assert_eq!(
        send_request(&env, &env.run_qd("token"), "/v1/tasks/ask/answer", &[], Some(stale_answer)),
        409
    );
}
