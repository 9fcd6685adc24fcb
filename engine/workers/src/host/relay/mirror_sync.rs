//! A host's copy of a mirror. Worktrees use its objects as alternates, so it never prunes them.

use std::fs::File;
use std::io::{self, Write};

use qd_system::files::{self, PathContext};
use qd_system::git::Git;
use qd_system::git_refs::{RefMap, TAG_PREFIX, list_refs, update_refs};
use qd_system::process;

use super::protocol::MirrorSync;
use crate::error::Result;

/// Limits how many commits a mirror reports. The daemon excludes their history from the pack.
const KNOWN_COMMIT_COUNT_ARG: &str = "--count=64";
/// The prefix of refs that exist only to be reported as known commits. Those beyond the limit are deleted.
const KNOWN_COMMIT_REF_PREFIX: &str = "refs/qd/stock/";
const NEWEST_FIRST: &str = "--sort=-committerdate";
/// The file count that triggers a repack. Each upload adds a pack, and many packs slow git down.
const MAX_PACK_FILES: usize = 150;

impl MirrorSync {
    /// Sets the refs and deletes stale ones. If an object is missing, returns the mirror's newest commits instead.
    pub(super) async fn update_refs(&self) -> Result<Option<Vec<String>>> {
        let git = self.open_mirror().await?;
        let objects: String = self.refs.iter().map(|(_, object)| format!("{object}\n")).collect();
        let found = git
            .run_with_stdin(&["cat-file", "--batch-check=%(objectname)"], objects.as_bytes())
            .await?
            .lines();
        if found.iter().any(|line| line.ends_with(" missing")) {
            let list_newest_args =
                ["for-each-ref", KNOWN_COMMIT_COUNT_ARG, NEWEST_FIRST, "--format=%(objectname)"];
            return Ok(Some(git.run(&list_newest_args).await?.lines()));
        }
        let current = list_refs(&git, &[]).await?;
        let newest_known =
            list_refs(&git, &[KNOWN_COMMIT_COUNT_ARG, NEWEST_FIRST, KNOWN_COMMIT_REF_PREFIX]).await?;
        let is_stale = |name: &str| match &self.valid_tags {
            Some(valid_tags) if name.starts_with(TAG_PREFIX) => valid_tags.get(name) != current.get(name),
            _ => name.starts_with(KNOWN_COMMIT_REF_PREFIX) && !newest_known.contains_key(name),
        };
        let expected: RefMap = self.refs.iter().cloned().collect();
        update_refs(&git, &current, &expected, is_stale).await?;
        Ok(None)
    }

    pub(super) async fn load_pack(&self, pack: File) -> Result<()> {
        let git = self.open_mirror().await?;
        let shallow = self.mirror.join("shallow");
        let known = files::ignore_not_found(std::fs::read_to_string(&shallow))
            .with_path(&shallow)?
            .unwrap_or_default();
        for commit in self.shallow.lines().filter(|commit| !known.contains(commit)) {
            writeln!(
                File::options().create(true).append(true).open(&shallow).with_path(&shallow)?,
                "{commit}"
            )?;
        }
        let mut index = git.build_command(&["index-pack", "--stdin", "--fix-thin"]);
        let output =
            index.stdin(pack).stderr(std::process::Stdio::piped()).spawn()?.wait_with_output().await?;
        if !output.status.success() {
            return Err(io::Error::other(process::summarize_stderr(&output.stderr)).into());
        }
        if self.mirror.join("objects/pack").read_dir()?.count() > MAX_PACK_FILES {
            // Another relay may already be repacking.
            drop(git.run(&["repack", "-d", "-q", "--geometric=2", "--no-write-bitmap-index"]).await);
        }
        Ok(())
    }

    async fn open_mirror(&self) -> Result<Git> {
        if !self.mirror.exists() {
            let parent = self.mirror.parent().unwrap_or(&self.mirror);
            files::create_directory(parent)?;
            let temp_directory =
                tempfile::Builder::new().prefix(".new-").tempdir_in(parent).with_path(parent)?;
            let is_sha256 = self.refs.iter().any(|(_, object)| object.len() == 64);
            let format = if is_sha256 { "--object-format=sha256" } else { "--object-format=sha1" };
            Git::in_directory(temp_directory.path())
                .run(&["init", "--quiet", "--bare", "--template=", format])
                .await?;
            // The rename fails if another relay created the mirror first, which is equivalent.
            drop(std::fs::rename(temp_directory.path(), &self.mirror));
        }
        let settings = [
            ("core.fsync", "objects,reference"),
            ("core.hooksPath", "/dev/null"),
            ("core.filesRefLockTimeout", "3000"),
            ("core.packedRefsTimeout", "3000"),
        ];
        Ok(settings.into_iter().fold(Git::for_exclusive_repository(&self.mirror), |git, (key, value)| {
            git.with_config(key, value)
        }))
    }
}
