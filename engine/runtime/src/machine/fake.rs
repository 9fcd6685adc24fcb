//! A remote machine for tests, which records the transfers that it is asked for and has no runner.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use parking_lot::Mutex;
use qd_core::names::{Commit, RunId};
use qd_workers::host::{Program, ProgramOutput};
use qd_workers::{RunDirectory, RunnerClient};

use super::{CommitUpload, Machine, MirrorPair, ProgramLookup, RunnerAddress};
use crate::Result;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Request {
    ConnectRunner,
    UploadFile { source: PathBuf, destination: PathBuf },
    DownloadFile { source: PathBuf, destination: PathBuf },
    UploadCommits(Vec<Commit>),
    DownloadLfsObjects(Commit),
    ReleaseRunDirectory(PathBuf),
}

#[derive(Default)]
pub(crate) struct FakeMachine {
    is_disconnected: bool,
    requests: Mutex<Vec<Request>>,
}

impl FakeMachine {
    pub fn disconnected() -> Self {
        Self { is_disconnected: true, ..Self::default() }
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock())
    }

    fn record(&self, request: Request) {
        self.requests.lock().push(request);
    }
}

#[async_trait]
impl Machine for FakeMachine {
    fn is_local(&self) -> bool {
        false
    }

    fn is_disconnected(&self) -> bool {
        self.is_disconnected
    }

    async fn connect_runner(&self, _: &RunnerAddress, _: RunId, _: u32) -> io::Result<RunnerClient> {
        self.record(Request::ConnectRunner);
        Err(io::ErrorKind::ConnectionRefused.into())
    }

    fn mark_run_sent(&self, _: &RunnerAddress, _: RunId) -> io::Result<bool> {
        Ok(true)
    }

    async fn upload_file(&self, source: &Path, destination: &Path) -> Result<PathBuf> {
        self.record(Request::UploadFile { source: source.into(), destination: destination.into() });
        Ok(destination.to_owned())
    }

    async fn download_file(&self, source: &Path, destination: &Path) -> Result<()> {
        self.record(Request::DownloadFile { source: source.into(), destination: destination.into() });
        Ok(())
    }

    async fn upload_commits(&self, _: &MirrorPair, upload: &CommitUpload<'_>) -> Result<()> {
        self.record(Request::UploadCommits(upload.commits.iter().copied().cloned().collect()));
        Ok(())
    }

    async fn download_lfs_objects(&self, _: &MirrorPair, _: &Commit, commit: &Commit) -> Result<()> {
        self.record(Request::DownloadLfsObjects(commit.clone()));
        Ok(())
    }

    async fn release_run_directory(&self, run_directory: &RunDirectory) -> Result<()> {
        self.record(Request::ReleaseRunDirectory(run_directory.path().into()));
        Ok(())
    }

    async fn run_program(&self, _: Program) -> Result<Option<ProgramOutput>> {
        Ok(None)
    }

    async fn look_up_programs(&self, programs: Vec<String>) -> Result<ProgramLookup> {
        Ok(ProgramLookup::Remote { missing_programs: programs })
    }
}
