//! The files that the built-in watches keep between runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use qd_runtime::{Error, Result};
use qd_system::files;

use crate::output;

const PROBLEMS_FILE: &str = "problems";

/// Prints the `problems` that the previous run did not have. Failing the watch would hide later ones.
pub(super) fn report_new_problems(problems: &BTreeSet<String>) -> Result<()> {
    let previous_problems = read_state_file(PROBLEMS_FILE)?;
    for problem in problems {
        if !previous_problems.contains(problem) {
            output::print_line(problem);
        }
    }
    write_state_file(PROBLEMS_FILE, problems)
}

/// Returns an empty string if the file does not exist.
pub(super) fn read_state_file(name: &str) -> Result<String> {
    Ok(files::read_text(&resolve_state_path(name)?, 64 << 20)?.unwrap_or_default())
}

pub(super) fn write_state_file(name: &str, lines: &BTreeSet<String>) -> Result<()> {
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    Ok(files::write_atomic_unsynced(&resolve_state_path(name)?, text.as_bytes())?)
}

fn resolve_state_path(name: &str) -> Result<PathBuf> {
    let directory =
        std::env::var_os("QD_WATCH_STATE").ok_or_else(|| Error::invalid("use `qd watch run` instead"))?;
    Ok(Path::new(&directory).join(name))
}
