//! Runs `git fetch` without its side effects: no garbage collection, pruning, submodules or `FETCH_HEAD`.

use std::ffi::OsStr;
use std::time::Duration;

use qd_system::git::{Git, GitError};

/// Timeout for a remote. If it expires, a task starts without the remote's latest commits.
pub(crate) const REMOTE_TIMEOUT: Duration = Duration::from_secs(60);

/// Timeout for reading a remote when the operation cannot continue without its commits.
pub(crate) const FETCH_TIMEOUT: Duration = Duration::from_mins(10);

pub(crate) const FETCH_ARGS: [&str; 6] =
    ["fetch", "--quiet", "--no-auto-gc", "--no-recurse-submodules", "--no-write-fetch-head", "--no-prune"];

/// Fetches objects by id, with their history. Git does not connect to `source` if it has them all.
pub(crate) async fn fetch_objects(
    git: &Git,
    source: impl AsRef<OsStr>,
    objects: impl IntoIterator<Item = &str>,
) -> Result<(), GitError> {
    let input: String = objects.into_iter().map(|object| format!("{object}\n")).collect();
    if input.is_empty() {
        return Ok(());
    }
    fetch_refspecs(git, source.as_ref(), &input).await
}

/// Fetches `refspecs`, one on each line, without following tags.
pub(crate) async fn fetch_refspecs(git: &Git, source: &OsStr, refspecs: &str) -> Result<(), GitError> {
    let options =
        FETCH_ARGS.iter().chain(&["--no-tags", "--update-shallow", "--stdin", "--"]).map(OsStr::new);
    let args: Vec<_> = options.chain([source]).collect();
    git.run_with_stdin(&args, refspecs.as_bytes()).await.map(drop)
}
