//! Runs: the effects that a task requests, and their results.

mod group;
pub mod job;
pub mod result;
