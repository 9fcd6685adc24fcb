//! The event that records a note.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Event;

#[derive(
    Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Note {
    Noted { text: String, is_failure: bool },
}

impl Note {
    pub fn info(text: impl Into<String>) -> Event {
        Event::Note(Self::Noted { text: text.into(), is_failure: false })
    }

    pub fn failure(text: impl Into<String>) -> Event {
        Event::Note(Self::Noted { text: text.into(), is_failure: true })
    }
}
