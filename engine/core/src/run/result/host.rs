//! The results of acquiring a machine's resources.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

/// The result of a `HostJob`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HostResult {
    Leased(Lease),
    #[serde(rename = "moored")]
    #[strum(serialize = "moored")]
    HostConnected(HostPaths),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostPaths {
    /// This home's directory on the host. It has the same layout as a home.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// The expansion of `~` on the host.
    #[serde(rename = "user_folder")]
    pub user_home_dir: PathBuf,
    /// The node that a cluster selected. It has the worktree, so later runs must use the same node.
    pub node: Option<String>,
}

/// Ports and a name that no other live task has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    /// The first of [`Lease::PORT_COUNT`] consecutive ports, or `None` if no block was free.
    pub port: Option<u16>,
    /// A name that is valid for a database, a container or a compose project.
    pub name: String,
}

impl Lease {
    pub const PORT_COUNT: u16 = 10;
}
