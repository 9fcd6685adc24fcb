//! A backend for tests, which records the rules and enforces nothing.

use std::ffi::OsString;
use std::path::Path;

use parking_lot::Mutex;

use super::SandboxBackend;
use crate::policy::ResolvedRules;

#[derive(Debug)]
pub(crate) struct FakeBackend {
    pub program: &'static str,
    pub can_replace_files: bool,
    /// The rules of the last command that was built.
    pub last_rules: Mutex<ResolvedRules>,
}

impl Default for FakeBackend {
    fn default() -> Self {
        Self { program: "/bin/sh", can_replace_files: true, last_rules: Mutex::default() }
    }
}

impl SandboxBackend for FakeBackend {
    fn program(&self) -> &'static str {
        self.program
    }

    fn install_hint(&self) -> &'static str {
        "Install the fake"
    }

    fn can_replace_files(&self) -> bool {
        self.can_replace_files
    }

    fn map_temp_directory<'a>(&self, temp_directory: &'a Path) -> &'a Path {
        temp_directory
    }

    fn build_arguments(&self, rules: ResolvedRules, _temp_directory: &Path) -> Vec<OsString> {
        *self.last_rules.lock() = rules;
        Vec::new()
    }
}
