//! The daemon's side of the connection to a runner.

use std::fs::File;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use qd_core::forge::ForgeResource;
use qd_core::names::RunId;
use qd_core::task::Steer;

use crate::host::{self, Relay};
use crate::protocol::run_spec::RunSpec;
use crate::protocol::worker_socket::WorkerResponse;
use crate::protocol::{JournalEntry, JsonLinesStream, Reply, Request};
use crate::transcript::LocalCopy;
use crate::{RunDirectory, runner_connection};

/// A connection to a runner, attached to one run.
pub struct RunnerClient {
    stream: JsonLinesStream,
    has_started: bool,
    /// The local copy of a remote transcript.
    transcript: Option<File>,
}

/// An unsolicited message from a runner.
pub enum RunnerEvent {
    Entry(JournalEntry),
    /// A worker is waiting for a forge resource. Respond with [`RunnerClient::send_forge_result`].
    ReadForge {
        resource: ForgeResource,
        number: u32,
    },
}

impl RunnerClient {
    /// Attaches to a local run, starting the task's runner if none is running.
    pub async fn attach(run_directory: &RunDirectory, run: RunId, offset: u32) -> io::Result<Self> {
        Self::attach_on_stream(runner_connection::connect(run_directory).await?, run, offset, None).await
    }

    /// Attaches to a run on a host. The host's transcript is appended to `transcript`, if it is given.
    pub async fn attach_remote(
        relay: &Relay,
        run_directory: &RunDirectory,
        run: RunId,
        offset: u32,
        transcript: Option<LocalCopy>,
    ) -> host::Result<Self> {
        Ok(Self::attach_on_stream(relay.connect_runner(run_directory).await?, run, offset, transcript)
            .await?)
    }

    async fn attach_on_stream(
        mut stream: JsonLinesStream,
        run: RunId,
        offset: u32,
        transcript: Option<LocalCopy>,
    ) -> io::Result<Self> {
        let copied_bytes = transcript.as_ref().map(|copy| copy.copied_bytes);
        let transcript = transcript.map(|copy| copy.file);
        stream.send(&Request::Attach { run, offset, transcript: copied_bytes }).await?;
        match stream.receive().await? {
            Reply::Attached { has_started } => Ok(Self { stream, has_started, transcript }),
            other => Err(unexpected_reply_error(&other)),
        }
    }

    /// Returns whether any runner has started this run.
    pub fn has_started(&self) -> bool {
        self.has_started
    }

    pub async fn start_run(&mut self, spec: RunSpec, archive: Option<&File>) -> io::Result<()> {
        let size = archive.map(File::metadata).transpose()?.map_or(0, |metadata| metadata.len());
        self.stream.send(&Request::Start { spec: Box::new(spec), size }).await?;
        match archive {
            Some(archive) => self.stream.send_file(archive).await,
            None => Ok(()),
        }
    }

    /// Returns the next event. This method is cancellation safe.
    pub async fn next_event(&mut self) -> io::Result<RunnerEvent> {
        match self.receive().await? {
            Reply::Entry(entry) => Ok(RunnerEvent::Entry(entry)),
            Reply::ReadForge { resource, number } => Ok(RunnerEvent::ReadForge { resource, number }),
            other => Err(unexpected_reply_error(&other)),
        }
    }

    async fn receive(&mut self) -> io::Result<Reply> {
        loop {
            match (self.stream.receive().await?, &mut self.transcript) {
                (Reply::Transcript(chunk), Some(local_transcript)) => {
                    local_transcript.write_all(&BASE64_STANDARD.decode(chunk).map_err(io::Error::other)?)?;
                }
                (reply, _) => return Ok(reply),
            }
        }
    }

    pub async fn send_forge_result(&mut self, response: WorkerResponse) -> io::Result<()> {
        self.stream.send(&Request::ForgeReadResult(response)).await
    }

    pub async fn send_steers(&mut self, steers: Vec<Steer>) -> io::Result<()> {
        self.stream.send(&Request::Steer(steers)).await
    }

    pub async fn stop(&mut self) -> io::Result<()> {
        self.stream.send(&Request::Stop).await
    }

    /// Downloads the bundle that the finished run created into `file`.
    pub async fn download_bundle(&mut self, file: &File) -> io::Result<()> {
        self.stream.send(&Request::Bundle).await?;
        match self.receive().await? {
            Reply::Bundle { size } => self.stream.receive_file(size, file).await,
            other => Err(unexpected_reply_error(&other)),
        }
    }
}

fn unexpected_reply_error(reply: &Reply) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("unexpected reply from the runner: {reply:?}"))
}
