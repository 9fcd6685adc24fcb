//! The tools' arguments. Doc comments on fields become the descriptions in the input schemas.

use std::collections::BTreeMap;
use std::str::FromStr;

use qd_api::tasks::NewTask;
use qd_core::names::InvalidName;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskIdArgs {
    /// The task's id.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskTextArgs {
    /// The task's id.
    pub id: String,
    /// The message for the task's worker.
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SinceArgs {
    /// Such as "2h ago", or an RFC 3339 time. The default is a day ago.
    pub since: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTaskArgs {
    /// The worker's complete instructions. The first line is the title.
    pub brief: String,
    /// Required if there are several projects.
    pub project: Option<String>,
    /// A short name, such as `fix-login`. The default is derived from the title.
    pub id: Option<String>,
    /// The default is the project's own. `scout` writes a report and changes nothing.
    pub workflow: Option<String>,
    /// The workflow's inputs.
    #[serde(default)]
    pub inputs: BTreeMap<String, Value>,
    /// Tasks that must be done first.
    #[serde(default)]
    pub after: Vec<String>,
    /// The routing rule, which picks the harness and the model.
    pub class: Option<String>,
    /// A host or a host label, if the work needs one other than the project's.
    pub host: Option<String>,
    /// Delegates the task to a second mate whose scope covers it. The other arguments then refer to that home.
    pub second_mate: Option<String>,
    /// A branch, or a pull request's URL, whose work it continues.
    pub from: Option<String>,
    /// An idempotency key, which makes the call safe to repeat.
    pub key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SuggestionArgs {
    /// A short label for the button.
    pub label: String,
    /// The message that you receive from the captain if they accept the suggestion.
    pub prompt: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub question: String,
    /// The likely answers.
    #[serde(default)]
    pub choices: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Project {
    /// The repository's directory on this machine, starting with `/` or `~/`.
    pub path: String,
    /// The command that must pass before a merge, such as `npm test`.
    pub check: Option<String>,
    /// The command that prepares a new worktree, such as `npm ci`.
    pub setup: Option<String>,
}

impl TryFrom<NewTaskArgs> for NewTask {
    type Error = InvalidName;

    fn try_from(arguments: NewTaskArgs) -> Result<Self, InvalidName> {
        let inputs = arguments.inputs.into_iter().map(|(name, value)| Ok((name.parse()?, value)));
        Ok(Self {
            brief: arguments.brief,
            project: parse_optional(arguments.project)?,
            id: parse_optional(arguments.id)?,
            workflow: parse_optional(arguments.workflow)?,
            inputs: inputs.collect::<Result<_, InvalidName>>()?,
            after: arguments.after.iter().map(|id| id.parse()).collect::<Result<_, _>>()?,
            class: arguments.class,
            host: parse_optional(arguments.host)?,
            second_mate: parse_optional(arguments.second_mate)?,
            from: arguments.from,
            key: parse_optional(arguments.key)?,
            ..Self::default()
        })
    }
}

fn parse_optional<T: FromStr>(text: Option<String>) -> Result<Option<T>, T::Err> {
    text.map(|text| text.parse()).transpose()
}
