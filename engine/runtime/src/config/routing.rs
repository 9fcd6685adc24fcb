//! The `[routing]` and `[quota]` tables, and the rule file.

use std::path::PathBuf;

use qd_core::diagnostic::Source;
use qd_core::names::{HarnessName, Model};
use qd_core::routing::RoutingRules;
use serde::Deserialize;

use super::file::read_settings_file;
use crate::home::AbsolutePath;
use crate::{Error, Home, Result};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RoutingConfig {
    /// A rule file outside the home, which several homes can share.
    rules: Option<AbsolutePath>,
    /// The harness that matches a brief against the rules.
    pub harness: Option<HarnessName>,
    pub model: Option<Model>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct QuotaConfig {
    #[serde(deserialize_with = "deserialize_percentage")]
    pub reserve: f64,
}

impl Default for QuotaConfig {
    fn default() -> Self {
        Self { reserve: 10.0 }
    }
}

fn deserialize_percentage<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let percent = f64::deserialize(deserializer)?;
    if !(0.0..=100.0).contains(&percent) {
        return Err(serde::de::Error::custom("give a percentage, from 0 to 100"));
    }
    Ok(percent)
}

impl RoutingConfig {
    pub fn rules_path(&self, home: &Home) -> PathBuf {
        self.rules.as_ref().map_or_else(|| home.rules_path(), |path| path.0.clone())
    }

    /// Reads the rule file. Returns `None` if `rules` is not set and the default file does not exist.
    pub fn load_rules(&self, home: &Home) -> Result<Option<RoutingRules>> {
        let path = self.rules_path(home);
        match read_settings_file(&path)? {
            Some(text) => Ok(Some(RoutingRules::parse(&Source::new(path.display().to_string(), &text))?)),
            None if self.rules.is_some() => {
                Err(Error::invalid(format!("there is no rule file at {}", path.display())))
            }
            None => Ok(None),
        }
    }
}
