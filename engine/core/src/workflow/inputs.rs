//! A workflow's typed inputs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workflow;
use crate::diagnostic::suggest_name;
use crate::error::CommandError;
use crate::limits;
use crate::names::InputName;

pub type Inputs = BTreeMap<InputName, Value>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    #[serde(rename = "type")]
    pub kind: InputKind,
    pub default: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Value>,
    pub description: Option<String>,
}

impl Input {
    pub(super) fn accepts(&self, value: &Value) -> bool {
        self.kind.matches(value) && (self.choices.is_empty() || self.choices.contains(value))
    }

    pub fn describe(&self) -> String {
        if self.choices.is_empty() {
            return self.kind.describe().into();
        }
        format!("one of {}", self.choices.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
    }

    /// Parses and validates `value`. A command line passes values of every type as strings.
    fn parse_value(&self, value: Value) -> Option<Value> {
        let value = match value {
            Value::String(text) if self.kind != InputKind::String => serde_json::from_str(&text).ok()?,
            value => value,
        };
        self.accepts(&value).then_some(value)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InputKind {
    String,
    Integer,
    Number,
    Boolean,
    List,
}

impl InputKind {
    /// Returns the narrowest kind that matches `value`.
    pub(super) fn from_value(value: &Value) -> Option<Self> {
        let kinds = [Self::String, Self::Integer, Self::Number, Self::Boolean, Self::List];
        kinds.into_iter().find(|kind| kind.matches(value))
    }

    pub(super) fn matches(self, value: &Value) -> bool {
        match self {
            // An input becomes an environment variable, which cannot hold a NUL.
            Self::String => value.as_str().is_some_and(|text| !text.contains('\0')),
            Self::Integer => value.is_i64(),
            Self::Number => value.is_number(),
            Self::Boolean => value.is_boolean(),
            Self::List => value.is_array(),
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Boolean => "`true` or `false`",
            Self::List => "a list, such as [\"a\", \"b\"]",
        }
    }
}

impl Workflow {
    /// Resolves inputs that were `given` to another workflow, dropping those that this one does not declare.
    pub fn migrate_inputs(&self, given: &Inputs) -> Result<Inputs, CommandError> {
        self.resolve_inputs(
            given.clone().into_iter().filter(|(name, _)| self.inputs.contains_key(name)).collect(),
        )
    }

    /// Validates the `given` inputs against the declarations, and applies defaults.
    pub fn resolve_inputs(&self, mut given: Inputs) -> Result<Inputs, CommandError> {
        if let Some(name) = given.keys().find(|name| !self.inputs.contains_key(*name)) {
            let suggestion = suggest_name(name.as_str(), self.inputs.keys().map(InputName::as_str));
            return Err(CommandError::UnknownInput { name: name.clone(), suggestion });
        }
        let mut inputs = Inputs::new();
        let mut size = 0;
        for (name, input) in &self.inputs {
            let value = given.remove(name).or_else(|| input.default.clone());
            let value = value.ok_or_else(|| CommandError::MissingInput(name.clone()))?;
            let value = input
                .parse_value(value)
                .ok_or_else(|| CommandError::InvalidInputType(name.clone(), input.describe()))?;
            match limits::checked_json_size(&value).ok_or(CommandError::DataTooLarge)? {
                bytes if bytes > limits::MAX_INPUT_BYTES => {
                    return Err(CommandError::InputTooLarge(name.clone()));
                }
                bytes => size += bytes,
            }
            inputs.insert(name.clone(), value);
        }
        if size > limits::MAX_DATA_BYTES { Err(CommandError::DataTooLarge) } else { Ok(inputs) }
    }
}
