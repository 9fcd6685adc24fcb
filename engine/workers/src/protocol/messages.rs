//! The messages between the daemon and a runner. Their JSON must not change without [`VERSION`].

use qd_core::forge::ForgeResource;
use qd_core::home::WatchResult;
use qd_core::names::{Commit, RunId};
use qd_core::run::result::{Progress, RunnerResult};
use qd_core::task::Steer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::run_spec::RunSpec;
use super::worker_socket::WorkerResponse;

pub const VERSION: u32 = 2;

/// The runner's first message.
#[derive(Debug, Serialize, Deserialize)]
pub struct Handshake {
    pub version: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Subscribes to a run's entries, skipping the first `offset`. The response is [`Reply::Attached`].
    Attach {
        run: RunId,
        offset: u32,
        /// Also subscribes to the transcript, from this byte offset.
        transcript: Option<u64>,
    },
    /// Starts the attached run, unless it has been started before.
    #[serde(rename = "begin")]
    Start {
        #[serde(rename = "order")]
        spec: Box<RunSpec>,
        size: u64,
    },
    /// Lists all pending steers of the attached run. Each is sent to the worker once.
    Steer(Vec<Steer>),
    /// Stops the attached run early.
    Stop,
    /// Requests the commits that the attached run captured.
    Bundle,
    /// Responds to the oldest [`Reply::ReadForge`].
    #[serde(rename = "tell")]
    ForgeReadResult(WorkerResponse),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Attached {
        #[serde(rename = "begun")]
        has_started: bool,
    },
    Entry(JournalEntry),
    Bundle {
        size: u64,
    },
    /// The next bytes of the transcript, in Base64.
    Transcript(String),
    /// A worker has requested a forge resource, and the runner has no credentials for the forge.
    #[serde(rename = "read")]
    ReadForge {
        #[serde(rename = "subject")]
        resource: ForgeResource,
        number: u32,
    },
}

/// An entry in a run's journal. The last entry is the outcome.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JournalEntry {
    Progress(Progress),
    Outcome(RunOutcome),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RunOutcome {
    #[serde(rename = "found")]
    Finished(Box<RunnerResult>),
    /// The worktree is at a new commit, which is sent in a bundle unless the mirror already has it.
    Captured {
        commit: Commit,
        #[serde(rename = "bundled")]
        is_bundled: bool,
        #[serde(rename = "caveats")]
        warnings: Vec<String>,
    },
    #[serde(rename = "watched")]
    WatchFinished(WatchResult),
}

impl<T: Into<RunnerResult>> From<T> for RunOutcome {
    fn from(result: T) -> Self {
        Self::Finished(Box::new(result.into()))
    }
}
