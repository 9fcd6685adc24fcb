//! A temporary home for unit tests.

use std::ops::Deref;

use tempfile::TempDir;

use super::Home;

pub(crate) struct TestHome {
    home: Home,
    _directory: TempDir,
}

impl TestHome {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(&directory.path().join("home"))).unwrap();
        home.create_directories().unwrap();
        Self { home, _directory: directory }
    }

    pub fn with_config(text: &str) -> Self {
        let home = Self::new();
        home.write_config(text);
        home
    }

    pub fn write_config(&self, text: &str) {
        std::fs::write(self.config_path(), text).unwrap();
    }
}

impl Deref for TestHome {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}
