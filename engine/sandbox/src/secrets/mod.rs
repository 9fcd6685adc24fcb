//! Keeps the captain's credentials out of a sandbox.

pub(crate) mod files;
pub(crate) mod redact;
