//! Access rules for paths. The rule with the longest matching prefix applies, and the default is read-only.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Access {
    Hidden,
    Read,
    /// Explicitly made readable by the project or the runner, which also allows connecting to its sockets.
    ReadAndConnect,
    Write,
    /// Replaced by the redacted copy at this path.
    Redacted(PathBuf),
}

/// Rules keyed by unresolved path. A later rule for the same path overrides an earlier one.
#[derive(Debug, Default)]
pub struct Policy {
    entries: Vec<(PathBuf, Access)>,
    pub(crate) is_short_lived: bool,
}

/// Rules keyed by current canonical path, with each parent before its descendants.
#[derive(Debug, Default)]
pub struct ResolvedRules {
    pub by_path: BTreeMap<PathBuf, Access>,
    /// Maps each path that contains a symlink to its canonical path.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Whether the rules are only needed for a short-lived process.
    pub is_short_lived: bool,
}

impl Policy {
    /// Adds the rules of `other`, which override the present ones.
    pub fn append(&mut self, other: Self) {
        self.entries.extend(other.entries);
    }

    pub fn set(&mut self, access: &Access, paths: impl IntoIterator<Item = impl Into<PathBuf>>) {
        self.entries.extend(paths.into_iter().map(|path| (path.into(), access.clone())));
    }

    /// Canonicalizes the paths, omitting those that do not exist.
    pub fn resolve(&self) -> ResolvedRules {
        let mut rules = ResolvedRules { is_short_lived: self.is_short_lived, ..ResolvedRules::default() };
        for (path, access) in &self.entries {
            let Ok(canonical) = path.canonicalize() else { continue };
            if *access != Access::Hidden && canonical != *path {
                rules.links.insert(path.clone(), canonical.clone());
            }
            rules.by_path.insert(canonical, access.clone());
        }
        rules
    }
}

impl ResolvedRules {
    /// Returns the access of the rule with the longest prefix of `path`.
    pub fn get_access(&self, path: &Path) -> &Access {
        path.ancestors().find_map(|ancestor| self.by_path.get(ancestor)).unwrap_or(&Access::Read)
    }
}

/// Returns whether `path` is inside `directory`, after resolving symlinks in both.
pub(crate) fn is_within(path: &Path, directory: &Path) -> bool {
    path.canonicalize()
        .is_ok_and(|path| directory.canonicalize().is_ok_and(|directory| path.starts_with(directory)))
}
