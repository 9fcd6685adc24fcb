//! Quarterdeck's API: each operation declared once, with its request and response types.
//!
//! The server mounts an [`Operation`] by type, a [`Client`] calls it by type, and [`openapi`] describes it.

pub mod board;
mod client;
pub mod daemon;
pub mod describe;
pub mod diagram;
pub mod error;
pub mod hosts;
pub mod mate;
pub mod openapi;
pub mod operation;
pub mod pull_requests;
pub mod quota;
pub mod summary;
pub mod tasks;
pub mod view;
pub mod watches;

pub use self::client::{Client, EncodedRequest, Reply};
pub use self::operation::Operation;
