//! Embeds the built-in workflows, watches and config files.

use qd_runtime::catalog::builtins::{BuiltinWorkflow, Builtins};

macro_rules! workflows {
    ($directory:literal: $($name:literal),*) => {
        &[$(BuiltinWorkflow {
            name: $name,
            text: include_str!(concat!("../../", $directory, "/", $name, ".toml")),
            tests: include_str!(concat!("../../", $directory, "/tests/", $name, ".toml")),
        }),*]
    };
}

pub static BUILTINS: Builtins = Builtins {
    workflows: workflows!("workflows": "branch", "decision", "doctor", "local", "pr", "reviewed-pr", "scout"),
    examples: workflows!("workflows/examples": "best-of", "job", "nightly-deps", "plan"),
    watches: &[
        ("pr-watch", include_str!("../../watches/pr-watch")),
        ("issue-watch", include_str!("../../watches/issue-watch")),
    ],
    config_template: include_str!("../../config/config.toml"),
    crew_prompt: include_str!("../../config/prompts/crew.md"),
    turn_prompt: include_str!("../../config/prompts/turn.md"),
    route_prompt: include_str!("../../config/prompts/route.md"),
    charter: include_str!("../../config/charter.md"),
    mate_prompt: include_str!("../../config/prompts/mate.md"),
    mate_turn_prompt: include_str!("../../config/prompts/mate-turn.md"),
};

pub const DEMO_WORKER: &str = include_str!("../../config/demo/worker.sh");
pub const DEMO_CHECK: &str = include_str!("../../config/demo/check.sh");
