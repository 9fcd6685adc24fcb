//! The data files that are embedded in the binary.

#[derive(Debug)]
pub struct Builtins {
    pub workflows: &'static [BuiltinWorkflow],
    /// Example workflows for users to copy.
    pub examples: &'static [BuiltinWorkflow],
    /// The name and source text of each built-in watch.
    pub watches: &'static [(&'static str, &'static str)],
    /// The initial content of a new settings file.
    pub config_template: &'static str,
    /// The system prompt of a worker.
    pub crew_prompt: &'static str,
    /// Wraps a step's prompt with the reason why the step is rerun.
    pub turn_prompt: &'static str,
    /// The classifier's prompt, which matches a brief to a routing rule.
    pub route_prompt: &'static str,
    /// The mate's default instructions. `config/charter.md` overrides them.
    pub charter: &'static str,
    /// The template of the mate's system prompt: the charter and the instruction files.
    pub mate_prompt: &'static str,
    /// The prompt that precedes the inbox items in a mate turn.
    pub mate_turn_prompt: &'static str,
}

#[derive(Debug)]
pub struct BuiltinWorkflow {
    pub name: &'static str,
    pub text: &'static str,
    pub tests: &'static str,
}
