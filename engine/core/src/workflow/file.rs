//! The syntax of a workflow file, with source spans. The doc comments here become the JSON Schema's
//! descriptions.

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use toml::Spanned;

use super::{Action, InputKind, Join, Output, TerminalStatus};
use crate::names::{Class, EventName, InputName, LockName, StateName, VariableName, WorkflowName};
use crate::settings::CommandLine;

/// Returns the JSON Schema of a workflow file, for editors.
pub fn build_schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<WorkflowFile>()
        .into()
}

/// A state machine that a task runs. The file's name is the workflow's name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Quarterdeck workflow")]
pub struct WorkflowFile {
    /// One line for `qd workflow ls`.
    pub description: Option<String>,
    /// The workflow to start from. States are replaced whole; `on` and `inputs` are merged by key.
    #[schemars(with = "Option<String>")]
    pub extends: Option<Spanned<WorkflowName>>,
    /// The first state.
    #[schemars(with = "Option<String>")]
    pub start: Option<Spanned<StateName>>,
    /// The usage limit of a task and its children, after which the captain is asked.
    #[schemars(with = "Option<BudgetTable>")]
    pub budget: Option<Spanned<BudgetTable>>,
    /// The inputs that `--input` sets. Each is required unless it has a default.
    #[serde(default)]
    #[schemars(with = "Option<Table<InputTable>>")]
    pub inputs: IndexMap<Spanned<InputName>, InputTable>,
    /// Transitions for every state that does not handle the event itself.
    #[serde(default)]
    #[schemars(with = "Option<Table<Routes>>")]
    pub on: OnTable,
    /// The states. Each has at most one step. A state without a step waits for a signal.
    #[serde(default)]
    #[schemars(with = "Option<Table<StateTable>>")]
    pub states: IndexMap<Spanned<StateName>, StateTable>,
}

type Table<T> = std::collections::BTreeMap<String, T>;
pub type OnTable = IndexMap<Spanned<EventName>, Spanned<Routes>>;
/// The target of an event: one state, or the first route whose guard is true.
pub type Routes = NameOrTables<StateName, RouteTable>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetTable {
    /// Input and output tokens, excluding those read from a cache.
    pub tokens: Option<u64>,
    /// The cost in dollars, as reported by the harness.
    pub cost: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InputTable {
    /// The input's type. Defaults to the type of `default`, or else `string`.
    #[serde(rename = "type")]
    pub kind: Option<InputKind>,
    #[schemars(with = "Option<Value>")]
    pub default: Option<Spanned<Value>>,
    /// The allowed values.
    #[schemars(with = "Option<Vec<Value>>")]
    pub choices: Option<Spanned<Vec<Value>>>,
    pub description: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct StateTable {
    /// A prompt for a worker. Raises `done`, `failed`, or another of the state's `on` keys.
    #[schemars(with = "Option<String>")]
    pub agent: Option<Spanned<String>>,
    /// The class of worker for the prompt. Each class has its own conversation and routing rule.
    #[schemars(with = "Option<String>")]
    pub class: Option<Spanned<Class>>,
    /// A string for `sh -c`, or an array. It is never a template. Raises `ok` or `failed`.
    pub command: Option<CommandLine>,
    /// How the command's stdout is read.
    #[schemars(with = "Option<Output>")]
    pub output: Option<Spanned<Output>>,
    /// Whether the command is rerun automatically if a reboot interrupts it.
    #[schemars(with = "Option<bool>")]
    pub repeatable: Option<Spanned<bool>>,
    /// A built-in action that the engine performs.
    pub action: Option<Action>,
    /// A question for the captain. Its choices are the state's `on` keys.
    #[schemars(with = "Option<String>")]
    pub ask: Option<Spanned<String>>,
    /// A duration such as `2h`, or an RFC 3339 time, as a template. Raises `ok`.
    #[schemars(with = "Option<String>")]
    pub sleep: Option<Spanned<String>>,
    /// Tasks to add and wait for. Raises `ok` or `failed`.
    #[schemars(with = "Option<NameOrTables<WorkflowName, ChildTable>>")]
    pub children: Option<Spanned<NameOrTables<WorkflowName, ChildTable>>>,
    /// An expression that evaluates to a list. The children are added for each `item` in it.
    #[schemars(with = "Option<String>")]
    pub for_each: Option<Spanned<String>>,
    /// Which children must be done.
    #[schemars(with = "Option<Join>")]
    pub join: Option<Spanned<Join>>,
    /// The maximum number of children that are live at once.
    #[schemars(with = "Option<NonZeroU32>")]
    pub max_parallel: Option<Spanned<NonZeroU32>>,
    /// Ends the task.
    pub end: Option<TerminalStatus>,
    /// Raises `timeout` after this long, such as `30m`.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// Retries the step after a failure, with exponential backoff.
    #[schemars(with = "Option<RetryTable>")]
    pub retry: Option<Spanned<RetryTable>>,
    /// Stores the event that ends this state as `results.NAME`.
    #[schemars(with = "Option<String>")]
    pub result: Option<Spanned<VariableName>>,
    /// A lock name. Only one task at a time can be in the states that declare it.
    #[schemars(with = "Option<String>")]
    pub lock: Option<LockName>,
    /// The transitions, by event name.
    #[serde(default)]
    #[schemars(with = "Option<Table<Routes>>")]
    pub on: OnTable,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table, such as { times = 3 }")]
pub struct RetryTable {
    /// The maximum number of retries.
    pub times: NonZeroU32,
    /// The first delay. The default is 10 seconds.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub delay: Option<Duration>,
    /// The multiplier for each later delay. The default is 2.
    pub factor: Option<f64>,
    /// The maximum delay. The default is an hour, or `delay` if that is longer.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub max_delay: Option<Duration>,
    /// The outcomes to retry. The default is `failed`.
    #[schemars(with = "Option<Vec<String>>")]
    pub on: Option<Vec<Spanned<EventName>>>,
}

/// A task to add. Each string but `workflow`, `name` and `after` is a template.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChildTable {
    /// The default is the `item`, or else this task's own brief.
    #[schemars(with = "Option<String>")]
    pub brief: Option<Spanned<String>>,
    /// The default is the project's `delivery`.
    #[schemars(with = "Option<String>")]
    pub workflow: Option<Spanned<WorkflowName>>,
    /// The default is this task's project.
    #[schemars(with = "Option<String>")]
    pub project: Option<Spanned<String>>,
    #[schemars(with = "Option<String>")]
    pub class: Option<Spanned<String>>,
    #[schemars(with = "Option<String>")]
    pub harness: Option<Spanned<String>>,
    #[schemars(with = "Option<String>")]
    pub model: Option<Spanned<String>>,
    #[schemars(with = "Option<String>")]
    pub effort: Option<Spanned<String>>,
    #[serde(default)]
    #[schemars(with = "Option<Table<Value>>")]
    pub inputs: IndexMap<InputName, Spanned<Value>>,
    /// The name by which siblings refer to this child in `after`.
    #[schemars(with = "Option<String>")]
    pub name: Option<Spanned<String>>,
    /// The siblings that must be done first.
    #[serde(default)]
    #[schemars(with = "Option<Vec<String>>")]
    pub after: Vec<Spanned<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteTable {
    /// The next state.
    #[schemars(with = "String")]
    pub to: Spanned<StateName>,
    /// A guard: a Jinja expression.
    #[serde(rename = "if")]
    #[schemars(with = "Option<String>")]
    pub guard: Option<Spanned<String>>,
}

/// A name, one table, or a list of tables.
pub enum NameOrTables<N, T> {
    Name(N),
    Tables(Vec<T>),
}

impl<N, T: JsonSchema> JsonSchema for NameOrTables<N, T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("NameOr{}s", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let table = generator.subschema_for::<T>();
        schemars::json_schema!({ "anyOf": [{ "type": "string" }, table, { "type": "array", "items": table }] })
    }
}

// An untagged enum would discard both the spans and the error for an invalid table.
impl<'de, N: FromStr<Err: fmt::Display>, T: Deserialize<'de>> Deserialize<'de> for NameOrTables<N, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameOrTablesVisitor(PhantomData))
    }
}

struct NameOrTablesVisitor<N, T>(PhantomData<(N, T)>);

impl<'de, N: FromStr<Err: fmt::Display>, T: Deserialize<'de>> Visitor<'de> for NameOrTablesVisitor<N, T> {
    type Value = NameOrTables<N, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name, a table, or a list of tables")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        name.parse().map(NameOrTables::Name).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, tables: A) -> Result<Self::Value, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(tables)).map(NameOrTables::Tables)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(|table| NameOrTables::Tables(vec![table]))
    }
}
