//! The ways to obtain a machine and to run `qd` on it.

#[cfg(test)]
pub(super) mod fake;
mod nomad;
mod ssh;

use std::fmt::Debug;
use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use async_trait::async_trait;
use qd_system::ssh::build_exec_line;

pub use self::nomad::NomadBackend;
pub use self::ssh::SshBackend;
use super::error::Result;

/// A source of machines, such as one SSH host or a cluster. It is built from a `[hosts.NAME]` table.
#[async_trait]
pub trait HostBackend: Debug + Send + Sync {
    /// Returns the address that `qd host ls` shows.
    fn describe(&self) -> String;

    /// Returns the programs that this backend runs on the daemon's machine.
    fn required_programs(&self) -> &'static [RequiredProgram];

    /// Returns the maximum number of tasks if the host's table has no `capacity`.
    fn default_capacity(&self) -> NonZeroUsize;

    /// Returns how long an unused connection stays open.
    fn idle_timeout(&self) -> Duration;

    /// Returns a key that is equal for two jobs if they can share one connection.
    fn connection_key(&self, job: &HostJob) -> String;

    /// Returns a machine on which `qd` can run for `job`. Repeating the call must not disturb a running job.
    async fn allocate(&self, qd: &RemoteQd, job: &HostJob) -> Result<Box<dyn Allocation>>;
}

/// A machine that a [`HostBackend`] has provided.
pub trait Allocation: Send + Sync {
    /// Returns the id of the machine in its cluster, or `None` if the backend has only one machine.
    fn node_id(&self) -> Option<&str>;

    /// Returns a local command whose standard streams are connected to `qd relay` on the machine.
    fn build_relay_argv(&self) -> io::Result<Vec<String>>;

    /// Returns a local command that runs an interactive session with `args` on the machine.
    fn build_interactive_argv(&self, has_terminal: bool, args: &[&str]) -> io::Result<Vec<String>>;
}

/// The unit of work that a cluster schedules. A backend with only one machine ignores it.
#[derive(Debug, Clone, Default)]
pub struct HostJob {
    pub name: String,
    /// The node that holds the job's files. `None` lets the cluster choose.
    pub node_id: Option<String>,
}

/// The installation of `qd` on a host.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RemoteQd {
    /// The name or path of the executable.
    pub program: String,
    /// The directory for the homes' files. `None` is the user's data directory.
    pub root_directory: Option<String>,
}

/// An external program that `qd doctor` looks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequiredProgram {
    pub name: &'static str,
    /// The feature that needs the program, as a plural noun.
    pub purpose: &'static str,
    /// The commands that install the program.
    pub install_hint: &'static str,
}

// The host may run another release, so the spelling of these subcommands and flags is fixed.
impl RemoteQd {
    /// Returns the shell command line that starts a relay.
    pub fn build_relay_line(&self, args: &[&str]) -> io::Result<String> {
        self.build_line("relay", args)
    }

    /// Returns the shell command line that starts an interactive session.
    pub fn build_interactive_line(&self, args: &[&str]) -> io::Result<String> {
        self.build_line("visit", args)
    }

    fn build_line(&self, subcommand: &str, args: &[&str]) -> io::Result<String> {
        let mut argv = vec![self.program.as_str(), subcommand];
        if let Some(directory) = &self.root_directory {
            argv.extend(["--folder", directory.as_str()]);
        }
        argv.extend_from_slice(args);
        build_exec_line(argv)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_directory_is_quoted_for_the_remote_shell() {
        let qd = RemoteQd { program: "qd".into(), root_directory: Some("/srv/a b".into()) };
        assert_eq!(
            qd.build_relay_line(&["--join", "job"]).unwrap(),
            "exec qd relay --folder '/srv/a b' --join job"
        );
    }
}
