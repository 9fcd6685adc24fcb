//! Token usage and cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Input tokens that were not read from a cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// The cost in millionths of a dollar, if the harness reports it.
    pub cost: Option<u64>,
}

impl Usage {
    /// Formats `cost` in dollars, such as `$1.25`.
    pub fn format_cost(&self) -> Option<String> {
        self.cost.map(|cost| format!("${:.2}", cost as f64 / 1e6))
    }

    /// Returns the number of tokens that count towards a budget.
    pub fn budgeted_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost: self.cost.into_iter().chain(other.cost).reduce(u64::saturating_add),
        }
    }
}
