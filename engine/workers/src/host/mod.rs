//! Remote hosts: starts a runner on another machine and opens a byte stream to it.
//!
//! A [`HostBackend`] provides the machine, and a [`Relay`] is the connection to `qd relay` on it.

mod backend;
mod endpoint;
mod error;
mod program;
mod relay;

pub use self::backend::{
    Allocation, HostBackend, HostJob, NomadBackend, RemoteQd, RequiredProgram, SshBackend,
};
pub use self::endpoint::HostEndpoint;
pub use self::error::{HostError, Result};
pub use self::program::{Program, ProgramOutput};
pub use self::relay::client::Relay;
pub use self::relay::protocol::MirrorSync;
pub use self::relay::server;
