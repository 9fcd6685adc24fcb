//! The paths of a project's `copy` list.

use std::path::{Component, PathBuf};

use serde::Deserialize;

/// A relative path inside a repository.
#[derive(Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct CopyPath(pub PathBuf);

impl TryFrom<PathBuf> for CopyPath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let path: PathBuf = path.components().filter(|component| *component != Component::CurDir).collect();
        let is_allowed =
            |component| matches!(component, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        if path.components().next().is_some() && path.components().all(is_allowed) {
            Ok(Self(path))
        } else {
            Err(
                "name a file or directory inside the repository, relative to its root, with no `..` or `.git`",
            )
        }
    }
}
