//! Runs `qd` on a remote machine, using the user's `ssh` client and configuration.

use std::io;
use std::str::FromStr;

use serde::Deserialize;
use tokio::process::Command;

use crate::process::ProcessContext;

/// `[USER@]HOST[:PORT]`, where the host may be an alias.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Destination(String);

/// `ssh://[USER@]HOST[:PORT][/PATH]`. A path that starts with `/~/` is relative to the user's home directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteHome {
    pub destination: Destination,
    pub directory: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("`{0}` is not of the form [USER@]HOST[:PORT]")]
    Destination(String),
    #[error("`{0}` is not of the form ssh://[USER@]HOST[:PORT][/DIRECTORY]")]
    RemoteHome(String),
}

/// Returns a shell command line that replaces the shell with the command `args`.
pub fn build_exec_line<'a>(args: impl IntoIterator<Item = &'a str>) -> io::Result<String> {
    Ok(format!("exec {}", shlex::try_join(args).map_err(io::Error::other)?))
}

impl Destination {
    /// Returns the `ssh` arguments that run the shell command `line` on this destination.
    pub fn build_argv(&self, options: &[&str], line: &str) -> io::Result<Vec<String>> {
        // Use a login shell, because the daemon and its workers need the remote user's `PATH`.
        let line = format!("exec \"$SHELL\" -lc {}", shlex::try_quote(line).map_err(io::Error::other)?);
        // Remote processes outlive this connection, so agent and X11 forwarding are disabled.
        let base_args =
            ["ssh", "-a", "-x", "-oServerAliveInterval=15", "-oLogLevel=ERROR", "-oRemoteCommand=none"];
        Ok(base_args.iter().chain(options).map(ToString::to_string).chain([self.to_string(), line]).collect())
    }
}

impl TryFrom<String> for Destination {
    type Error = AddressError;

    fn try_from(text: String) -> Result<Self, AddressError> {
        let has_valid_characters = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:[]".contains(c));
        // `ssh` would parse a leading hyphen as an option.
        let has_option = text.split('@').any(|part| part.starts_with('-'));
        if text.is_empty() || !has_valid_characters || has_option {
            return Err(AddressError::Destination(text));
        }
        Ok(Self(text))
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", RemoteHome::SCHEME, self.0)
    }
}

impl RemoteHome {
    pub const SCHEME: &str = "ssh://";

    /// Builds a command that runs `qd` with `args` and inherits the standard streams. `options` go to `ssh`.
    pub fn build_qd_command(&self, options: &[&str], args: &[&str]) -> io::Result<Command> {
        let home = self.directory.as_ref().map(|directory| format!("--home={directory}"));
        let line = build_exec_line(["qd"].into_iter().chain(home.as_deref()).chain(args.iter().copied()))?;
        let argv = self.destination.build_argv(options, &line)?;
        let mut ssh = ProcessContext::inheriting_environment(".").build_foreground_command(&argv[0]);
        ssh.args(&argv[1..]);
        Ok(ssh)
    }
}

impl FromStr for RemoteHome {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let rest = text.strip_prefix(Self::SCHEME).unwrap_or_default();
        let (authority, directory) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let destination =
            Destination::try_from(authority.to_owned()).map_err(|_| AddressError::RemoteHome(text.into()))?;
        // An SSH session starts in the user's home directory.
        let directory = Some(directory.trim_prefix("/~/")).filter(|directory| !["", "/"].contains(directory));
        Ok(Self { destination, directory: directory.map(Into::into) })
    }
}

#[cfg(test)]
mod tests {
    use super::RemoteHome;

    #[test]
    fn parses_host_and_optional_directory() {
        let directory = |text: &str| text.parse::<RemoteHome>().map(|home| home.directory);
        assert_eq!(directory("ssh://me@box:22/"), Ok(None));
        assert_eq!(directory("ssh://box/srv/qd hôme"), Ok(Some("/srv/qd hôme".into())));
        assert_eq!(directory("ssh://[::1]/~/qd"), Ok(Some("qd".into())));
        for text in ["ssh://", "ssh:///srv", "ssh://-oProxyCommand", "ssh://me@-x", "ssh://a b", "ssh://$(x)"]
        {
            assert!(directory(text).is_err(), "{text}");
        }
    }
}
