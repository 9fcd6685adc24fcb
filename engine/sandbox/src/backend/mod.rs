//! The programs that enforce a policy.

mod bubblewrap;
#[cfg(test)]
pub(crate) mod fake;
mod seatbelt;

use std::ffi::OsString;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use crate::policy::ResolvedRules;

/// The temporary directory that all programs of a machine share.
pub(crate) const SYSTEM_TEMP_DIRECTORY: &str = "/tmp";

/// A wrapper program that runs another program under path rules.
pub trait SandboxBackend: Debug + Send + Sync {
    /// Returns the name or path of the wrapper.
    fn program(&self) -> &'static str;

    /// Returns a sentence, without a final period, that says how to make the wrapper available.
    fn install_hint(&self) -> &'static str;

    /// Returns whether a redacted copy can appear at the path of its original. If not, the original is hidden.
    fn can_replace_files(&self) -> bool;

    /// Returns the path at which sandboxed programs see their private `temp_directory`.
    fn map_temp_directory<'a>(&self, temp_directory: &'a Path) -> &'a Path;

    /// Returns the wrapper's arguments, up to the program that it runs.
    fn build_arguments(&self, rules: ResolvedRules, temp_directory: &Path) -> Vec<OsString>;
}

/// Returns the backend for this operating system.
pub fn native_backend() -> Arc<dyn SandboxBackend> {
    if cfg!(target_os = "macos") { Arc::new(seatbelt::Seatbelt) } else { Arc::new(bubblewrap::Bubblewrap) }
}
