//! All operations inside a task's worktree.
//!
//! The daemon connects to a task's runner with a [`RunnerClient`] and sends it run specifications. A worker
//! connects to the runner through the worker socket.

mod alternates;
mod client;
mod error;
mod harness;
pub mod host;
mod interactive;
pub mod protocol;
mod run_directory;
pub mod runner;
mod runner_connection;
pub mod transcript;
mod worktree;

pub use self::alternates::repair_alternates;
pub use self::client::{RunnerClient, RunnerEvent};
pub use self::harness::profile as harness_profile;
pub use self::interactive::InteractiveSession;
pub use self::protocol::{JournalEntry, RunOutcome};
pub use self::run_directory::RunDirectory;
