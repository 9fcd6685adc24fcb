//! `qd completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::output;

/// Returns the CLI without its hidden commands, which completion scripts would otherwise offer.
fn build_public_command() -> clap::Command {
    let all = Cli::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("qd")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments().cloned())
        .subcommands(visible)
}

pub fn run(shell: Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut build_public_command(), "qd", &mut script);
    output::print_text(String::from_utf8_lossy(&script));
}
