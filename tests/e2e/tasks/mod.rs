//! The lifecycle of a task: queueing, workers, their processes and services, and cleanup.

mod cleanup;
mod processes;
mod queue;
mod services;
mod workers;
