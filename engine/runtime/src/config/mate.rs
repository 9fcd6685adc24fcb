//! The `[mate]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use qd_core::names::{Effort, HarnessName, Model, ServerName};
use qd_core::settings::{McpServer, Permissions, SandboxExceptions};
use serde::Deserialize;

use super::sandbox::AllowConfig;

const MAX_BATCH_DELAY: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MateConfig {
    pub harness: Option<HarnessName>,
    pub model: Option<Model>,
    pub effort: Option<Effort>,
    pub permissions: Permissions,
    pub mcp: BTreeMap<ServerName, McpServer>,
    allow: AllowConfig,
    /// How long inbox items are batched before they start a mate turn.
    #[serde(deserialize_with = "deserialize_batch_delay")]
    #[serde(rename = "batch")]
    pub batch_delay: Duration,
}

impl Default for MateConfig {
    fn default() -> Self {
        Self {
            harness: None,
            model: None,
            effort: None,
            permissions: Permissions::Auto,
            mcp: BTreeMap::new(),
            allow: AllowConfig::default(),
            batch_delay: Duration::from_secs(5),
        }
    }
}

impl MateConfig {
    pub fn sandbox_exceptions(&self) -> SandboxExceptions {
        (&self.allow).into()
    }
}

fn deserialize_batch_delay<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let duration: Duration = humantime_serde::deserialize(deserializer)?;
    if duration.as_secs() > MAX_BATCH_DELAY.as_secs() {
        return Err(serde::de::Error::custom("give at most a week"));
    }
    Ok(duration)
}
