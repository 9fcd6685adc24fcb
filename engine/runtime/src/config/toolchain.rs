//! The environment variables that make a project's tools work as in the shell that added the project.
//!
//! Only variables on a fixed allowlist are captured, so no secret is stored.

use std::collections::BTreeMap;

use qd_core::limits;
use qd_core::names::ProjectName;
use qd_system::files;
use serde::{Deserialize, Serialize};

use crate::{Error, Home, Result};

const VARIABLE_NAMES: &str = include_str!("toolchain-variables.txt");

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Toolchain(BTreeMap<String, String>);

impl Toolchain {
    pub fn from_current_process() -> Self {
        // A flag or a path list could still contain a URL with a password.
        let has_no_credentials = |value: &String| !(value.contains("://") && value.contains('@'));
        Self(
            variable_names()
                .filter_map(|name| {
                    Some((name.to_owned(), std::env::var(name).ok().filter(has_no_credentials)?))
                })
                .collect(),
        )
    }

    /// Loads the toolchain of `project`. A project that was added by editing the settings uses this
    /// process's.
    pub fn load(home: &Home, project: &ProjectName) -> Result<Self> {
        let path = home.toolchain_path(project);
        let Some(text) = files::read_text(&path, limits::MAX_FILE_BYTES)? else {
            return Ok(Self::from_current_process());
        };
        let to_parse_error = |error| {
            Error::internal(format!("{}: {error}", path.display())).hint("run `qd project add` again")
        };
        serde_json::from_str(&text).map_err(to_parse_error)
    }

    pub fn save(&self, home: &Home, project: &ProjectName) -> Result<()> {
        Ok(files::write_atomic(
            &home.toolchain_path(project),
            &serde_json::to_vec_pretty(self).map_err(Error::internal)?,
        )?)
    }

    pub fn path(&self) -> Option<&str> {
        self.0.get("PATH").map(String::as_str)
    }

    /// Returns each variable's value, or `None` if the daemon's own value must be unset.
    pub fn variables(&self) -> impl Iterator<Item = (String, Option<String>)> {
        variable_names().map(|name| (name.to_owned(), self.0.get(name).cloned()))
    }
}

fn variable_names() -> impl Iterator<Item = &'static str> {
    VARIABLE_NAMES.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}
