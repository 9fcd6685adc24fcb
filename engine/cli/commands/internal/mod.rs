//! Hidden commands that `qd` runs itself, locally or on another machine. Their names are part of the protocol.

pub mod call;
pub mod confine;
pub mod relay;
pub mod runner;
pub mod session;
