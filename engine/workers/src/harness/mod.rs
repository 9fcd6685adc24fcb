//! Everything that is specific to a harness. The runner drives turns through these types.

mod acp;
pub(crate) mod adapter;
mod claude;
mod codex;
pub(crate) mod credentials;
pub(crate) mod home;
mod json;
mod json_rpc;
pub mod profile;
#[cfg(test)]
mod replay;
pub(crate) mod sandboxing;
