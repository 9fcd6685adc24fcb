//! The protocol between the daemon and a runner, over one byte stream.
//!
//! A runner outlives an upgrade of the daemon, so the `serde` names in these modules are fixed.

mod framing;
mod messages;
pub mod run_spec;
#[cfg(test)]
pub(crate) mod wire_format_tests;
pub mod worker_socket;

pub use self::framing::{JsonLinesStream, Stream, to_json_line};
pub use self::messages::{Handshake, JournalEntry, Reply, Request, RunOutcome, VERSION};
