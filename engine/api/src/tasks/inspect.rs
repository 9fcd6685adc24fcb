//! The requests that read a task or give access to its work.

use qd_core::names::Seq;
use qd_core::settings::CommandLine;
use qd_core::task_filter::TaskFilter;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Lists one page of tasks, oldest first. A `Link` header has the URI of any next page.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListTasks {
    #[serde(rename = "select")]
    pub filter: TaskFilter,
    /// Only tasks that were added after this event are listed.
    pub after: Seq,
    pub limit: Option<usize>,
}

/// Returns a task, once it has an event later than `after`.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GetTask {
    pub after: Seq,
}

/// Returns a task's recorded change.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GetDiff {
    /// Whether to include the patch. The default is `true`.
    pub patch: Option<bool>,
}

/// Returns a page of a task's transcript.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GetTranscript {
    /// A byte offset, which counts from the end if it is negative.
    pub from: i64,
}

/// Returns the text of a task's report.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetReport;

/// Points the task's branch in the captain's repository at its recorded commit.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportBranch;

/// Prepares an interactive session in a task's sandbox.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrepareSession {
    /// The default is a shell.
    pub program: Option<CommandLine>,
    #[serde(default, rename = "terminal")]
    pub has_terminal: bool,
}

/// How the CLI starts an interactive session in a task's sandbox.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub enum ShellLaunch {
    /// A session on the daemon's machine. Its format is private to the `qd` of that machine.
    #[serde(rename = "here")]
    Local(serde_json::Value),
    /// The command that starts the session on the task's host.
    #[serde(rename = "through")]
    Remote(CommandLine),
}
