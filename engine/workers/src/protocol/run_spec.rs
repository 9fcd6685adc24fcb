//! The operations that the daemon can request from a runner. A `RunSpec` is self-contained.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use qd_core::forge::Repo;
use qd_core::names::{Branch, Commit, Conversation, Effort, EventName, Model, ServerName, VariableName};
use qd_core::run::result::CommitRange;
use qd_core::settings::{CommandLine, Harness, McpServer, Permissions, SandboxExceptions};
use qd_core::task::{Grant, Steer};
use qd_core::workflow::Output;
use serde::{Deserialize, Serialize};

/// The name of the MCP server that `qd mcp` provides. Its tools need no permission.
pub const BUILTIN_MCP_SERVER: &str = "quarterdeck";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunSpec {
    #[serde(rename = "berth")]
    pub environment: ExecutionEnvironment,
    /// The boot id under which the services that this run depends on were started.
    #[serde(rename = "services_boot")]
    pub services_boot_id: Option<String>,
    /// The timeout for the operation's program. Time in system suspend does not count.
    #[serde(rename = "limit")]
    pub timeout: Option<Duration>,
    #[serde(rename = "duty")]
    pub operation: Operation,
}

/// The working directory, variables and sandbox of a task's programs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExecutionEnvironment {
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// Changes to the runner's environment. `None` removes a variable.
    pub variables: Vec<(String, Option<String>)>,
    /// `None` disables the sandbox.
    #[serde(rename = "bounds")]
    pub sandbox: Option<SandboxSpec>,
}

/// The sandbox's inputs from the home and the project.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// The config section that holds the sandbox's settings, such as `projects.web`.
    #[serde(rename = "table")]
    pub config_section: String,
    pub home: PathBuf,
    /// The directories of the home that contain the engine's state and other tasks' work.
    #[serde(rename = "private")]
    pub private_directories: Vec<PathBuf>,
    pub checkout: PathBuf,
    /// The checkouts of all projects, whose git config may contain credentials.
    pub repositories: Vec<PathBuf>,
    #[serde(rename = "caches")]
    pub cache_directory: PathBuf,
    pub allow: SandboxExceptions,
    pub is_setup: bool,
    /// The variables that the project sets itself.
    #[serde(rename = "own_variables")]
    pub project_variables: Vec<VariableName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    /// Creates the worktree. The request includes a tar archive to unpack into it.
    Prepare(PrepareSpec),
    Setup(CommandLine),
    Turn(Box<TurnSpec>),
    Command(CommandSpec),
    Check {
        command: CommandLine,
        commit: Commit,
    },
    Capture(CaptureSpec),
    /// Moves the worktree from commit `from` to commit `to`, which the engine derived from it.
    Checkout {
        from: Commit,
        to: Commit,
        #[serde(rename = "course")]
        branch_context: BranchContext,
    },
    PrePush(PrePushSpec),
    Clean(CleanSpec),
    /// Runs in the captain's checkout without a sandbox, as does `StopServices`.
    StartServices(CommandLine),
    /// Like `StartServices`, on a host, where `commit` of the target branch replaces that checkout.
    StartServicesFrom {
        command: CommandLine,
        mirror: PathBuf,
        commit: Commit,
    },
    StopServices {
        command: Option<CommandLine>,
        /// Whether the task has ended, so that the services' data can be deleted too.
        is_final: bool,
    },
    /// Runs a watch, in the home rather than a worktree.
    Watch {
        script: PathBuf,
        output_limit: usize,
    },
}

/// The task's branch, its target branch, and the target's tip.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BranchContext {
    pub branch: Branch,
    pub target: Branch,
    pub tip: Commit,
    /// The captain's checkout, from which submodules can be copied without network access or credentials.
    pub checkout: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PrepareSpec {
    #[serde(rename = "course")]
    pub branch_context: BranchContext,
    pub commit: Commit,
    pub inherited: Option<CommitRange>,
    pub mirror: PathBuf,
    pub origin: String,
    #[serde(rename = "settings")]
    pub git_config: Vec<(String, String)>,
    /// The files in the archive that must never be committed.
    #[serde(rename = "private")]
    pub private_files: Vec<PathBuf>,
    /// The daemon's warnings, which are logged with the result.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TurnSpec {
    /// `None` if the target is unchanged since the worktree was created, and for the mate (no repository).
    #[serde(rename = "course")]
    pub branch_context: Option<BranchContext>,
    pub harness: Harness,
    /// Runs Claude under the pool account whose credentials are forwarded into the sandbox.
    #[serde(rename = "pool")]
    pub pool_command: Option<CommandLine>,
    pub model: Option<Model>,
    pub effort: Option<Effort>,
    pub conversation: Option<Conversation>,
    /// The prompt for a resumed conversation.
    pub prompt: String,
    /// The prompt for a new conversation.
    pub full_prompt: String,
    /// The crew instructions, for a harness that accepts a system prompt.
    #[serde(rename = "rules")]
    pub system_prompt: String,
    /// The values that the worker may pass to `qd report --outcome`.
    pub outcomes: Vec<EventName>,
    /// The repository that the worker may read with `qd read`.
    pub forge: Option<ForgeAccess>,
    /// The steers that are appended to `prompt` or `full_prompt`.
    pub steers: Vec<Steer>,
    pub permissions: Permissions,
    pub grants: Vec<Grant>,
    pub mcp: BTreeMap<ServerName, McpServer>,
    /// The cost of the conversation so far, in millionths of a dollar.
    #[serde(rename = "cost")]
    pub conversation_cost: u64,
    /// The delay after a rate limit that has no reset time.
    #[serde(rename = "blind_wait")]
    pub default_rate_limit_backoff: Duration,
    /// Whether messages are also written to the transcript incrementally, for a live reader.
    #[serde(default, rename = "streams")]
    pub is_streaming: bool,
}

impl TurnSpec {
    pub(crate) fn append_steers(&self, prompt: &str) -> String {
        [prompt]
            .into_iter()
            .chain(self.steers.iter().map(|steer| steer.text.body.as_str()))
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

/// A repository on a forge, which the runner reads on a worker's behalf.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ForgeAccess {
    pub repo: Repo,
    /// The task's own pull request.
    pub pr: Option<u32>,
    /// The directory in which all forge clients record rate limits. `None` delegates reads to the daemon.
    #[serde(rename = "notes")]
    pub cache_directory: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PrePushSpec {
    pub commit: Commit,
    pub branch: Branch,
    pub url: String,
    /// The commit of `branch` on the remote.
    #[serde(rename = "pushed")]
    pub remote_commit: Option<Commit>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CommandSpec {
    pub command: CommandLine,
    pub output: Output,
    /// The file that holds the stdout of the previous step.
    pub stdin: Option<PathBuf>,
    /// Whether the command runs in a scratch directory, because the task has no project.
    #[serde(rename = "scratch")]
    pub is_scratch: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaptureSpec {
    #[serde(rename = "course")]
    pub branch_context: BranchContext,
    /// The last recorded commit of the worktree.
    #[serde(rename = "last")]
    pub last_commit: Commit,
    /// Commits that the mirror has.
    #[serde(rename = "known")]
    pub known_commits: Vec<Commit>,
    /// Whether the task has no change so far.
    #[serde(rename = "is_first")]
    pub is_first_change: bool,
    /// The commit message for uncommitted changes, followed by fallbacks in case a hook rejects it.
    #[serde(rename = "messages")]
    pub commit_messages: Vec<String>,
    /// The captain's Git LFS object store.
    #[serde(rename = "large_files")]
    pub lfs_store: PathBuf,
    #[serde(rename = "private")]
    pub private_files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CleanSpec {
    pub discard: bool,
    pub teardown: Option<CommandLine>,
    /// Commits that the captain's repository has, or `None` for a scratch directory.
    #[serde(rename = "saved")]
    pub saved_commits: Option<Vec<Commit>>,
}
