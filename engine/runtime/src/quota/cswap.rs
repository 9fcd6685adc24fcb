//! Launches Claude Code under an account of claude-swap's pool.

use std::path::PathBuf;

use qd_core::names::Slot;
use qd_core::settings::{CommandLine, SandboxMode};
use qd_core::task::Task;

/// Returns the path of claude-swap, if it is installed.
pub fn find_cswap() -> Option<PathBuf> {
    which::which("cswap").ok()
}

/// The claude-swap program on one machine.
pub(crate) struct Cswap(String);

impl Cswap {
    pub fn local() -> Self {
        Self(find_cswap().map_or("cswap".into(), |path| path.to_string_lossy().into_owned()))
    }

    pub fn for_task(task: &Task) -> Self {
        if task.placement.assignment().is_some() { Self("cswap".into()) } else { Self::local() }
    }

    /// Returns a command that runs Claude Code with the arguments of `command` and the credentials of `slot`.
    /// The captain's active login is unchanged.
    pub fn wrap_command(&self, slot: Slot, command: &CommandLine) -> CommandLine {
        // `--share-history` is not persisted. One launch without it would disconnect every worker of the slot
        // from its conversation.
        CommandLine::from_argv(
            &self.0,
            &[&["run", &slot.to_string(), "--share-history", "--"], &command.argv().1[..]].concat(),
        )
    }

    /// Configures a launch under `slot`. With the sandbox on, returns the command that provides the slot's
    /// credentials. Otherwise wraps `command` in place and returns `None`.
    pub fn configure_launch(
        &self,
        slot: Option<Slot>,
        sandbox: SandboxMode,
        command: Option<&mut CommandLine>,
    ) -> Option<CommandLine> {
        if sandbox == SandboxMode::On {
            return Some(self.wrap_command(slot?, &CommandLine::from_argv("claude", &[])));
        }
        let command = command?;
        *command = self.wrap_command(slot?, command);
        None
    }
}
