//! Forges: the services that host pull requests, checks and issues.
//!
//! Other crates use a [`Forge`] that they get from the [`ForgeRegistry`], and never name an implementation.
//! To add one, implement the trait in a module of its own, and add a variant to `ForgeKind` in the registry.

mod error;
pub mod fake;
mod forge;
mod github;
mod profile;
mod rate_limit;
mod registry;
mod types;

pub use self::error::{ForgeError, Result};
pub use self::forge::Forge;
pub use self::profile::{ClientProgram, ForgeCapabilities, ForgeProfile};
pub use self::registry::{ForgeRegistry, list_credential_variables};
pub use self::types::{BranchQuery, Issue, MergeOutcome, NewPullRequest, PrOrigin, PrSummary};
