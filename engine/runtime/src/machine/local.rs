//! The daemon's own machine.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use qd_core::names::{Commit, RunId};
use qd_workers::host::{Program, ProgramOutput};
use qd_workers::{RunDirectory, RunnerClient};

use super::{CommitUpload, Machine, MirrorPair, ProgramLookup, RunnerAddress};
use crate::Result;

pub(crate) struct LocalMachine;

#[async_trait]
impl Machine for LocalMachine {
    fn is_local(&self) -> bool {
        true
    }

    fn is_disconnected(&self) -> bool {
        false
    }

    async fn connect_runner(
        &self,
        address: &RunnerAddress,
        run: RunId,
        offset: u32,
    ) -> io::Result<RunnerClient> {
        RunnerClient::attach(&address.run_directory, run, offset).await
    }

    // A marker would be in the journal's directory, and so would be lost with it.
    fn mark_run_sent(&self, _: &RunnerAddress, _: RunId) -> io::Result<bool> {
        Ok(true)
    }

    async fn upload_file(&self, source: &Path, _: &Path) -> Result<PathBuf> {
        Ok(source.to_owned())
    }

    async fn download_file(&self, _: &Path, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn upload_commits(&self, _: &MirrorPair, _: &CommitUpload<'_>) -> Result<()> {
        Ok(())
    }

    async fn download_lfs_objects(&self, _: &MirrorPair, _: &Commit, _: &Commit) -> Result<()> {
        Ok(())
    }

    async fn release_run_directory(&self, _: &RunDirectory) -> Result<()> {
        Ok(())
    }

    async fn run_program(&self, program: Program) -> Result<Option<ProgramOutput>> {
        Ok(program.run().await?)
    }

    async fn look_up_programs(&self, _: Vec<String>) -> Result<ProgramLookup> {
        Ok(ProgramLookup::Local)
    }
}
