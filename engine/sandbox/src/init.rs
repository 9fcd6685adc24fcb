//! The first process in the sandbox. It applies restrictions that mounts cannot, then execs the program.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;

use qd_system::files::PathContext;
use qd_system::process::{Handshake, ProcessContext, START_MARKER};

/// Execs `argv` in `directory`, and returns only on failure. Each of `variables` is `NAME=VALUE`.
pub fn confine_and_exec(
    directory: &Path,
    variables: &[String],
    argv: &[OsString],
    handshake: Handshake,
) -> io::Result<!> {
    platform::apply_restrictions().map_err(io::Error::other)?;
    if handshake == Handshake::Enabled {
        io::stderr().write_all(&[START_MARKER])?;
    }
    std::env::set_current_dir(directory).with_path(directory)?;
    let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let variables = variables.iter().filter_map(|assignment| assignment.split_once('='));
    let context = variables
        .fold(ProcessContext::inheriting_environment(directory), |context, (name, value)| {
            context.with_variable(name, value)
        });
    Err(context.build_foreground_command(program).args(args).as_std_mut().exec()).with_path(program.as_ref())
}

#[cfg(target_os = "linux")]
mod platform {
    use std::error::Error;
    use std::io::IsTerminal;

    use landlock::{Ruleset, RulesetAttr, Scope};
    use nix::libc;
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    pub fn apply_restrictions() -> Result<(), Box<dyn Error + Send + Sync>> {
        // Abstract sockets have no path to hide. Before Linux 6.12 this does nothing.
        Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
        // Only `qd shell` and `qd attach` have a terminal. Block input injection into it.
        if std::fs::File::open("/dev/tty").is_ok_and(|tty| tty.is_terminal()) {
            let ioctl_rule = |number| {
                SeccompRule::new(vec![SeccompCondition::new(
                    1,
                    SeccompCmpArgLen::Dword,
                    SeccompCmpOp::Eq,
                    number,
                )?])
            };
            let rules =
                [(libc::SYS_ioctl, vec![ioctl_rule(libc::TIOCSTI as _)?, ioctl_rule(libc::TIOCLINUX as _)?])];
            let deny_action = SeccompAction::Errno(libc::EPERM.cast_unsigned());
            let filter = SeccompFilter::new(
                rules.into(),
                SeccompAction::Allow,
                deny_action,
                std::env::consts::ARCH.try_into()?,
            )?;
            seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn apply_restrictions() -> Result<(), !> {
        Ok(())
    }
}
