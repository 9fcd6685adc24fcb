//! The daemon: passes commands to the core, commits the resulting events, and executes the runs.

pub mod catalog;
pub mod config;
pub mod daemon;
mod engine;
mod error;
mod executor;
mod home;
mod interop;
pub mod machine;
pub mod maintenance;
pub mod projects;
pub mod quota;
mod repository;
mod routing;
mod second_mate_client;
pub mod services;
pub mod store;
mod task_creation;

pub use self::engine::Engine;
pub use self::error::{Error, ErrorKind, Result};
pub use self::home::tokens::Tokens;
pub use self::home::{Home, HomeGuard};
pub use self::machine::run_follower::read_forge;
pub use self::task_creation::delivery_target::ProjectRepository;
