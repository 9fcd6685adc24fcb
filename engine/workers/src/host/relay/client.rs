//! The daemon's side of the connection to a host.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use qd_system::lfs;
use qd_system::process::{self, ProcessContext};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::Mutex;

use super::protocol::{
    CONNECTION_WINDOW_BYTES, HANDSHAKE_PREFIX, HEARTBEAT_INTERVAL, MirrorSync, RelayHandshake, RelayRequest,
    STREAM_WINDOW_BYTES,
};
use crate::RunDirectory;
use crate::host::backend::Allocation;
use crate::host::error::{HostError, Result};
use crate::host::program::{Program, ProgramOutput};
use crate::protocol::{JsonLinesStream, VERSION};

/// The timeout and the output limit of the remote login.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_LOGIN_OUTPUT_BYTES: u64 = 1 << 20;

pub struct Relay {
    sender: SendRequest<Empty<Bytes>>,
    handshake: RelayHandshake,
    allocation: Box<dyn Allocation>,
    /// Held while a pack is uploaded, so that tasks that start together share one upload.
    upload_lock: Mutex<()>,
}

impl Relay {
    /// Starts `qd relay` on the machine of `allocation`, and performs the handshake.
    pub(crate) async fn connect(allocation: Box<dyn Allocation>) -> Result<Self> {
        let argv = allocation.build_relay_argv()?;
        let name = &argv[0];
        let mut command = ProcessContext::new("/").build_command(name);
        command.args(&argv[1..]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command
            .spawn()
            .map_err(|error| HostError::Unreachable(format!("`{name}` cannot be run: {error}")))?;
        let (Some(input), Some(output), Some(stderr_pipe)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("the standard streams are piped")
        };
        let mut output = BufReader::new(output);
        let stderr_task = tokio::spawn(read_stderr(stderr_pipe));
        let line = tokio::time::timeout(LOGIN_TIMEOUT, read_handshake_line(&mut output)).await;
        let Some(line) = line.map_err(|_| {
            HostError::Unreachable(format!("`{name}` timed out before the relay's handshake"))
        })??
        else {
            let stderr = tokio::time::timeout(Duration::from_secs(1), stderr_task).await;
            let stderr = stderr.ok().and_then(std::result::Result::ok).filter(|stderr| !stderr.is_empty());
            return Err(HostError::Unreachable(
                stderr.unwrap_or(format!("`{name}` exited before `qd relay` started on the host")),
            ));
        };
        let (version, handshake) = line.split_once(' ').unwrap_or_default();
        if version != VERSION.to_string() {
            let hint = "install the same version of qd on both";
            return Err(HostError::Unreachable(format!(
                "the host's qd uses protocol version {version}, but this one uses {VERSION}; {hint}"
            )));
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(HEARTBEAT_INTERVAL)
            .keep_alive_timeout(HEARTBEAT_INTERVAL)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .handshake(TokioIo::new(tokio::io::join(output, input)))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(async move {
            drop(connection.await);
            // Let the child forward the shutdown. Otherwise a cluster job waits for a heartbeat timeout.
            drop(tokio::time::timeout(Duration::from_secs(2), child.wait()).await);
        });
        let handshake = serde_json::from_str(handshake).map_err(io::Error::from)?;
        Ok(Self { sender, handshake, allocation, upload_lock: Mutex::default() })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Returns the remote directory that contains a subdirectory for each home that uses this host.
    pub fn root_directory(&self) -> &Path {
        &self.handshake.root_directory
    }

    pub fn user_directory(&self) -> &Path {
        &self.handshake.user_directory
    }

    pub fn node_id(&self) -> Option<&str> {
        self.allocation.node_id()
    }

    /// Returns a local command that runs an interactive session with `args` on the host.
    pub fn build_interactive_argv(&self, has_terminal: bool, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.allocation.build_interactive_argv(has_terminal, args)?)
    }

    pub(crate) async fn connect_runner(&self, run_directory: &RunDirectory) -> Result<JsonLinesStream> {
        let mut stream = self.open_stream(&RelayRequest::ConnectRunner(run_directory.path().into())).await?;
        receive_response::<()>(&mut stream).await?;
        Ok(stream)
    }

    /// Runs `program` on the host. Returns `None` if it is not installed.
    pub async fn run_program(&self, program: Program) -> Result<Option<ProgramOutput>> {
        self.send_request(&RelayRequest::RunProgram(program)).await
    }

    /// Returns those of `programs` that are not installed on the host.
    pub async fn find_missing_programs(&self, programs: Vec<String>) -> Result<Vec<String>> {
        self.send_request(&RelayRequest::FindMissingPrograms(programs)).await
    }

    pub async fn probe_sandbox(&self) -> Result<()> {
        self.send_request(&RelayRequest::ProbeSandbox).await
    }

    /// Updates a remote mirror. `create_pack` receives commits that the mirror has, and packs what it lacks.
    pub async fn sync_mirror<E: From<HostError>, F: Future<Output = std::result::Result<File, E>>>(
        &self,
        sync: &MirrorSync,
        create_pack: impl FnOnce(Vec<String>) -> F,
    ) -> std::result::Result<(), E> {
        let update_refs =
            async || self.send_request::<Option<Vec<String>>>(&RelayRequest::UpdateRefs(sync.clone())).await;
        if update_refs().await?.is_none() {
            return Ok(());
        }
        let _guard = self.upload_lock.lock().await;
        let Some(known) = update_refs().await? else { return Ok(()) };
        self.upload(|size| RelayRequest::LoadPack { sync: sync.clone(), size }, create_pack(known).await?)
            .await?;
        if update_refs().await?.is_some() {
            let message = "the host's mirror still lacks objects after their upload";
            return Err(HostError::Rejected(message.into()).into());
        }
        Ok(())
    }

    pub async fn put_file(&self, file: File, path: PathBuf) -> Result<()> {
        self.upload(|size| RelayRequest::PutFile { path, size }, file).await
    }

    /// Downloads `path` to `destination` atomically and durably. Returns `false` if `path` does not exist.
    pub async fn get_file(&self, path: PathBuf, destination: &Path) -> Result<bool> {
        let Some(file) = self.download(path, destination.parent().unwrap_or(destination)).await? else {
            return Ok(false);
        };
        file.as_file().sync_all()?;
        file.persist(destination).map_err(io::Error::from)?;
        Ok(true)
    }

    /// Uploads the Git LFS objects in `names` that `remote_store` lacks.
    pub async fn put_lfs_objects(
        &self,
        names: &[String],
        local_store: &Path,
        remote_store: &Path,
    ) -> Result<()> {
        let paths = names.iter().map(|name| lfs::object_path(remote_store, name)).collect();
        let missing: HashSet<PathBuf> = self.send_request(&RelayRequest::FindMissingFiles(paths)).await?;
        for name in names.iter().filter(|name| missing.contains(&lfs::object_path(remote_store, name))) {
            // An object that the captain has not fetched remains a pointer file.
            if let Ok(file) = File::open(lfs::object_path(local_store, name)) {
                self.put_file(file, lfs::object_path(remote_store, name)).await?;
            }
        }
        Ok(())
    }

    /// Downloads the Git LFS objects in `names` that `local_store` lacks, through `temp_directory`.
    pub async fn get_lfs_objects(
        &self,
        names: &[String],
        local_store: &Path,
        remote_store: &Path,
        temp_directory: &Path,
    ) -> Result<()> {
        for name in names.iter().filter(|name| !lfs::object_path(local_store, name).exists()) {
            if let Some(file) = self.download(lfs::object_path(remote_store, name), temp_directory).await? {
                crate::worktree::lfs::store_object(file.reopen()?, local_store, name)?;
            }
        }
        Ok(())
    }

    pub async fn remove_directory(&self, directory: &Path) -> Result<()> {
        self.send_request(&RelayRequest::RemoveDirectory(directory.into())).await
    }

    async fn download(&self, path: PathBuf, directory: &Path) -> Result<Option<tempfile::NamedTempFile>> {
        let mut stream = self.open_stream(&RelayRequest::GetFile(path)).await?;
        let Some(size) = receive_response(&mut stream).await? else { return Ok(None) };
        let file = tempfile::NamedTempFile::new_in(directory)?;
        stream.receive_file(size, file.as_file()).await?;
        Ok(Some(file))
    }

    async fn upload(&self, build_request: impl FnOnce(u64) -> RelayRequest, mut file: File) -> Result<()> {
        file.rewind()?;
        let mut stream = self.open_stream(&build_request(file.metadata()?.len())).await?;
        stream.send_file(&file).await?;
        receive_response(&mut stream).await
    }

    async fn send_request<T: DeserializeOwned>(&self, request: &RelayRequest) -> Result<T> {
        receive_response(&mut self.open_stream(request).await?).await
    }

    async fn open_stream(&self, request: &RelayRequest) -> io::Result<JsonLinesStream> {
        let connect = hyper::Request::connect("relay:0").body(Empty::new()).map_err(io::Error::other)?;
        let upgraded = async { hyper::upgrade::on(self.sender.clone().send_request(connect).await?).await };
        let mut stream = JsonLinesStream::new(TokioIo::new(upgraded.await.map_err(io::Error::other)?));
        stream.send(request).await?;
        Ok(stream)
    }
}

async fn receive_response<T: DeserializeOwned>(stream: &mut JsonLinesStream) -> Result<T> {
    stream.receive::<std::result::Result<T, String>>().await?.map_err(HostError::Rejected)
}

/// Returns the text after `HANDSHAKE_PREFIX`, or `None` if the stream ends without that prefix.
async fn read_handshake_line(output: &mut BufReader<impl AsyncRead + Unpin>) -> io::Result<Option<String>> {
    let mut lines = output.take(MAX_LOGIN_OUTPUT_BYTES).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        if let Some(rest) = line.strip_prefix(HANDSHAKE_PREFIX.as_bytes()) {
            return Ok(Some(String::from_utf8_lossy(rest).into_owned()));
        }
    }
    Ok(None)
}

async fn read_stderr(stderr_pipe: impl AsyncRead + Unpin) -> String {
    let mut stderr = Vec::new();
    drop(process::read_truncated(Some(stderr_pipe), MAX_LOGIN_OUTPUT_BYTES as usize, &mut stderr).await);
    process::summarize_stderr(&stderr)
}
