//! The sandbox around workers and project commands.

mod builds;
mod credentials;
mod isolation;
mod startup;
