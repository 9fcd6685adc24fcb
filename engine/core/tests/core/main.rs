//! Tests of the core crate, which send commands to a task and assert on its events and state.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod agents;
mod approval_revocation;
mod authorization;
mod cron;
mod forge;
mod landing;
mod language;
mod loading;
mod properties;
mod quota;
mod run_policy;
mod scenario;
mod scheduler;
mod signals;
mod steps;
mod workflow_properties;
