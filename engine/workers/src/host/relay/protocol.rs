//! The protocol between the daemon and a host's relay.

use std::path::PathBuf;
use std::time::Duration;

use qd_system::git_refs::RefMap;
use serde::{Deserialize, Serialize};

use crate::host::program::Program;

/// Identifies the relay's first line among login script output. The version and a [`RelayHandshake`] follow.
pub const HANDSHAKE_PREFIX: &str = "quarterdeck-relay ";

/// The interval between keep-alive pings, and the timeout for the response.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(20);
/// The flow control window of a stream. The connection's is the maximum, so no stream blocks another.
pub const STREAM_WINDOW_BYTES: u32 = 1 << 20;
pub const CONNECTION_WINDOW_BYTES: u32 = (1 << 31) - 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RelayHandshake {
    /// The directory that contains a subdirectory for each home that uses this host.
    #[serde(rename = "folder")]
    pub root_directory: PathBuf,
    #[serde(rename = "user_folder")]
    pub user_directory: PathBuf,
}

/// The first message of a stream. The response is a `Result` whose error is a message.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RelayRequest {
    /// Connects the rest of the stream to the runner of this run directory.
    #[serde(rename = "keeper")]
    ConnectRunner(PathBuf),
    #[serde(rename = "run")]
    RunProgram(Program),
    /// Returns those of the programs that are not installed.
    #[serde(rename = "missing")]
    FindMissingPrograms(Vec<String>),
    /// Checks that the sandbox works.
    #[serde(rename = "probe")]
    ProbeSandbox,
    /// Updates a mirror's refs if it has their objects. Otherwise returns some commits that it has.
    #[serde(rename = "stock")]
    UpdateRefs(MirrorSync),
    /// Adds the pack in the next `size` bytes to a mirror.
    #[serde(rename = "load")]
    LoadPack {
        #[serde(rename = "stock")]
        sync: MirrorSync,
        size: u64,
    },
    /// Returns those of the paths that do not exist.
    #[serde(rename = "absent")]
    FindMissingFiles(Vec<PathBuf>),
    /// Writes the next `size` bytes to `path`.
    #[serde(rename = "put")]
    PutFile { path: PathBuf, size: u64 },
    /// Returns the file's size, if it exists, followed by its content.
    #[serde(rename = "get")]
    GetFile(PathBuf),
    #[serde(rename = "remove")]
    RemoveDirectory(PathBuf),
}

/// The refs that a host's mirror must contain.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MirrorSync {
    pub mirror: PathBuf,
    /// Pairs of ref name and object id. Never empty.
    pub refs: Vec<(String, String)>,
    /// The boundary commits of a shallow history, in the format of git's `shallow` file.
    pub shallow: String,
    /// All tags of the home's mirror. If it is set, any other tag is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_tags: Option<RefMap>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::wire_format_tests::assert_samples_round_trip;

    #[test]
    fn requests_keep_their_wire_format() {
        assert_samples_round_trip::<RelayRequest>(include_str!("requests.jsonl"));
    }
}
