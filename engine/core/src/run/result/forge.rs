//! The results of jobs on a pull request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::forge::{PrRef, PrSnapshot};

/// The result of a `ForgeJob`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ForgeResult {
    PrOpened {
        was_open: bool,
        pr: PrRef,
        warnings: Vec<String>,
    },
    PrUpdated {},
    /// A newly fetched snapshot of the pull request differs from the previous one.
    PrRead(PrSnapshot),
    #[serde(rename = "reran")]
    #[strum(serialize = "reran")]
    ChecksRerun {
        jobs: Vec<u64>,
    },
    /// The output of the failed checks on the forge.
    #[serde(rename = "diagnosed")]
    #[strum(serialize = "diagnosed")]
    CheckLogsFetched {
        output: String,
    },
    Enqueued {},
    Dequeued {},
}
