//! `qd man`.

use std::path::Path;

use clap::CommandFactory;
use qd_runtime::Result;
use qd_system::files::PathContext;

use super::Cli;
use crate::output;

pub fn run(directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory))
        .with_path(directory)?;
    output::print_line(format!("The man pages are in {}", directory.display()));
    Ok(())
}
