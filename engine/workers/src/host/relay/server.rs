//! `qd relay`: the host's side of the connection. It is stateless, so it can be disconnected at any time.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use qd_system::files::{self, FileLock, PathContext};
use qd_system::process::tree::ProcessTree;
use qd_system::{process, socket};
use serde::Serialize;
use tokio::io::{AsyncWriteExt, stdin, stdout};
use tokio::task::JoinSet;

use super::protocol::{
    CONNECTION_WINDOW_BYTES, HANDSHAKE_PREFIX, HEARTBEAT_INTERVAL, RelayHandshake, RelayRequest,
    STREAM_WINDOW_BYTES,
};
use crate::error::RunError;
use crate::protocol::{JsonLinesStream, Stream, VERSION};
use crate::{RunDirectory, runner_connection};

/// How long a job waits for its first connection, and for each later one.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

/// Serves the daemon on the standard streams.
pub async fn serve(directory: PathBuf) -> io::Result<()> {
    process::raise_open_file_limit()?;
    serve_connection(directory, tokio::io::join(stdin(), stdout())).await
}

/// Runs as a cluster job. Runners and services are its descendants, so they count against its resources.
/// It exits after the last of them.
pub async fn serve_as_job(directory: PathBuf, job: &str) -> io::Result<()> {
    process::raise_open_file_limit()?;
    let path = job_socket_path(&directory, job);
    files::create_directory(path.parent().unwrap_or(&directory))?;
    // An earlier allocation may still be shutting down.
    let _lock = FileLock::acquire(&path.with_extension("lock"))?;
    let listener = socket::listen(&path)?;
    let tree = ProcessTree::for_current_process("QD_JOB", job)?;
    let mut connections = JoinSet::new();
    let mut timeout = FIRST_CONNECTION_TIMEOUT;
    loop {
        tokio::select! {
            biased;
            accepted = listener.accept() => drop(connections.spawn(serve_connection(directory.clone(), accepted?.0))),
            Some(_) = connections.join_next() => timeout = IDLE_TIMEOUT,
            () = tokio::time::sleep(timeout), if connections.is_empty() => {
                if tree.take_snapshot()?.processes.is_empty() {
                    return [path.with_extension("lock"), path].iter().try_for_each(std::fs::remove_file);
                }
            }
        }
    }
}

/// Connects the standard streams to `job` on this machine.
pub async fn proxy_to_job(directory: &Path, job: &str) -> io::Result<()> {
    let mut connection = connect_to_job(directory, job).await?;
    let (mut from_job, mut to_job) = connection.split();
    let mut input = stdin();
    let mut output = stdout();
    tokio::select! {
        copied = tokio::io::copy(&mut input, &mut to_job) => copied.map(drop),
        copied = tokio::io::copy(&mut from_job, &mut output) => copied.map(drop),
    }
}

/// Connects to `job`, which keeps running while the connection is open.
pub async fn connect_to_job(directory: &Path, job: &str) -> io::Result<tokio::net::UnixStream> {
    // The cluster reports the job as running as soon as its shell starts, before it listens.
    for _ in 0..200 {
        if let Some(connection) = socket::connect(&job_socket_path(directory, job)).await? {
            return Ok(connection);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Err(io::Error::other(format!("the job `{job}` is not listening")))
}

/// Returns the path of the job's socket. It can run any command, so it is where sandboxes hide it.
fn job_socket_path(directory: &Path, job: &str) -> PathBuf {
    directory.join("jobs").join(format!("{job}.sock"))
}

async fn serve_connection(root_directory: PathBuf, mut connection: impl Stream + 'static) -> io::Result<()> {
    let handshake = serde_json::to_string(&RelayHandshake {
        root_directory,
        user_directory: std::env::home_dir().unwrap_or_default(),
    })?;
    connection.write_all(format!("\n{HANDSHAKE_PREFIX}{VERSION} {handshake}\n").as_bytes()).await?;
    connection.flush().await?;
    let accept = hyper::service::service_fn(async |request| {
        tokio::spawn(async move {
            let stream = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
            handle_request(JsonLinesStream::new(TokioIo::new(stream))).await
        });
        Ok::<_, !>(hyper::Response::new(Empty::<Bytes>::new()))
    });
    http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(HEARTBEAT_INTERVAL)
        .keep_alive_timeout(HEARTBEAT_INTERVAL)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_concurrent_streams(None)
        .serve_connection(TokioIo::new(connection), accept)
        .await
        .map_err(io::Error::other)
}

async fn handle_request(mut stream: JsonLinesStream) -> io::Result<()> {
    match stream.receive().await? {
        RelayRequest::ConnectRunner(run_directory) => {
            let runner = runner_connection::connect(&RunDirectory::new(run_directory)).await;
            send_response(&mut stream, runner.as_ref().map(drop)).await?;
            if let Ok(runner) = runner {
                return stream.splice(runner).await;
            }
        }
        RelayRequest::RunProgram(program) => {
            // If the daemon closes the stream, the program is killed.
            let output = tokio::select! { output = program.run() => output, closed = stream.wait_until_closed() => return closed };
            send_response(&mut stream, output).await?;
        }
        RelayRequest::FindMissingPrograms(mut programs) => {
            programs.retain(|program| which::which(program).is_err());
            send_response(&mut stream, io::Result::Ok(programs)).await?;
        }
        RelayRequest::ProbeSandbox => send_response(&mut stream, qd_sandbox::probe().await).await?,
        RelayRequest::UpdateRefs(sync) => send_response(&mut stream, sync.update_refs().await).await?,
        RelayRequest::LoadPack { sync, size } => {
            let loaded = async {
                let mut pack = tempfile::tempfile_in(&sync.mirror).with_path(&sync.mirror)?;
                stream.receive_file(size, &pack).await?;
                pack.rewind()?;
                sync.load_pack(pack).await
            };
            let loaded: Result<(), RunError> = loaded.await;
            send_response(&mut stream, loaded).await?;
        }
        RelayRequest::FindMissingFiles(mut paths) => {
            paths.retain(|path| !path.exists());
            send_response(&mut stream, io::Result::Ok(paths)).await?;
        }
        RelayRequest::PutFile { path, size } => {
            let result = receive_upload(&mut stream, &path, size).await;
            send_response(&mut stream, result).await?;
        }
        RelayRequest::GetFile(path) => {
            let open = |file: File| Ok((file.metadata()?.len(), file));
            let file = files::ignore_not_found(File::open(&path).and_then(open)).with_path(&path);
            send_response(&mut stream, file.as_ref().map(|file| file.as_ref().map(|(size, _)| size))).await?;
            if let Ok(Some((_, file))) = file {
                stream.send_file(&file).await?;
            }
        }
        RelayRequest::RemoveDirectory(directory) => {
            send_response(&mut stream, files::remove_directory(&directory)).await?;
        }
    }
    // Dropping a stream discards its unsent data, so wait for the daemon to close it.
    stream.wait_until_closed().await
}

async fn send_response(
    stream: &mut JsonLinesStream,
    response: Result<impl Serialize, impl ToString>,
) -> io::Result<()> {
    stream.send(&response.map_err(|error| error.to_string())).await
}

async fn receive_upload(stream: &mut JsonLinesStream, path: &Path, size: u64) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    files::create_directory(directory)?;
    let file = tempfile::NamedTempFile::new_in(directory).with_path(directory)?;
    stream
        .receive_file(size, file.as_file())
        .await
        .and_then(|()| file.as_file().sync_all())
        .with_path(path)?;
    file.persist(path).map(drop).map_err(io::Error::from).with_path(path)
}
