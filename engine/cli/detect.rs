//! Detects a repository's setup and check commands from its files.

use std::path::Path;

use qd_system::files;
use serde_json::Value;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct DetectedCommands {
    pub setup: Option<String>,
    pub check: Option<String>,
}

/// Marker files with their setup and check commands. The first file that exists applies.
const COMMANDS_BY_FILE: [(&str, Option<&str>, &str); 10] = [
    ("Cargo.toml", None, "cargo test"),
    ("go.mod", None, "go test ./..."),
    ("uv.lock", Some("uv sync --locked"), "uv run pytest"),
    ("poetry.lock", Some("poetry install"), "poetry run pytest"),
    ("mix.exs", Some("mix deps.get"), "mix test"),
    (".rspec", Some("bundle install"), "bundle exec rspec"),
    ("gradlew", None, "./gradlew check"),
    ("pom.xml", None, "mvn --batch-mode verify"),
    ("Package.swift", None, "swift test"),
    ("pytest.ini", None, "python3 -m pytest"),
];

/// Each lockfile, with the command that installs from it and the command that runs the `test` script.
const NODE_COMMANDS_BY_LOCKFILE: [(&str, &str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm test"),
    ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
    ("bun.lock", "bun install --frozen-lockfile", "bun run test"),
    ("package-lock.json", "npm ci", "npm test"),
    ("package.json", "npm install --no-package-lock", "npm test"),
];

impl DetectedCommands {
    pub fn for_repository(root: &Path) -> Self {
        let has_file = |name: &str| root.join(name).exists();
        // An unreadable file is treated as empty.
        let read =
            |name: &str| files::read_text(&root.join(name), 1 << 20).ok().flatten().unwrap_or_default();
        let mut setups = Vec::new();
        let mut checks = Vec::new();

        // A target that the maintainers defined takes precedence over language defaults.
        for (file, runner) in [("justfile", "just"), ("Justfile", "just"), ("Makefile", "make")] {
            let text = read(file);
            let defines = |target: &&str| {
                text.lines().any(|line| line.strip_prefix(target).is_some_and(|rest| rest.starts_with(':')))
            };
            checks.extend(
                ["check", "test"].into_iter().find(defines).map(|target| format!("{runner} {target}")),
            );
        }
        if let Some((_, install, test)) = NODE_COMMANDS_BY_LOCKFILE.iter().find(|(file, ..)| has_file(file)) {
            let package: Value =
                serde_json::from_str(read("package.json").trim_start_matches('\u{feff}')).unwrap_or_default();
            let needs_packages =
                ["dependencies", "devDependencies", "workspaces"].iter().any(|key| !package[key].is_null());
            if needs_packages || has_file("package-lock.json") {
                setups.push(*install);
            }
            let has_tests = package["scripts"]["test"]
                .as_str()
                .is_some_and(|script| !script.contains("no test specified"));
            if has_tests {
                checks.push((*test).to_owned());
            }
        }
        if let Some((_, setup, check)) = COMMANDS_BY_FILE.iter().find(|(file, ..)| has_file(file)) {
            setups.extend(setup);
            let is_usable = !check.contains("pytest")
                || has_file("pytest.ini")
                || read("pyproject.toml").contains("pytest");
            if is_usable {
                checks.push((*check).to_owned());
            }
        } else if read("pyproject.toml").contains("pytest") {
            checks.push("python3 -m pytest".to_owned());
        }
        Self {
            setup: Some(setups.join(" && ")).filter(|setup| !setup.is_empty()),
            check: checks.into_iter().next(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect_commands(files: &[(&str, &str)]) -> (Option<String>, Option<String>) {
        let directory = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
        let DetectedCommands { setup, check } = DetectedCommands::for_repository(directory.path());
        (setup, check)
    }

    #[test]
    fn lockfile_selects_package_manager() {
        let package = r#"{ "scripts": { "test": "vitest" }, "devDependencies": { "vitest": "3" } }"#;
        let (setup, check) = detect_commands(&[("package.json", package), ("pnpm-lock.yaml", "")]);
        assert_eq!(
            (setup.as_deref(), check.as_deref()),
            (Some("pnpm install --frozen-lockfile"), Some("pnpm test"))
        );
    }

    #[test]
    fn ignores_npm_placeholder_test_script() {
        let package = r#"{ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" } }"#;
        assert_eq!(detect_commands(&[("package.json", package)]), (None, None));
    }

    #[test]
    fn make_target_overrides_language_default() {
        assert_eq!(detect_commands(&[("Cargo.toml", "")]).1.as_deref(), Some("cargo test"));
        assert_eq!(
            detect_commands(&[("Cargo.toml", ""), ("Makefile", "check: lint\n")]).1.as_deref(),
            Some("make check")
        );
    }
}
