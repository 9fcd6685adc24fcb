//! `qd`, the command line.

mod builtins;
mod client;
mod commands;
mod detect;
mod event_log;
mod follow;
mod interop;
mod log_position;
mod mcp;
mod output;
mod remote;
mod terminal;

use std::process::ExitCode;

fn main() -> ExitCode {
    let cli = commands::parse_arguments();
    let result = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let result = runtime.block_on(cli.run());
            // No pending work needs to finish, because it is recorded in the log.
            runtime.shutdown_background();
            result
        }
        Err(error) => Err(error.into()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::FAILURE
        }
    }
}
