//! Support for users who come from other tools.

pub(crate) mod backlog;
