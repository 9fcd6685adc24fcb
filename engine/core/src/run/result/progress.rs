//! The events that a run reports before its result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ReportStatus;
use crate::names::{Conversation, Seq};

/// A progress event from a run that has not ended.
#[derive(
    Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Progress {
    Spawned {
        pid: u32,
        conversation: Option<Conversation>,
    },
    Reported {
        #[serde(rename = "verb")]
        status: ReportStatus,
        text: String,
    },
    /// The harness added a steer to its conversation.
    Delivered {
        steer: Seq,
    },
}
