//! The change that a task has recorded.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::Commit;

/// The difference between the commits `base` and `commit`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    pub base: Commit,
    pub commit: Commit,
    pub files: Vec<FileChange>,
    pub patch: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    /// Line counts, which are `None` for a binary file.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}
