//! Fake quota tools, and an environment whose harness uses quota.

use serde_json::{Value, json};

use super::credentials::write_claude_credentials;
use super::{TestEnvironment, write_file};

pub const QUOTA_WORKER: &str = r#"cat >> "$MARKS/prompts"; mark ran $QD_TASK; echo hi > $QD_TASK.txt"#;

/// Installs a fake `cswap` whose slots have used the percentages in `used`.
pub fn install_cswap(env: &TestEnvironment, used: &[u8]) {
    let row = |(pct, number)| json!({ "number": number, "active": number == 1, "usageStatus": "ok", "usage": { "fiveHour": { "pct": pct } } });
    let accounts: Vec<_> = used.iter().zip(1..).map(row).collect();
    write_file(
        &env.root.join("marks/list"),
        &json!({ "schemaVersion": 1, "accounts": accounts }).to_string(),
    );
    let script = r#"[ $1 = list ] && exec cat "$MARKS/list"; mark cswap "$1 $2 $3 $4"; export CLAUDE_CONFIG_DIR="$HOME/.local/share/claude-swap/sessions/$2"; echo "Launching Account-$2"; shift 4; exec claude "$@""#;
    env.write_script("bin/cswap", script);
    for slot in 1..=used.len() {
        let directory = env.root.join(format!("user/.local/share/claude-swap/sessions/{slot}"));
        write_claude_credentials(&directory, &format!("slot-{slot}"), 3600);
    }
}

/// Installs a fake `quota-axi` that reports `runway` for Codex.
pub fn install_quota_axi(env: &TestEnvironment, runway: &Value) {
    let scope =
        json!({ "scope": "all_models", "status": "known", "effectivePercentRemaining": 5, "runway": runway });
    let provider = json!({ "provider": "codex", "quotaSemantics": { "effectiveAvailability": [scope] } });
    let report =
        json!({ "schemaVersion": 5, "generatedAt": qd_system::clock::now(), "providers": [provider] });
    env.write_script("bin/quota-axi", &format!("echo '{report}'"));
}

/// Creates an environment whose harness `metered` uses the quota of `provider`, and whose `script` uses none.
pub fn create_metered_env(provider: &str) -> TestEnvironment {
    let env = TestEnvironment::new("", QUOTA_WORKER);
    let notify = "notify.command = 'mark notified \"$QD_TITLE\"'\nnotify.on = ['quota']";
    env.configure(
        &format!(
            "max-workers = 1\n{notify}\n[harnesses.metered]\ncommand = ['worker']\nprovider = '{provider}'"
        ),
        "",
    );
    env
}

#[track_caller]
pub fn wait_until_paused(env: &TestEnvironment, id: &str) -> Value {
    let task = env.run_qd_json(&format!("wait {id} --status paused,blocked --timeout 120s"));
    assert_eq!(task["status"], "paused", "{task:#}");
    task
}
