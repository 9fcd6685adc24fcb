//! Reads a repository's pull request template.

use std::path::Path;

use qd_core::names::Commit;

use super::Mirror;
use crate::error::Result;

impl Mirror {
    /// Returns the content of the first of `paths` that exists at `commit`. File names match in any case.
    pub async fn read_pr_template(&self, commit: &Commit, paths: &[&str]) -> Result<Option<String>> {
        for path in paths {
            let (directory, expected_name) = path.rsplit_once('/').unwrap_or((".", path));
            let args = ["ls-tree", "--name-only", commit.as_str(), "--", &format!("{directory}/")];
            let files = self.git.run(&args).await?.lines();
            let template_file = files.iter().find(|file| {
                Path::new(file).file_name().is_some_and(|name| name.eq_ignore_ascii_case(expected_name))
            });
            if let Some(file) = template_file {
                return Ok(Some(
                    self.git.run(&["cat-file", "blob", &format!("{commit}:{file}")]).await?.text(),
                ));
            }
        }
        Ok(None)
    }
}
