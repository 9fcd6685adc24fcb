//! Plans the import of routing rules, records and watches.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use qd_core::diagnostic::Source;
use qd_core::limits;
use qd_core::mate::dismissals;
use qd_core::routing::RoutingRules;
use qd_core::watch_header::Header;
use qd_runtime::services::mate;
use qd_runtime::store::history;
use qd_runtime::{Home, Result};
use qd_system::files;

use super::{Action, ImportPlan};
use crate::builtins::BUILTINS;

/// The files that are not imported, each with the reason or an alternative.
const UNSUPPORTED_FILES: [(&str, &str); 4] = [
    (
        "data/charter.md",
        "it is written for the old tool; the mate has its own, which config/charter.md replaces",
    ),
    ("data/secondmates.md", "import each second mate's home separately"),
    ("data/done-archive.md", "those tasks are done"),
    ("config/crew-harness", "set `default-harness` in config.toml"),
];

impl ImportPlan {
    pub(super) fn plan_files(&mut self, home: &Home) -> Result<()> {
        let file = "config/crew-dispatch.json";
        if let Some(text) = self.read_source_file(file) {
            match RoutingRules::parse(&Source::new(file, &text)) {
                Ok(_) => self.plan_copy("routing", file, home.rules_path(), text),
                Err(problem) => self.skip_file(file, problem),
            }
        }
        self.plan_append(
            "orders",
            &["data/captain.md", "data/captain-shared.md"],
            &home.captain_instructions_path(),
        )?;
        self.plan_append("learnings", &["data/learnings.md"], &home.learnings_path())?;
        self.plan_suggestions(home)?;
        self.plan_watches(home);
        for (file, reason) in UNSUPPORTED_FILES {
            if self.source.join(file).exists() {
                self.skip_file(file, reason);
            }
        }
        Ok(())
    }

    /// Plans to write `text` to `destination`. An existing file is never replaced.
    pub(super) fn plan_copy(&mut self, kind: &'static str, file: &str, destination: PathBuf, text: String) {
        match std::fs::read(&destination) {
            Ok(existing) if existing == text.as_bytes() => {
                self.add_step(kind, file, "", Action::AlreadyImported);
            }
            Ok(_) => self.skip_file(file, format!("{} already exists, and differs", destination.display())),
            Err(_) => {
                let is_executable = kind == "watch";
                let detail =
                    format!("{}{}", destination.display(), if is_executable { ", disabled" } else { "" });
                self.add_step(
                    kind,
                    file,
                    detail,
                    Action::Write { path: destination, content: text.into(), is_executable },
                );
            }
        }
    }

    fn plan_append(&mut self, kind: &'static str, sources: &[&str], destination: &Path) -> Result<()> {
        let mut content = files::read_text(destination, limits::MAX_FILE_BYTES)?.unwrap_or_default();
        for file in sources {
            let Some(text) = self.read_source_file(file).filter(|text| !text.trim().is_empty()) else {
                continue;
            };
            // This marker identifies an earlier import, even if the captain has since edited the text.
            let marker = format!("<!-- From {} -->", self.source.join(file).display());
            if content.contains(&marker) {
                self.add_step(kind, file, "", Action::AlreadyImported);
                continue;
            }
            content =
                format!("{}\n\n{marker}\n{}\n", content.trim_end(), text.trim()).trim_start().to_owned();
            let action = Action::Write {
                path: destination.into(),
                content: content.clone().into(),
                is_executable: false,
            };
            self.add_step(kind, file, format!("added to {}", destination.display()), action);
        }
        Ok(())
    }

    fn plan_suggestions(&mut self, home: &Home) -> Result<()> {
        let mut known = mate::read_dismissed_suggestions(home)?;
        let text = self.read_source_file("data/suggestions-dismissed.md").unwrap_or_default();
        for (line_index, dismissed) in dismissals::parse(&text) {
            let line = text.lines().nth(line_index).unwrap_or_default().to_owned();
            let is_new = known.iter().all(|other| other.prompt != dismissed.prompt);
            self.add_step(
                "dismissal",
                &dismissed.label,
                "stays dismissed",
                if is_new { Action::Dismiss(line) } else { Action::AlreadyImported },
            );
            known.push(dismissed);
        }
        let pending = history::open_log(home)?
            .map(|log| log.get_home_state())
            .transpose()?
            .unwrap_or_default()
            .mate
            .suggestions;
        for (_, suggestion) in
            dismissals::parse(&self.read_source_file("data/suggestions.md").unwrap_or_default())
        {
            if known.iter().all(|other| other.prompt != suggestion.prompt) {
                let is_new = pending.iter().all(|other| other.item.prompt != suggestion.prompt);
                self.add_step(
                    "suggestion",
                    suggestion.label.clone(),
                    "will be suggested",
                    if is_new { Action::Suggest(suggestion) } else { Action::AlreadyImported },
                );
            }
        }
        Ok(())
    }

    fn plan_watches(&mut self, home: &Home) {
        let entries = self.source.join("watches").read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .filter(|entry| entry.path().is_file())
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        for name in names.iter().filter(|name| !name.starts_with('.') && !name.ends_with(".md")) {
            let file = format!("watches/{name}");
            if BUILTINS.watches.iter().any(|(builtin, _)| builtin == name) {
                self.skip_file(&file, "a built-in watch replaces it");
            } else if let Some(text) = self.read_source_file(&file) {
                match disable_watch_script(&text) {
                    Ok(text) => self.plan_copy("watch", &file, home.watches_dir().join(name), text),
                    Err(reason) => self.skip_file(&file, reason),
                }
            }
        }
    }
}

/// Returns `script` with `enabled: false` in its header, so that it is disabled as soon as it exists.
fn disable_watch_script(script: &str) -> Result<String, String> {
    Header::parse(script)?;
    let (shebang, rest) = script.split_once('\n').unwrap_or((script, ""));
    let schedule =
        rest.lines().find(|line| line.to_lowercase().contains("schedule")).unwrap_or_default().trim_start();
    let marker = ["//", "--"].into_iter().find(|marker| schedule.starts_with(marker)).unwrap_or("#");
    let script = format!("{shebang}\n{marker} enabled: false\n{rest}");
    Header::parse(&script).map(|_| script)
}

pub(super) fn write_file(path: &Path, content: &[u8], is_executable: bool) -> Result<()> {
    files::write_atomic(path, content)?;
    if is_executable {
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}
