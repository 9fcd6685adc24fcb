//! `qd import`: imports a firstmate or Paseo FirstMate home. The source is never modified.

mod files;
mod parse;
mod projects;
mod tasks;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use console::style;
use qd_api::Client;
use qd_api::mate::AddSuggestion;
use qd_api::pull_requests::FollowPr;
use qd_api::tasks::NewTask;
use qd_core::forge::PrRef;
use qd_core::limits;
use qd_core::mate::Suggestion;
use qd_core::text::{normalize_newlines, truncate_chars};
use qd_runtime::config::ConfigFile;
use qd_runtime::projects::NewProject;
use qd_runtime::{Error, Result};
use serde::Serialize;

use self::parse::{DELIVERY_MODES, SkippedLine};
use crate::builtins::BUILTINS;
use crate::client::DaemonClient;
use crate::output;

const NOTICE: &str = "\
Tasks and watches start held, so that nothing runs alongside the old tool. Stop that tool, and then use `qd release ID` and `qd watch on NAME`.
What a watch prints now reaches the mate quoted, as information. It is no longer an instruction: to start work, a watch calls `qd add`.";

#[derive(Serialize)]
pub struct ImportPlan {
    source: PathBuf,
    steps: Vec<Step>,
    #[serde(rename = "unused")]
    skipped: Vec<SkippedItem>,
}

#[derive(Serialize)]
struct Step {
    kind: &'static str,
    name: String,
    detail: String,
    #[serde(skip)]
    action: Action,
}

enum Action {
    /// An earlier import has already done this step.
    AlreadyImported,
    Project(NewProject),
    Task(Box<NewTask>),
    Write {
        path: PathBuf,
        content: Vec<u8>,
        is_executable: bool,
    },
    Dismiss(String),
    Suggest(Suggestion),
    Follow(PrRef),
}

#[derive(Serialize)]
struct SkippedItem {
    file: String,
    line: Option<usize>,
    text: String,
    #[serde(rename = "why")]
    reason: String,
}

impl ImportPlan {
    pub async fn build(source: &Path, client: &DaemonClient) -> Result<Self> {
        let source = source
            .canonicalize()
            .map_err(|error| Error::invalid(format!("{}: {error}", source.display())))?;
        if !["data/backlog.md", "data/projects.md"].iter().any(|name| source.join(name).is_file()) {
            return Err(Error::invalid(format!(
                "{} has neither data/backlog.md nor data/projects.md",
                source.display()
            ))
            .hint("specify the directory of a firstmate or Paseo FirstMate home"));
        }
        if client
            .home
            .path()
            .ancestors()
            .any(|directory| directory.canonicalize().is_ok_and(|path| path == source))
        {
            return Err(Error::invalid("this home is the source directory, or is inside it")
                .hint("import into another, with `--home`"));
        }
        let mut plan = Self { source, steps: Vec::new(), skipped: Vec::new() };
        let projects = plan.plan_projects(&*ConfigFile::new(&client.home).load()?).await;
        plan.plan_tasks(&projects, &client.home).await?;
        plan.plan_files(&client.home)?;
        Ok(plan)
    }

    /// Reads `file` in the source home. An unreadable file is listed as skipped, and treated as missing.
    fn read_source_file(&mut self, file: &str) -> Option<String> {
        match qd_system::files::read_text(&self.source.join(file), limits::MAX_FILE_BYTES) {
            Ok(text) => Some(normalize_newlines(&text?).replace('\r', "\n")),
            Err(error) => {
                self.skip_file(file, error);
                None
            }
        }
    }

    fn add_step(
        &mut self,
        kind: &'static str,
        name: impl std::fmt::Display,
        detail: impl Into<String>,
        action: Action,
    ) {
        let detail =
            if matches!(action, Action::AlreadyImported) { "already exists".into() } else { detail.into() };
        self.steps.push(Step { kind, name: name.to_string(), detail, action });
    }

    fn skip_file(&mut self, file: &str, reason: impl std::fmt::Display) {
        self.skipped.push(SkippedItem {
            file: file.into(),
            line: None,
            text: String::new(),
            reason: reason.to_string(),
        });
    }

    fn skip_line(&mut self, file: &str, SkippedLine { line, text, reason }: SkippedLine) {
        self.skipped.push(SkippedItem {
            file: file.into(),
            line: Some(line),
            text: truncate_chars(&text, 200),
            reason,
        });
    }

    pub fn has_work(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step.action, Action::AlreadyImported))
    }

    pub fn to_text(&self) -> String {
        let rows: Vec<_> = self
            .steps
            .iter()
            .map(|step| {
                [
                    step.kind.to_owned(),
                    output::truncate_line(&step.name, 64),
                    output::truncate_line(&step.detail, 300),
                ]
            })
            .collect();
        let mut text = format!(
            "From {}\n\n{}",
            self.source.display(),
            output::format_table(["WHAT", "NAME", "BECOMES"], &rows)
        );
        let modes: Vec<_> =
            DELIVERY_MODES.iter().map(|(mode, workflow)| format!("  {mode} → {workflow}\n")).collect();
        let _ = write!(
            text,
            "\n{}\n{}  +yolo → auto-merge, once the project has a passing check\n",
            style("Modes").underlined(),
            modes.concat()
        );
        if !self.skipped.is_empty() {
            let _ = writeln!(text, "\n{}", style("Not used").underlined());
        }
        for SkippedItem { file, line, text: line_text, reason } in &self.skipped {
            let line = line.map_or_default(|line| format!(":{line}"));
            let _ = write!(
                text,
                "  {}{line}: {}\n{}",
                output::escape(file),
                output::truncate_line(reason, 300),
                output::format_excerpt(line_text, 1)
            );
        }
        format!("{text}\n{NOTICE}\n")
    }

    /// Executes each step, and returns the failures. Steps are idempotent, so a failure does not
    /// stop the rest.
    pub async fn execute(self, client: &DaemonClient) -> Result<Vec<String>> {
        client.home.create_directories()?;
        let bar = output::create_progress_bar("Importing", self.steps.len() as u64);
        let mut failures = Vec::new();
        for Step { kind, name, action, .. } in bar.wrap_iter(self.steps.into_iter()) {
            let result = match action {
                Action::AlreadyImported => Ok(()),
                Action::Project(new) => {
                    qd_runtime::projects::add_project(&client.home, &BUILTINS, new).await.map(drop)
                }
                Action::Task(new) => client.call(&*new).await.map(drop),
                Action::Write { path, content, is_executable } => {
                    files::write_file(&path, &content, is_executable)
                }
                Action::Follow(pr) => client.call(&FollowPr { pr }).await.map(drop),
                Action::Dismiss(line) => qd_runtime::services::mate::add_dismissal(&client.home, &line),
                Action::Suggest(suggestion) => client.call(&AddSuggestion(suggestion)).await.map(drop),
            };
            if let Err(error) = result {
                failures.push(format!("{kind} {name}: {}", error.format_with_hint().replace('\n', "; ")));
            }
        }
        Ok(failures)
    }
}
