//! The settings that a task runs with.
//!
//! They are stored in the task's events, so neither replay nor a running task depends on the settings file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{Branch, HostName, Provider, ServerName, VariableName};
use crate::schema::DurationSchema;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harness: Option<Harness>,
}

impl Settings {
    pub fn check(&self) -> Option<&CommandLine> {
        self.project.as_ref()?.check.as_ref()
    }

    pub fn setup(&self) -> Option<&CommandLine> {
        self.project.as_ref()?.setup.as_ref()
    }

    pub fn is_sandboxed(&self) -> bool {
        self.project.as_ref().is_some_and(|project| project.sandbox == SandboxMode::On)
    }

    pub fn services(&self) -> Option<&Services> {
        self.project.as_ref()?.services.as_ref()
    }

    pub fn ignored_checks(&self) -> &[String] {
        self.project.as_ref().map_or(&[], |project| &project.pr.ignore_checks)
    }

    pub fn auto_merge(&self) -> bool {
        self.project.as_ref().is_some_and(|project| project.auto_merge)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    /// The captain's checkout.
    pub path: PathBuf,
    /// The new name of the task's target branch, which replaces the one in its briefing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_target: Option<Branch>,
    pub auto_merge: bool,
    pub check: Option<CommandLine>,
    pub setup: Option<CommandLine>,
    pub teardown: Option<CommandLine>,
    /// Ignored files to copy from the checkout into each worktree.
    pub copy: Vec<PathBuf>,
    /// The timeout for each of the check, setup, teardown and commit hooks.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationSchema")]
    pub timeout: Duration,
    pub pr: PrSettings,
    pub permissions: Permissions,
    /// MCP servers for the project's workers, in addition to those configured in their harness.
    pub mcp: BTreeMap<ServerName, McpServer>,
    #[serde(default)]
    pub sandbox: SandboxMode,
    /// Sandbox exceptions for all processes.
    #[serde(default)]
    pub allow: SandboxExceptions,
    /// Additional sandbox exceptions for `setup` only.
    #[serde(default)]
    pub allow_setup: SandboxExceptions,
    /// Templates of the environment variables for all of a task's processes.
    #[serde(default)]
    pub env: BTreeMap<VariableName, String>,
    pub services: Option<Services>,
    /// The host name or label that the project's tasks request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostName>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    #[default]
    On,
    Off,
}

/// Exceptions to the sandbox's policy.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SandboxExceptions {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub variables: Vec<VariableName>,
}

impl SandboxExceptions {
    #[must_use]
    pub fn merge(&self, other: &Self) -> Self {
        Self {
            read: [&self.read[..], &other.read].concat(),
            write: [&self.write[..], &other.write].concat(),
            variables: [&self.variables[..], &other.variables].concat(),
        }
    }
}

/// The captain's commands that start and stop a task's services, outside the sandbox.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Services {
    pub start: CommandLine,
    pub stop: Option<CommandLine>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    /// Workers edit files and run commands without approval.
    #[default]
    Auto,
    /// Each permission request of the harness raises a decision.
    Ask,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum McpServer {
    Command(CommandLine),
    Url(String),
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PrSettings {
    pub draft: bool,
    /// The users, and teams as `ORG/TEAM`, to request a review from.
    pub reviewers: Vec<String>,
    /// Users whose comments are delivered to the worker even without write access.
    pub trusted_reviewers: Vec<String>,
    pub ignore_checks: Vec<String>,
    /// `None` selects the first method that the repository allows.
    pub merge_method: Option<MergeMethod>,
    /// How long after a push checks may still appear.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationSchema")]
    #[serde(rename = "ci_grace")]
    pub ci_grace_period: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MergeMethod {
    Squash,
    Merge,
    Rebase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Harness {
    pub protocol: Protocol,
    pub command: CommandLine,
    pub provider: Option<Provider>,
    /// The command that opens the harness's interactive interface. The conversation id is appended.
    pub attach: Option<CommandLine>,
    /// How long a worker may run without progress.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationSchema")]
    #[serde(rename = "stall_after")]
    pub stall_timeout: Duration,
}

impl Harness {
    /// Variables that would make Claude Code behave as a subprocess of the session that started the daemon.
    pub const NESTING_VARIABLES: [&str; 2] = ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"];
}

/// The protocol between the runner and a harness.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// The prompt on stdin, and an exit code.
    #[default]
    Plain,
    /// Claude Code's duplex stream-json.
    Claude,
    /// Codex's app-server.
    Codex,
    /// The Agent Client Protocol.
    Acp,
}

/// A program to run. It is never a template.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "CommandForm", into = "CommandForm")]
pub struct CommandLine(CommandForm);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a command: a string for `sh -c`, or an array of strings")]
enum CommandForm {
    Shell(String),
    Argv(Vec<String>),
}

impl CommandLine {
    pub fn from_argv(name: &str, args: &[&str]) -> Self {
        Self(CommandForm::Argv([name].iter().chain(args).map(|argument| (*argument).to_owned()).collect()))
    }

    /// Returns whether the command is an argument list, to which arguments can be appended.
    pub fn is_argv(&self) -> bool {
        matches!(self.0, CommandForm::Argv(_))
    }

    /// Returns the program and its arguments.
    pub fn argv(&self) -> (&str, Vec<&str>) {
        match &self.0 {
            CommandForm::Shell(script) => ("/bin/sh", vec!["-c", script]),
            CommandForm::Argv(argv) => (&argv[0], argv[1..].iter().map(String::as_str).collect()),
        }
    }
}

impl TryFrom<CommandForm> for CommandLine {
    type Error = &'static str;

    fn try_from(form: CommandForm) -> Result<Self, Self::Error> {
        let first = match &form {
            CommandForm::Shell(script) => Some(script),
            CommandForm::Argv(argv) => argv.first(),
        };
        match first {
            Some(first) if !first.trim().is_empty() => Ok(Self(form)),
            _ => Err("a command cannot be empty"),
        }
    }
}

impl From<CommandLine> for CommandForm {
    fn from(command: CommandLine) -> Self {
        command.0
    }
}

impl std::fmt::Display for CommandLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            CommandForm::Shell(script) => f.write_str(script.trim()),
            CommandForm::Argv(argv) => f.write_str(&argv.join(" ")),
        }
    }
}
