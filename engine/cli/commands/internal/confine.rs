//! `qd confine`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use qd_system::process::Handshake;

use crate::output;

/// The wrapper that starts every program in a sandbox.
#[derive(Args)]
pub struct Confine {
    directory: PathBuf,
    #[arg(long)]
    set: Vec<String>,
    /// Write the start marker to stderr before executing the program
    #[arg(long)]
    handshake: bool,
    #[arg(last = true)]
    argv: Vec<OsString>,
}

impl Confine {
    pub fn run(self) -> ! {
        let handshake = if self.handshake { Handshake::Enabled } else { Handshake::Disabled };
        let Err(error) = qd_sandbox::confine_and_exec(&self.directory, &self.set, &self.argv, handshake);
        output::print_error(&error.into());
        // Shells use this exit code for a program that cannot be run.
        std::process::exit(127)
    }
}
