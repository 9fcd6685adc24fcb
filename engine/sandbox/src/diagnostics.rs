//! Detects sandbox denials in a failed program's output, and suggests the setting that allows the access.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::builder::Sandbox;
use crate::defaults::{DEFAULTS, PathPattern};
use crate::policy::{Access, ResolvedRules, is_within};

const WRITE_ERROR_PATTERNS: [&str; 3] = ["read-only file system", "erofs", "operation not permitted"];
const READ_ERROR_PATTERNS: [&str; 7] = [
    "no such file",
    "enoent",
    "not found",
    "cannot open",
    "does not exist",
    "permission denied",
    "connection refused",
];
/// Each package manager's authentication error, and a substring of the path of its config file.
const AUTHENTICATION_ERROR_PATTERNS: [(&str, &str); 6] = [
    ("code e401", "npmrc"),
    ("eneedauth", "npmrc"),
    ("err_pnpm_fetch_401", "npmrc"),
    ("invalid authentication", "yarnrc"),
    ("no token found", "cargo"),
    ("401 client error", "pip"),
];
const MAX_HINTS: usize = 5;

impl Sandbox {
    /// Returns one hint line for each likely sandbox denial in `output`.
    pub fn explain_denials(&self, output: &str) -> String {
        let rules = self.launcher.policy.resolve();
        let mut hints = BTreeSet::new();
        let mut last_path = None;
        for line in output.lines() {
            let matches_any =
                |phrases: &[&str]| phrases.iter().any(|phrase| line.to_lowercase().contains(phrase));
            // Some tools print the cause on a separate line.
            last_path = find_last_path(line).or(last_path);
            if let Some(path) = &last_path {
                let is_write = matches_any(&WRITE_ERROR_PATTERNS);
                if is_write || matches_any(&READ_ERROR_PATTERNS) {
                    hints.extend(self.explain_path_denial(&rules, path, is_write));
                }
            }
            for (_, tool) in AUTHENTICATION_ERROR_PATTERNS.iter().filter(|(phrase, _)| matches_any(&[phrase]))
            {
                let file = self
                    .redacted_files
                    .iter()
                    .map(|file| &file.original)
                    .find(|path| path.to_string_lossy().contains(tool));
                hints.extend(file.map(|file| {
                    format!(
                        "removes the credentials from {}. {}",
                        file.display(),
                        self.format_allow_hint("read", file)
                    )
                }));
            }
        }
        let words: BTreeSet<_> = output.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        for name in self.filtered_variables.iter().filter(|name| words.contains(name.as_str())) {
            hints.insert(format!(
                "removes the variable {name}. {}",
                self.format_allow_hint("variables", name.as_ref())
            ));
        }
        hints.iter().take(MAX_HINTS).map(|hint| format!("\n[The sandbox {hint}]")).collect()
    }

    fn explain_path_denial(&self, rules: &ResolvedRules, path: &Path, is_write: bool) -> Option<String> {
        let (ancestor, canonical) =
            path.ancestors().find_map(|part| Some((part, part.canonicalize().ok()?)))?;
        let path_exists = ancestor == path;
        let (restriction, hint) = match rules.get_access(&canonical) {
            Access::Write => return self.explain_cache_miss(path),
            Access::Hidden if path_exists => ("hides", self.format_allow_hint("read", path)),
            _ if is_write => {
                // Only existing paths can be allowed, and the whole home directory is too broad to suggest.
                let is_too_broad = self
                    .unsandboxed
                    .variable("HOME")
                    .is_some_and(|home| Path::new(&home).starts_with(ancestor));
                (
                    "denies write access to",
                    self.format_allow_hint("write", if is_too_broad { path } else { ancestor }),
                )
            }
            Access::Read | Access::ReadAndConnect | Access::Redacted(_) | Access::Hidden => return None,
        };
        let overlaps_path = |allowed: &Path| path.starts_with(allowed) || allowed.starts_with(path);
        let missing =
            self.config.allow.write.iter().find(|allowed| !allowed.exists() && overlaps_path(allowed));
        let remedy = if is_within(ancestor, &self.config.home) || is_within(ancestor, &self.config.checkout) {
            "That is intentional.".into()
        } else if let Some(allowed) = missing {
            format!("{} is allowed, but the captain has to create it first.", allowed.display())
        } else {
            hint
        };
        Some(format!("{restriction} {}. {remedy}", path.display()))
    }

    fn explain_cache_miss(&self, path: &Path) -> Option<String> {
        let relative_path =
            path.strip_prefix(self.config.cache_directory.join(&DEFAULTS.caches["XDG_CACHE_HOME"])).ok()?;
        let captain_path = PathPattern::new("~/.cache").expand_first(&self.unsandboxed)?.join(relative_path);
        let hint = "Have `setup` download it, or point the tool there with the project's `env`.";
        captain_path
            .exists()
            .then(|| format!("has separate caches, which lack {}. {hint}", captain_path.display()))
    }

    fn format_allow_hint(&self, key: &str, subject: &Path) -> String {
        let table = if self.config.is_setup { "allow-setup" } else { "allow" };
        let subject = toml::Value::from(subject.to_string_lossy().as_ref());
        format!(
            "The captain can allow that with `{table}.{key} = [{subject}]` under `[{}]`.",
            self.config.config_section
        )
    }
}

/// Returns the last absolute path in `line`. The first is often the path of the program.
fn find_last_path(line: &str) -> Option<PathBuf> {
    let is_start =
        |index: &usize| line[..*index].chars().next_back().is_none_or(|before| " '\"`‘(".contains(before));
    let start = line.match_indices('/').map(|(index, _)| index).rfind(is_start)?;
    Some(
        line[start..].split(['\'', '"', '`', '’', ':', ',', ')']).next()?.trim_end_matches([' ', '.']).into(),
    )
}
