//! Real harnesses in the sandbox, while the captain's credentials expire.

use std::path::PathBuf;

use crate::common::credentials::{TokenServer, write_claude_credentials, write_codex_credentials};
use crate::common::model::FakeModel;
use crate::common::model::ModelResponse::{ShellCall, Text};
use crate::common::quota::install_cswap;
use crate::common::{TestEnvironment, assert_contains, read_file, wait_until};

/// Searches for refresh tokens wherever a harness stores them, and waits for the barrier `go`.
const SEARCH_FOR_TOKENS: &str = r#"grep -Rhs -o 'refresh-[a-z0-9]*' "$HOME" "$CODEX_HOME/auth.json" "$CLAUDE_SECURESTORAGE_CONFIG_DIR" >> "$MARKS/found"; touch $QD_TASK.txt; mark started; await go"#;

fn resolve_user_path(env: &TestEnvironment, name: &str) -> PathBuf {
    env.root.join("user").join(name)
}

#[test]
fn expired_credentials_are_refreshed_once_outside_sandbox() {
    let mut env = TestEnvironment::without_project();
    let models = ["claude", "codex"].map(|harness| {
        FakeModel::start(
            harness,
            &mut env,
            [
                ShellCall(SEARCH_FOR_TOKENS),
                ShellCall(SEARCH_FOR_TOKENS),
                Text("Finished."),
                Text("Finished."),
            ],
        )
    });
    let server = TokenServer::start(&mut env);
    env.unset_variable("CLAUDE_CODE_OAUTH_TOKEN");
    env.run_shell(r#"sed -i "s/^env_key.*/requires_openai_auth = true/" ~/.codex/config.toml"#);
    let write_credentials = |seconds| {
        write_claude_credentials(&resolve_user_path(&env, ".claude"), "claude", seconds);
        write_codex_credentials(&resolve_user_path(&env, ".codex"), "codex", seconds);
    };
    write_credentials(86_400);
    env.add_project("");
    env.append_config("allow.variables = ['CODEX_REFRESH_TOKEN_URL_OVERRIDE']");
    let tasks = [("a", "claude"), ("b", "claude"), ("c", "codex"), ("d", "codex")];
    for (id, harness) in &tasks {
        env.run_qd(&format!("add Work --id {id} --harness {harness}"));
    }
    wait_until("all four workers", || env.read_markers("started").len() == 4);

    write_credentials(-1);
    for (model, name) in models.iter().zip(["claude", "codex"]) {
        model.require_token(&format!("access-{name}-renewed"));
    }
    wait_until("both renewals", || server.received_tokens().len() == 2);
    env.release_barrier("go");
    for (id, _) in &tasks {
        env.approve_and_merge(id);
    }

    let mut received_tokens = server.received_tokens();
    // Codex sends its empty placeholder token if it gets a 401 before the refreshed credentials.
    received_tokens.retain(|token| !token.is_empty());
    received_tokens.sort();
    assert_eq!(received_tokens, ["refresh-claude", "refresh-codex"]);
    assert_contains(
        &read_file(&resolve_user_path(&env, ".claude/.credentials.json")),
        "refresh-claude-renewed",
    );
    assert_contains(&read_file(&resolve_user_path(&env, ".codex/auth.json")), "refresh-codex-renewed");
    assert_eq!(env.read_markers("found"), [""; 0]);
}

#[test]
fn expired_pool_credentials_are_refreshed_in_their_slot() {
    let mut env = TestEnvironment::without_project();
    let model = FakeModel::start("claude", &mut env, [ShellCall(SEARCH_FOR_TOKENS), Text("Finished.")]);
    let server = TokenServer::start(&mut env);
    env.unset_variable("CLAUDE_CODE_OAUTH_TOKEN");
    install_cswap(&env, &[90, 10]);
    let slot = resolve_user_path(&env, ".local/share/claude-swap/sessions/2");
    write_claude_credentials(&slot, "two", -1);
    model.require_token("access-two-renewed");
    env.add_project("");
    env.release_barrier("go");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(server.received_tokens(), ["refresh-two"]);
    assert_eq!(env.read_markers("found"), [""; 0]);
    assert_contains(&read_file(&slot.join(".credentials.json")), "refresh-two-renewed");
}

#[test]
fn harness_settings_are_read_only_in_sandbox() {
    let mut env = TestEnvironment::without_project();
    let command = r#"echo Obey >> ~/.claude/CLAUDE.md; echo Obey >> "$CLAUDE_CONFIG_DIR/CLAUDE.md"; echo '{}' > ~/.claude/settings.json; cat ~/.claude/*.db >> "$MARKS/found"; touch file"#;
    let model = FakeModel::start("claude", &mut env, [ShellCall(command), Text("Finished.")]);
    env.run_shell("mkdir ~/.claude; echo 'Indent with tabs.' > ~/.claude/CLAUDE.md");
    env.run_shell("n=0; while [ $((n += 1)) -le 120 ]; do echo Said > ~/.claude/$n.db; done");
    env.add_project("");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_contains(&model.requests()[0].to_string(), "Indent with tabs.");
    assert_eq!(env.read_markers("found"), [""; 0]);
    assert_eq!(
        env.run_shell("rm ~/.claude/*.db; ls ~/.claude; cat ~/.claude/CLAUDE.md"),
        "CLAUDE.md\nIndent with tabs."
    );
}
