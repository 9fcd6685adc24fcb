//! Absolute paths that a user writes.

use std::path::PathBuf;

use serde::Deserialize;

/// An absolute path. A leading `~` is expanded to the user's home directory.
#[derive(Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct AbsolutePath(pub PathBuf);

impl TryFrom<PathBuf> for AbsolutePath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let path = match path.strip_prefix("~") {
            Ok(relative_path) => {
                std::env::home_dir().ok_or("`~` is unknown, since HOME is not set")?.join(relative_path)
            }
            Err(_) => path,
        };
        if path.is_absolute() { Ok(Self(path)) } else { Err("the path must start with `/` or `~/`") }
    }
}
