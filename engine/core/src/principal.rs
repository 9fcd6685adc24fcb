//! The principals that perform operations.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::names::WatchName;
use crate::schema::impl_string_schema;

/// The sender of a command. It is derived from the channel, never from the request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Principal {
    Captain,
    Mate,
    Worker,
    Watch(WatchName),
    /// A schedule in the captain's settings, which acts on the captain's behalf.
    Schedule,
    Engine,
}

impl_string_schema!(
    Principal,
    "Principal",
    "The party behind a command.",
    ["captain", "mate", "worker", "watch:pr-watch", "schedule", "engine"]
);

/// The name of the built-in watch, the only principal that may report pull request observations.
pub const PR_WATCH: &str = "pr-watch";

impl Principal {
    pub fn is_pr_watch(&self) -> bool {
        matches!(self, Self::Watch(name) if name.as_str() == PR_WATCH)
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Captain => f.write_str("captain"),
            Self::Mate => f.write_str("mate"),
            Self::Worker => f.write_str("worker"),
            Self::Watch(name) => write!(f, "watch:{name}"),
            Self::Schedule => f.write_str("schedule"),
            Self::Engine => f.write_str("engine"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a valid principal")]
pub struct UnknownPrincipal(String);

impl FromStr for Principal {
    type Err = UnknownPrincipal;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "captain" => Ok(Self::Captain),
            "mate" => Ok(Self::Mate),
            "worker" => Ok(Self::Worker),
            "schedule" => Ok(Self::Schedule),
            "engine" => Ok(Self::Engine),
            _ => (text.strip_prefix("watch:").and_then(|name| name.parse().ok()).map(Self::Watch))
                .ok_or_else(|| UnknownPrincipal(text.to_owned())),
        }
    }
}

impl From<Principal> for String {
    fn from(principal: Principal) -> Self {
        principal.to_string()
    }
}

impl TryFrom<String> for Principal {
    type Error = UnknownPrincipal;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
