//! The results of creating a child task or a report.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::names::TaskId;

/// The result of a `TaskJob`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TaskResult {
    #[serde(rename = "enlisted")]
    #[strum(serialize = "enlisted")]
    ChildSpawned { child: TaskId },
    #[serde(rename = "report-filed")]
    #[strum(serialize = "report-filed")]
    ReportWritten { path: PathBuf },
}
