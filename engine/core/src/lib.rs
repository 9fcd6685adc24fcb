//! The domain logic of Quarterdeck, with no I/O, clock or randomness.
//!
//! [`machine::decide`] converts a command into events, and [`task::Task::apply`] folds an event into a task.
//! The other modules define the types that these two functions use.

pub mod authorization;
mod branch_state;
mod cause;
pub mod command;
pub mod cron;
pub mod decision;
pub mod diagnostic;
pub mod diff;
pub mod error;
pub mod event;
pub mod forge;
mod graph;
pub mod home;
pub mod limits;
pub mod machine;
pub mod mate;
pub mod names;
pub mod note;
pub mod policy;
pub mod principal;
pub mod quota;
pub mod routing;
pub mod run;
pub mod scheduler;
pub mod schema;
pub mod settings;
mod status;
pub mod task;
pub mod task_filter;
mod task_spec;
pub mod template;
pub mod text;
pub mod transcript;
mod truncate;
pub mod watch_header;
pub mod workflow;
