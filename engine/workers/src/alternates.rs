//! Keeps a worktree's `objects/info/alternates` valid after the home has moved.

use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::OpenOptions;
use qd_sandbox::safe_fs;
use qd_system::files::{self, PathContext};

const ALTERNATES: &str = ".git/objects/info/alternates";
const TEMPORARY: &str = ".git/objects/info/alternates.new";
const MAX_ALTERNATES_BYTES: usize = 8 << 10;

/// Points `worktree` at the objects of `mirror`, if it refers to that mirror under another home's path.
///
/// A worktree that is missing or damaged is left unchanged, for the run itself to report.
pub fn repair_alternates(worktree: &Path, mirror: &Path) -> io::Result<()> {
    let Ok(directory) = safe_fs::open_directory(worktree) else { return Ok(()) };
    // A worker controls the file, and opening a FIFO would block.
    if !directory.symlink_metadata(ALTERNATES).is_ok_and(|metadata| metadata.is_file()) {
        return Ok(());
    }
    let Ok(text) =
        directory.open(ALTERNATES).and_then(|file| files::read_limited(file, MAX_ALTERNATES_BYTES))
    else {
        return Ok(());
    };
    let actual = Path::new(text.trim_end());
    let expected = mirror.join("objects");
    if actual == expected || actual.parent().and_then(Path::file_name) != mirror.file_name() {
        return Ok(());
    }
    let replace_file = || {
        files::ignore_not_found(directory.remove_file(TEMPORARY))?;
        let mut file = directory.open_with(TEMPORARY, OpenOptions::new().write(true).create_new(true))?;
        file.write_all(expected.as_os_str().as_encoded_bytes())?;
        file.sync_all()?;
        directory.rename(TEMPORARY, &directory, ALTERNATES)
    };
    replace_file().with_path(&worktree.join(ALTERNATES))
}
