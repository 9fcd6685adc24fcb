//! The sandbox: one policy for every process that runs in a worktree.
//!
//! [`Sandbox::build`] creates the policy, a [`SandboxBackend`] enforces it, and [`confine_and_exec`] adds
//! the restrictions that the backend cannot. `docs/security.md` describes the threat model.

mod backend;
mod builder;
mod caches;
mod config;
mod defaults;
mod diagnostics;
mod home_registry;
mod init;
mod launcher;
mod policy;
pub mod safe_fs;
mod secrets;

pub use self::backend::{SandboxBackend, native_backend};
pub use self::builder::Sandbox;
pub use self::config::{ProgramAccess, SandboxConfig};
pub use self::defaults::{NamePatterns, PathPattern};
pub use self::home_registry::register_private_directory;
pub use self::init::confine_and_exec;
pub use self::launcher::probe;
pub use self::policy::{Access, Policy, ResolvedRules};
