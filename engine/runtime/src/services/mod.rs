//! The daemon's operations and background loops, one module for each subject.

pub(crate) mod config_reload;
pub(crate) mod cron;
pub mod documents;
pub(crate) mod explain_route;
pub mod health;
pub mod hosts;
pub mod mate;
pub(crate) mod notifications;
pub(crate) mod options;
pub(crate) mod pull_requests;
pub mod quota;
pub(crate) mod second_mates;
pub(crate) mod status;
pub(crate) mod summary;
pub(crate) mod tasks;
pub mod watches;
