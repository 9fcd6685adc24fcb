//! The connection between a daemon and `qd relay` on a host.
//!
//! HTTP/2 over the relay's standard streams provides multiplexing, flow control and heartbeats. Each stream
//! starts with a [`protocol::RelayRequest`], one kind of which connects the stream to a runner.

pub(super) mod client;
mod mirror_sync;
pub(super) mod protocol;
pub mod server;
