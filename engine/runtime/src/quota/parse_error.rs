//! Errors in the output of a quota tool. The caller prefixes the message with the tool's name.

use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("its {document} cannot be read: {source}")]
    InvalidJson { document: &'static str, source: serde_json::Error },
    #[error("its {document} has version {version}; expected {supported}")]
    UnsupportedVersion { document: &'static str, version: u32, supported: &'static str },
}

pub(super) fn parse_json<T: DeserializeOwned>(document: &'static str, json: &str) -> Result<T, ParseError> {
    serde_json::from_str(json).map_err(|source| ParseError::InvalidJson { document, source })
}
