//! Computes the diff of a task's commits in the mirror.

use qd_core::diff::{Diff, FileChange};
use qd_core::run::result::CommitRange;

use super::Mirror;
use crate::error::Result;

/// A plumbing command, so that no user setting can run a program on a worker's files or hide a change.
const DIFF_ARGS: [&str; 4] = ["diff-tree", "-r", "--find-renames", "--ignore-submodules=none"];

impl Mirror {
    /// Returns the files that `range` changes, with their line counts.
    pub async fn summarize_diff(&self, range: &CommitRange) -> Result<Diff> {
        let counts = self.run_diff(range, "--numstat").await?;
        let parse_line = |line: &str| {
            let mut fields = line.splitn(3, '\t');
            let (added, removed) = (fields.next()?.parse().ok(), fields.next()?.parse().ok());
            Some(FileChange { path: fields.next()?.to_owned(), added, removed })
        };
        let files = counts.lines().filter_map(parse_line).collect();
        Ok(Diff { base: range.base.clone(), commit: range.commit.clone(), files, patch: None })
    }

    pub async fn get_patch(&self, range: &CommitRange) -> Result<String> {
        self.run_diff(range, "--patch").await
    }

    async fn run_diff(&self, range: &CommitRange, format_flag: &str) -> Result<String> {
        let args = [&DIFF_ARGS[..], &[format_flag, range.base.as_str(), range.commit.as_str()]].concat();
        let output = self.git.clone().with_config("core.quotePath", "false").run(&args).await?;
        Ok(String::from_utf8_lossy_owned(output.bytes))
    }
}
