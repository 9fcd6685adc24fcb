//! Backups, garbage collection, old log formats, and moving a home or a checkout.

mod backup;
mod gc;
mod generated_trees;
mod log_formats;
mod old_home;
mod relocation;
mod round_trip;
