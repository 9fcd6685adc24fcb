//! The board's client-side routes, which are stored in the URL fragment.

use std::fmt;
use std::path::PathBuf;

use axum::extract::Query;
use axum::http::Uri;
use maud::Render;
use qd_core::names::{Seq, TaskId, WorkflowName};
use qd_runtime::{Error, ErrorKind, Result};
use serde::Deserialize;

#[derive(Clone)]
pub(super) enum Route {
    Crew {
        shows_all: bool,
    },
    NewTask {
        workflow: Option<WorkflowName>,
    },
    Task(TaskId, Tab),
    Timeline {
        hours: u32,
    },
    Quota,
    Watches,
    /// The file editor. `version` is the version of the file when it was opened.
    Files {
        path: Option<PathBuf>,
        version: Option<String>,
    },
}

#[derive(Clone)]
pub(super) enum Tab {
    /// The transcript up to byte offset `before`, or else its tail.
    Transcript {
        before: Option<u64>,
    },
    /// The diff is pinned to event `at`, so that the captain approves exactly what was displayed.
    Diff {
        at: Option<Seq>,
        file: Option<usize>,
    },
    Report,
    History {
        step: Option<usize>,
    },
}

#[derive(Deserialize)]
struct RouteParams {
    all: Option<String>,
    workflow: Option<WorkflowName>,
    hours: Option<u32>,
    path: Option<PathBuf>,
    version: Option<String>,
    before: Option<u64>,
    at: Option<Seq>,
    file: Option<usize>,
    step: Option<usize>,
}

impl Route {
    pub const HOME: Self = Self::Crew { shows_all: false };
    pub const LAST_DAY: Self = Self::Timeline { hours: 24 };

    pub fn task(id: &TaskId) -> Self {
        Self::Task(id.clone(), Tab::Transcript { before: None })
    }

    pub fn diff(id: &TaskId) -> Self {
        Self::Task(id.clone(), Tab::Diff { at: None, file: None })
    }

    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::Files { path: Some(path.into()), version: None }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let not_found_error = || Error::new(ErrorKind::NotFound, "there is no such page");
        let uri: Uri = text.parse().map_err(|_| not_found_error())?;
        let Query(RouteParams { all, workflow, hours, path, version, before, at, file, step }) =
            Query::try_from_uri(&uri).map_err(|error| Error::invalid(error.body_text()))?;
        Ok(match uri.path().split('/').skip(1).collect::<Vec<_>>()[..] {
            [""] => Self::Crew { shows_all: all.is_some() },
            ["new"] => Self::NewTask { workflow },
            ["tasks", id] => Self::Task(id.parse()?, Tab::Transcript { before }),
            ["tasks", id, "diff"] => Self::Task(id.parse()?, Tab::Diff { at, file }),
            ["tasks", id, "report"] => Self::Task(id.parse()?, Tab::Report),
            ["tasks", id, "history"] => Self::Task(id.parse()?, Tab::History { step }),
            ["fleet"] => {
                hours.map_or(Self::LAST_DAY, |hours| Self::Timeline { hours: hours.clamp(1, 24 * 366) })
            }
            ["quota"] => Self::Quota,
            ["watches"] => Self::Watches,
            ["files"] => Self::Files { path, version },
            _ => return Err(not_found_error()),
        })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut query = form_urlencoded::Serializer::new(String::new());
        let mut add_param = |name, value: Option<String>| {
            query.extend_pairs(value.map(|value| (name, value)));
        };
        let page = match self {
            Self::Crew { shows_all } => {
                add_param("all", shows_all.then(String::new));
                String::new()
            }
            Self::NewTask { workflow } => {
                add_param("workflow", workflow.as_ref().map(ToString::to_string));
                "new".into()
            }
            Self::Task(id, Tab::Transcript { before }) => {
                add_param("before", before.map(|offset| offset.to_string()));
                format!("tasks/{id}")
            }
            Self::Task(id, Tab::Diff { at, file }) => {
                add_param("at", at.map(|seq| seq.to_string()));
                add_param("file", file.map(|index| index.to_string()));
                format!("tasks/{id}/diff")
            }
            Self::Task(id, Tab::Report) => format!("tasks/{id}/report"),
            Self::Task(id, Tab::History { step }) => {
                add_param("step", step.map(|index| index.to_string()));
                format!("tasks/{id}/history")
            }
            Self::Timeline { hours } => format!("fleet?hours={hours}"),
            Self::Quota => "quota".into(),
            Self::Watches => "watches".into(),
            Self::Files { path, version } => {
                add_param("path", path.as_ref().map(|path| path.display().to_string()));
                add_param("version", version.clone());
                "files".into()
            }
        };
        let query = query.finish();
        write!(f, "#/{page}{}{query}", if query.is_empty() { "" } else { "?" })
    }
}

impl Render for Route {
    fn render_to(&self, buffer: &mut String) {
        self.to_string().render_to(buffer);
    }
}
