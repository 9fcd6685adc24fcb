//! The lists in `defaults.toml`, and the expansion of their paths for the current user.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qd_system::process::ProcessContext;
use serde::Deserialize;
use wildmatch::WildMatch;

pub(crate) static DEFAULTS: LazyLock<Defaults> =
    LazyLock::new(|| toml::from_str(include_str!("defaults.toml")).expect("the defaults are valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Defaults {
    pub hidden: Vec<PathPattern>,
    pub visible: Vec<PathBuf>,
    pub redacted: Vec<PathPattern>,
    pub secret_variables: NamePatterns,
    override_variables: BTreeMap<PathBuf, String>,
    pub caches: BTreeMap<String, PathBuf>,
    pub linked_configs: BTreeMap<PathBuf, PathPattern>,
    pub downloads: BTreeMap<PathBuf, PathPattern>,
}

/// A path that is absolute, starts with `~`, or names a variable.
#[derive(Deserialize)]
pub struct PathPattern(PathBuf);

impl PathPattern {
    pub fn new(pattern: impl Into<PathBuf>) -> Self {
        Self(pattern.into())
    }

    /// Returns the location that tools use.
    pub fn expand_first(&self, context: &ProcessContext) -> Option<PathBuf> {
        self.expand(context).into_iter().next()
    }

    /// Returns every possible location of the path. The first is the one that tools use.
    pub fn expand(&self, context: &ProcessContext) -> Vec<PathBuf> {
        let expand_prefix = |variable: &str, prefix: &Path| {
            let roots = context.variable(variable)?;
            let rest = self.0.strip_prefix(prefix).ok()?;
            Some(std::env::split_paths(&roots).map(|root| root.join(rest).components().collect()).collect())
        };
        let from_variable = self.0.to_str().and_then(|text| expand_prefix(text.strip_prefix('$')?, &self.0));
        let overridden = self
            .0
            .ancestors()
            .filter_map(|prefix| expand_prefix(DEFAULTS.override_variables.get(prefix)?, prefix));
        let paths = overridden
            .chain(expand_prefix("HOME", "~".as_ref()))
            .chain(from_variable)
            .chain([vec![self.0.clone()]]);
        paths.flatten().filter(|path| path.is_absolute()).collect()
    }

    /// Returns the environment variable that overrides this path.
    pub(crate) fn override_variable(&self) -> Option<&'static str> {
        DEFAULTS.override_variables.get(&self.0).map(String::as_str)
    }
}

/// Case-insensitive name patterns with `*` wildcards.
#[derive(Deserialize)]
#[serde(from = "Vec<String>")]
pub struct NamePatterns(Vec<WildMatch>);

impl From<Vec<String>> for NamePatterns {
    fn from(patterns: Vec<String>) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(&pattern.to_lowercase())).collect())
    }
}

impl NamePatterns {
    pub fn matches(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.0.iter().any(|pattern| pattern.matches(&name))
    }
}
