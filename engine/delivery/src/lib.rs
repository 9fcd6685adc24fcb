//! Transfers commits between the engine's mirror, the captain's repository, and its remotes.
//!
//! Nothing here runs in a worktree. Only [`Checkout`]'s landing methods write to the captain's repository.

mod checkout;
mod error;
mod fetch;
mod land;
mod mirror;

pub use qd_core::diff::{Diff, FileChange};

pub use self::checkout::{Checkout, Identity, RemoteSettings, UntrackedArchive};
pub use self::error::{DeliveryError, Result};
pub use self::mirror::{Mirror, PushSpec, StartCommit, Target};
