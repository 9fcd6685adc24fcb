//! The ways in which any run can end without completing its job.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::schema::TimestampSchema;

/// Why a run ended before its job completed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Abort {
    #[serde(rename = "run-failed")]
    #[strum(serialize = "run-failed")]
    Failed(Fault),
    /// The run was stopped on request.
    #[serde(rename = "run-stopped")]
    #[strum(serialize = "run-stopped")]
    Stopped {},
    /// The runner died, or the machine shut down, before the run ended.
    #[serde(rename = "run-lost")]
    #[strum(serialize = "run-lost")]
    Lost {},
}

/// An error that the engine cannot recover from automatically.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// The engine's description of the error and how to resolve it.
    pub summary: String,
    /// The output of the program that failed.
    pub detail: String,
}

impl Fault {
    pub fn new(summary: impl Into<String>, detail: impl std::fmt::Display) -> Self {
        Self { summary: summary.into(), detail: detail.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    #[schemars(with = "TimestampSchema")]
    pub until: Timestamp,
    pub reason: String,
}
