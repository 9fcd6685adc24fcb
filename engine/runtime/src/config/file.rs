//! Reads and edits the settings file.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use qd_core::diagnostic::Source;
use qd_core::limits;
use qd_system::files::{self, FileLock};
use toml_edit::DocumentMut;

use super::Config;
use crate::{Error, Home, Result};

pub struct ConfigFile {
    home: Home,
    /// Whether valid settings are copied to `SNAPSHOT_PATH`.
    saves_snapshot: bool,
    last_valid: Mutex<Option<Parsed>>,
}

struct Parsed {
    source: Source,
    config: Arc<Config>,
    /// Whether the snapshot is known to hold `source`.
    is_saved: bool,
}

impl ConfigFile {
    /// The copy of the last valid settings that the daemon has read, relative to the home.
    pub(crate) const SNAPSHOT_PATH: &str = "state/last-good-config.toml";

    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), saves_snapshot: false, last_valid: Mutex::default() }
    }

    /// Opens the file for the daemon, which alone writes the snapshot.
    pub(crate) fn with_snapshot(home: &Home) -> Self {
        let file = Self { saves_snapshot: true, ..Self::new(home) };
        if let Err(error) = file.load() {
            tracing::warn!(%error, "the settings file is invalid");
        }
        file
    }

    /// Loads the current settings. The file is read on every call, and parsed only if it has changed.
    pub fn load(&self) -> Result<Arc<Config>> {
        let mut last_valid = self.last_valid.lock();
        let source = self.to_source(&self.read_text()?.unwrap_or_default());
        let parsed = match &mut *last_valid {
            Some(parsed) if parsed.source == source => parsed,
            outdated => {
                let config = Arc::new(Config::parse(&source)?);
                outdated.insert(Parsed { source, config, is_saved: false })
            }
        };
        if self.saves_snapshot && !parsed.is_saved {
            // A full disk must not make valid settings unusable. The next call tries again.
            parsed.is_saved = self.save_snapshot(&parsed.source).is_ok();
        }
        Ok(Arc::clone(&parsed.config))
    }

    /// Returns the current settings or, while the file is invalid, the last valid ones, even from before a restart.
    pub(crate) fn load_or_last_valid(&self) -> Option<Arc<Config>> {
        if let Ok(config) = self.load() {
            return Some(config);
        }
        let mut last_valid = self.last_valid.lock();
        if last_valid.is_none() {
            *last_valid = self.load_snapshot();
        }
        last_valid.as_ref().map(|parsed| Arc::clone(&parsed.config))
    }

    /// Returns the last valid settings, or the defaults if the file has never been valid.
    pub(crate) fn load_or_default(&self) -> Arc<Config> {
        self.load_or_last_valid().unwrap_or_default()
    }

    /// Returns the last valid settings, or the file's error if it has never been valid. Use it to start a
    /// process, for which the default settings are no substitute.
    pub(crate) fn require_last_valid(&self) -> Result<Arc<Config>> {
        self.load_or_last_valid().map_or_else(|| self.load(), Ok)
    }

    fn read_snapshot(&self) -> Option<String> {
        files::read_text(&self.home.path().join(Self::SNAPSHOT_PATH), limits::MAX_FILE_BYTES).ok()?
    }

    fn load_snapshot(&self) -> Option<Parsed> {
        let source = self.to_source(&self.read_snapshot()?);
        let config = Arc::new(Config::parse(&source).ok()?);
        Some(Parsed { source, config, is_saved: true })
    }

    fn save_snapshot(&self, source: &Source) -> io::Result<()> {
        if self.read_snapshot().as_deref() == Some(source.text()) {
            return Ok(());
        }
        files::write_atomic(&self.home.path().join(Self::SNAPSHOT_PATH), source.text().as_bytes())
    }

    /// Applies `change` to the file, preserving comments and layout. An invalid result is not written.
    pub(crate) fn edit<T>(
        &self,
        template: &str,
        change: impl FnOnce(&Config, &mut DocumentMut) -> Result<T>,
    ) -> Result<T> {
        self.home.create_directories()?;
        let _lock = FileLock::acquire(&self.home.config_lock_path())?;
        let text = self.read_text()?.unwrap_or_else(|| template.to_owned());
        let source = self.to_source(&text);
        let config = Config::parse(&source)?;
        let mut document: DocumentMut = source.text().parse().map_err(Error::invalid)?;
        if document.is_empty() {
            // In a file that has only comments, the first table would otherwise be inserted above them.
            let comments = document.trailing().clone();
            document.set_trailing("");
            document.decor_mut().set_prefix(comments);
        }
        let result = change(&config, &mut document)?;
        let edited = document.to_string();
        Config::parse(&self.to_source(&edited))?;
        let edited = if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited };
        files::write_atomic(&self.home.config_path(), edited.as_bytes())?;
        Ok(result)
    }

    fn read_text(&self) -> Result<Option<String>> {
        read_settings_file(&self.home.config_path())
    }

    fn to_source(&self, text: &str) -> Source {
        Source::new(self.home.config_path().to_string_lossy(), text)
    }
}

/// Reads an optional settings file. A dangling symbolic link is an error, not a request for the defaults.
pub(super) fn read_settings_file(path: &Path) -> Result<Option<String>> {
    let text = files::read_text(path, limits::MAX_FILE_BYTES).map_err(Error::invalid)?;
    if text.is_none()
        && let Some(link) = path.ancestors().find(|ancestor| ancestor.is_symlink() && !ancestor.exists())
    {
        let message = format!("{} is a symbolic link whose target does not exist", link.display());
        return Err(Error::invalid(message).hint("restore the target, or remove the link"));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::testing::TestHome;

    #[test]
    fn unchanged_file_is_parsed_once() {
        let home = TestHome::with_config("max-workers = 3");
        let file = ConfigFile::new(&home);
        assert!(Arc::ptr_eq(&file.load().unwrap(), &file.load().unwrap()));
    }

    #[test]
    fn last_valid_settings_survive_a_restart() {
        let home = TestHome::with_config("max-workers = 3");
        drop(ConfigFile::with_snapshot(&home));
        home.write_config("max-workers = ");

        let restarted = ConfigFile::with_snapshot(&home);
        assert!(restarted.load().is_err());
        assert_eq!(restarted.load_or_default().max_workers.get(), 3);
    }

    #[test]
    fn file_that_was_never_valid_is_an_error() {
        let home = TestHome::with_config("max-workers = ");
        assert!(ConfigFile::with_snapshot(&home).require_last_valid().is_err());
    }

    #[test]
    fn invalid_edit_is_not_written() {
        let home = TestHome::with_config("max-workers = 3");
        let result = ConfigFile::new(&home).edit("", |_, document| {
            document["max-workers"] = toml_edit::value(0);
            Ok(())
        });

        assert!(result.is_err());
        assert_eq!(std::fs::read_to_string(home.config_path()).unwrap(), "max-workers = 3");
    }
}
