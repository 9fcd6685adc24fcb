//! Health checks of the required programs, and of the references in the settings.

pub mod programs;
pub(crate) mod references;
