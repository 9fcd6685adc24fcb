//! A remote host, reached through its relay.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexSet;
use qd_core::names::{Commit, RunId};
use qd_core::task::HostPaths;
use qd_delivery::Mirror;
use qd_system::files::{self, PathContext};
use qd_workers::host::{MirrorSync, Program, ProgramOutput, Relay};
use qd_workers::{RunDirectory, RunnerClient, transcript};

use super::{CommitUpload, Machine, MirrorPair, ProgramLookup, RunnerAddress};
use crate::{Error, Result};

pub(crate) struct RemoteMachine {
    relay: Arc<Relay>,
}

impl RemoteMachine {
    pub fn new(relay: Arc<Relay>) -> Self {
        Self { relay }
    }

    /// Returns the paths on this host of the home that has `remote_home_id`.
    pub fn get_host_paths(&self, remote_home_id: &str) -> HostPaths {
        HostPaths {
            directory: self.relay.root_directory().join(remote_home_id),
            user_home_dir: self.relay.user_directory().to_owned(),
            node: self.relay.node_id().map(Into::into),
        }
    }
}

#[async_trait]
impl Machine for RemoteMachine {
    fn is_local(&self) -> bool {
        false
    }

    fn is_disconnected(&self) -> bool {
        self.relay.is_closed()
    }

    async fn connect_runner(
        &self,
        address: &RunnerAddress,
        run: RunId,
        offset: u32,
    ) -> io::Result<RunnerClient> {
        files::create_directory(address.local_directory.path())?;
        let transcript = match address.transcript_assignment {
            Some(assignment_id) => {
                Some(transcript::open_local_copy(&address.local_directory, assignment_id)?)
            }
            None => None,
        };
        RunnerClient::attach_remote(&self.relay, &address.run_directory, run, offset, transcript)
            .await
            .map_err(io::Error::other)
    }

    fn mark_run_sent(&self, address: &RunnerAddress, run: RunId) -> io::Result<bool> {
        address.local_directory.mark_sent(run)
    }

    async fn upload_file(&self, source: &Path, destination: &Path) -> Result<PathBuf> {
        let file = File::open(source).with_path(source)?;
        self.relay.put_file(file, destination.to_owned()).await?;
        Ok(destination.to_owned())
    }

    async fn download_file(&self, source: &Path, destination: &Path) -> Result<()> {
        self.relay.get_file(source.to_owned(), destination).await?;
        Ok(())
    }

    async fn upload_commits(&self, mirrors: &MirrorPair, upload: &CommitUpload<'_>) -> Result<()> {
        let mirror = &*mirrors.local;
        let refs = list_refs(mirror, upload).await?;
        if refs.is_empty() {
            return Ok(());
        }
        let valid_tags = match upload.branch {
            Some(_) => Some(mirror.list_all_tags().await?),
            None => None,
        };
        let shallow = mirror.read_shallow_file()?;
        let sync = MirrorSync { mirror: mirrors.remote_path.clone(), refs, shallow, valid_tags };
        let objects: &Vec<_> = &sync.refs.iter().map(|(_, object)| object.as_str()).collect();
        self.relay
            .sync_mirror(&sync, |known_commits| async move {
                Ok::<_, Error>(mirror.create_pack(objects, &known_commits, &mirrors.temp_directory).await?)
            })
            .await?;
        if let Some(commit) = upload.lfs_commit {
            let object_ids = mirror.list_lfs_objects(commit).await?;
            self.relay
                .put_lfs_objects(&object_ids, &mirror.lfs_directory(), &mirrors.remote_lfs_directory())
                .await?;
        }
        Ok(())
    }

    async fn download_lfs_objects(&self, mirrors: &MirrorPair, base: &Commit, commit: &Commit) -> Result<()> {
        let object_ids = mirrors.local.list_lfs_objects_in_range(base, commit).await?;
        let local_store = mirrors.local.lfs_directory();
        let remote_store = mirrors.remote_lfs_directory();
        self.relay.get_lfs_objects(&object_ids, &local_store, &remote_store, &mirrors.temp_directory).await?;
        Ok(())
    }

    async fn release_run_directory(&self, run_directory: &RunDirectory) -> Result<()> {
        Ok(self.relay.remove_directory(run_directory.path()).await?)
    }

    async fn run_program(&self, program: Program) -> Result<Option<ProgramOutput>> {
        Ok(self.relay.run_program(program).await?)
    }

    async fn look_up_programs(&self, programs: Vec<String>) -> Result<ProgramLookup> {
        Ok(ProgramLookup::Remote { missing_programs: self.relay.find_missing_programs(programs).await? })
    }
}

/// Returns the name and the object id of each ref that the host's mirror needs for `upload`.
async fn list_refs(mirror: &Mirror, upload: &CommitUpload<'_>) -> Result<Vec<(String, String)>> {
    let mut refs = Vec::new();
    if let Some(branch) = &upload.branch {
        refs = mirror.list_merged_tags(branch.tip).await?;
        refs.push((format!("refs/heads/{}", branch.name), branch.tip.to_string()));
    }
    let mentioned_commits = match upload.mentioned_in {
        Some(text) => {
            let candidates: Vec<_> = text.split(|character: char| !character.is_ascii_hexdigit()).collect();
            mirror.filter_existing_objects(candidates).await?
        }
        None => Vec::new(),
    };
    let commits: IndexSet<_> = mentioned_commits.iter().chain(upload.commits.iter().copied()).collect();
    refs.extend(commits.iter().map(|commit| (format!("refs/qd/stock/{commit}"), commit.to_string())));
    Ok(refs)
}
