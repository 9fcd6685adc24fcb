//! The token and cost budget of a task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::run::result::Usage;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub tokens: Option<u64>,
    /// In millionths of a dollar.
    pub cost: Option<u64>,
}

impl Budget {
    /// Returns whether the usage between `baseline` and `now` has reached the budget.
    pub fn is_exhausted(&self, baseline: Usage, now: Usage) -> bool {
        let is_over = |limit: Option<u64>, baseline: u64, now: u64| {
            limit.is_some_and(|limit| now.saturating_sub(baseline) >= limit)
        };
        is_over(self.tokens, baseline.budgeted_tokens(), now.budgeted_tokens())
            || is_over(self.cost, baseline.cost.unwrap_or(0), now.cost.unwrap_or(0))
    }
}
