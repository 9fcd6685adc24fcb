//! The commands that check, save and compact a home.

pub mod backup;
pub mod gc;
pub mod restore;
pub mod verify;
