//! Packs the objects that are missing from a host's copy of the mirror.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use qd_core::names::Commit;
use qd_system::files::{self, PathContext};
use qd_system::git::GitError;
use qd_system::git_refs::{RefMap, TAG_PREFIX, list_refs};

use super::Mirror;
use crate::error::Result;

impl Mirror {
    /// Returns the ref name and object id of each tag in the history of `commit`. Builds derive versions from
    /// them.
    pub async fn list_merged_tags(&self, commit: &Commit) -> Result<Vec<(String, String)>> {
        Ok(list_refs(&self.git, &["--merged", commit.as_str(), TAG_PREFIX]).await?.into_iter().collect())
    }

    pub async fn list_all_tags(&self) -> Result<RefMap> {
        Ok(list_refs(&self.git, &[TAG_PREFIX]).await?)
    }

    /// Returns the mirror's shallow boundary commits, one per line.
    pub fn read_shallow_file(&self) -> Result<String> {
        let path = self.path().join("shallow");
        Ok(files::ignore_not_found(std::fs::read_to_string(&path)).with_path(&path)?.unwrap_or_default())
    }

    /// Returns the `candidates` that are the full id of an object in the mirror.
    pub async fn filter_existing_objects(
        &self,
        candidates: impl IntoIterator<Item = &str>,
    ) -> Result<Vec<Commit>> {
        let mut found: Vec<_> = self.find_objects(candidates).await?.into_iter().collect();
        found.sort();
        Ok(found.iter().filter_map(|object| object.parse().ok()).collect())
    }

    /// Returns the `candidates` that are the id of an object in the mirror.
    pub(super) async fn find_objects(
        &self,
        candidates: impl IntoIterator<Item = &str>,
    ) -> Result<HashSet<String>, GitError> {
        let mut input = String::new();
        for candidate in candidates {
            if candidate.parse::<Commit>().is_ok() {
                input += &format!("{candidate}\n");
            }
        }
        if input.is_empty() {
            return Ok(HashSet::new());
        }
        let output =
            self.git.run_with_stdin(&["cat-file", "--batch-check=%(objectname)"], input.as_bytes()).await?;
        Ok(output.lines().into_iter().filter(|line| !line.ends_with(" missing")).collect())
    }

    /// Writes a pack to a file in `temp_directory`, with the objects reachable from `required` but not
    /// `known`.
    pub async fn create_pack(
        &self,
        required: &[&str],
        known: &[String],
        temp_directory: &Path,
    ) -> Result<File> {
        let shared = self.filter_existing_objects(known.iter().map(String::as_str)).await?;
        let exclusions = shared.iter().map(|object| format!("^{object}\n"));
        let revisions: String =
            required.iter().map(|object| format!("{object}\n")).chain(exclusions).collect();
        let file = tempfile::tempfile_in(temp_directory).with_path(temp_directory)?;
        let args = ["pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout"];
        self.git.run_to_file(&args, revisions.as_bytes(), file.try_clone()?).await?;
        Ok(file)
    }
}
