//! The only interface to the clock, child processes, git and durable files.

pub mod clock;
pub mod desktop;
pub mod files;
pub mod git;
pub mod git_refs;
pub mod lfs;
pub mod process;
pub mod retry;
pub mod service;
pub mod socket;
pub mod ssh;
