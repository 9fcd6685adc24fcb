//! The pull requests to poll.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PrRef;

/// A pull request to poll, with the comments that have already been seen.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PrSubscription {
    pub pr: PrRef,
    #[serde(rename = "heard")]
    pub seen_comment_ids: BTreeSet<String>,
    /// Trusted users besides those with write access. `None` if no comment is forwarded to a worker.
    #[serde(rename = "trusted")]
    pub trusted_reviewers: Option<Vec<String>>,
}
