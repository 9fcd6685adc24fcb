//! Routing rules and quota.

mod quota;
mod restrictions;
mod rules;

use serde_json::Value;

use crate::common::{TestEnvironment, write_file};

/// Creates an environment with `rules`. The harnesses `codexish` and `spare` work, `absent` is not installed,
/// and `classifier` selects rules.
fn create_env_with_rules(rules: &Value) -> TestEnvironment {
    let env = TestEnvironment::new(
        "",
        r#"cat >> "$MARKS/prompts"; mark ran "$1 $QD_MODEL"; echo $QD_RUN > $QD_TASK.txt"#,
    );
    env.configure(
        "routing.harness = 'classifier'\n[harnesses.classifier]\ncommand = ['classifier']\n[harnesses.absent]\ncommand = ['absent']\n\
         [harnesses.codexish]\ncommand = ['worker', 'codexish']\nprovider = 'codex'\n[harnesses.spare]\ncommand = ['worker', 'spare']",
        "",
    );
    write_file(&env.home.join("config/crew-dispatch.json"), &rules.to_string());
    env
}
