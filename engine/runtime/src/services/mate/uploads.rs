//! The files that the captain attaches to messages.

use std::path::{Component, PathBuf};

use qd_core::authorization::{Permission, authorize};
use qd_core::principal::Principal;
use qd_system::files;

use super::MateService;
use crate::{Error, Result};

const MAX_FILES_PER_MESSAGE: usize = 20;
const MAX_FILE_NAME_CHARS: usize = 60;

impl MateService {
    /// Saves `content`, and returns its path relative to the uploads directory.
    pub fn save_upload(&self, actor: &Principal, name: &str, content: &[u8]) -> Result<PathBuf> {
        authorize(actor, Permission::DirectMate)?;
        // The name appears in a prompt, so its characters and length are restricted to limit prompt
        // injection.
        let name: Vec<_> =
            name.chars().map(|c| if c.is_alphanumeric() || ".-".contains(c) { c } else { '_' }).collect();
        let name = String::from_iter(&name[name.len().saturating_sub(MAX_FILE_NAME_CHARS)..]);
        let name = Some(name.trim_start_matches('.')).filter(|name| !name.is_empty()).unwrap_or("file");
        let path = PathBuf::from(uuid::Uuid::new_v4().simple().to_string()).join(name);
        files::write_atomic(&self.home.uploads_dir().join(&path), content)?;
        Ok(path)
    }

    pub(super) fn validate_uploads(&self, paths: &[PathBuf]) -> Result<()> {
        if paths.len() > MAX_FILES_PER_MESSAGE {
            return Err(Error::invalid(format!(
                "the message has {} files, and the limit is {MAX_FILES_PER_MESSAGE}",
                paths.len()
            )));
        }
        let is_upload = |path: &&PathBuf| {
            path.components().all(|component| matches!(component, Component::Normal(_)))
                && self.home.uploads_dir().join(path).is_file()
        };
        match paths.iter().find(|path| !is_upload(path)) {
            Some(path) => Err(Error::invalid(format!("{} has not been uploaded", path.display()))),
            None => Ok(()),
        }
    }
}
