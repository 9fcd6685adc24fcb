//! The `[second-mates]` table.

use std::path::PathBuf;
use std::time::Duration;

use qd_core::names::MateName;
use qd_system::ssh::RemoteHome;
use serde::Deserialize;

use super::Config;
use crate::home::AbsolutePath;
use crate::{Error, Home, Result};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SecondMateConfig {
    pub home: HomeAddress,
    /// Describes which work belongs to this second mate. The mate reads it to choose where to delegate.
    #[serde(default)]
    pub scope: String,
    #[serde(default, with = "humantime_serde")]
    #[serde(rename = "patience")]
    pub unreachable_timeout: Option<Duration>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum HomeAddress {
    Local(PathBuf),
    Remote(RemoteHome),
}

impl TryFrom<String> for HomeAddress {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        if text.starts_with(RemoteHome::SCHEME) {
            return text.parse::<RemoteHome>().map(Self::Remote).map_err(|error| error.to_string());
        }
        Ok(Self::Local(AbsolutePath::try_from(PathBuf::from(text))?.0))
    }
}

impl Config {
    /// Returns the state directories of local second mates. A sandbox must hide them even before their
    /// daemons have first run.
    pub(crate) fn second_mate_state_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.second_mates.values().filter_map(|mate| match &mate.home {
            HomeAddress::Local(home) if home.is_dir() => Some(Home::locate(Some(home)).ok()?.state_dir()),
            HomeAddress::Local(_) | HomeAddress::Remote(_) => None,
        })
    }

    pub(crate) fn get_second_mate(&self, name: &MateName) -> Result<&SecondMateConfig> {
        let known_names = self.second_mates.keys().map(MateName::as_str);
        let not_found_error = || {
            Error::unknown_name(
                "second mate",
                name.as_str(),
                known_names,
                "add a `[second-mates.NAME]` to the settings",
            )
        };
        self.second_mates.get(name).ok_or_else(not_found_error)
    }
}
