//! Serves one daemon's connection.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use qd_core::names::RunId;
use qd_core::run::result::Abort;
use qd_system::files::{self, PathContext};
use tokio::sync::oneshot;

use super::Runner;
use super::journal::{self, JournalLine};
use super::run::Run;
use super::worker_requests::ForgeReadRequest;
use crate::protocol::worker_socket::WorkerResponse;
use crate::protocol::{self, Handshake, JournalEntry, JsonLinesStream, Reply, Request};

/// How long transcript entries are batched before they are sent, and the maximum size of one message.
const BATCH_DELAY: Duration = Duration::from_millis(100);
const MAX_CHUNK_BYTES: u64 = 64 << 10;

/// The response channels of the workers that are waiting for a forge read by the daemon.
type PendingReads = VecDeque<oneshot::Sender<WorkerResponse>>;

pub(super) async fn serve(runner: Arc<Runner>, mut stream: JsonLinesStream) -> io::Result<()> {
    stream.send(&Handshake { version: protocol::VERSION }).await?;
    let Request::Attach { run, offset, mut transcript } = stream.receive().await? else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut changes = runner.current_run.subscribe();
    if let Some(other) = runner.current_run().filter(|other| other.id != run) {
        // The daemon has abandoned the other run, and two runs must never share the worktree.
        other.stop_token.cancel();
        drop(changes.wait_for(Option::is_none).await);
    }
    let has_started = runner.current_run().is_some() || close_if_lost(&runner, run).await?;
    stream.send(&Reply::Attached { has_started }).await?;

    let journal = runner.run_directory.journal_path(run);
    let mut cursor = 0;
    let mut entry_count = 0;
    let mut transcript_changed = runner.transcript_changed.subscribe();
    let mut forge_requests = runner.forge_request_receiver.lock().await;
    let mut pending_reads = PendingReads::new();
    loop {
        changes.mark_unchanged();
        transcript_changed.mark_unchanged();
        // Read the journal first, so that the transcript is complete when the outcome is sent.
        let lines = journal::read_lines(&journal, &mut cursor)?.unwrap_or_default();
        if let Some(sent_bytes) = &mut transcript {
            send_transcript(&runner, sent_bytes, &mut stream).await?;
        }
        for line in lines {
            if let JournalLine::Entry(entry) = line {
                entry_count += 1;
                if entry_count > offset || matches!(entry, JournalEntry::Outcome(_)) {
                    stream.send(&Reply::Entry(entry)).await?;
                }
            }
        }
        let next_batch = async {
            drop(transcript_changed.changed().await);
            tokio::time::sleep(BATCH_DELAY).await;
        };
        tokio::select! {
            request = stream.receive() => handle_request(&runner, run, request?, &mut stream, &mut pending_reads).await?,
            _ = changes.changed() => {}
            () = next_batch, if transcript.is_some() => {}
            Some(ForgeReadRequest { resource, number, response_sender }) = forge_requests.recv() => {
                pending_reads.push_back(response_sender);
                stream.send(&Reply::ReadForge { resource, number }).await?;
            }
        }
    }
}

/// Sends the transcript up to its current length, ignoring data that is appended meanwhile.
async fn send_transcript(
    runner: &Runner,
    sent_bytes: &mut u64,
    stream: &mut JsonLinesStream,
) -> io::Result<()> {
    let Some(mut file) = files::ignore_not_found(File::open(runner.run_directory.transcript_path()))? else {
        return Ok(());
    };
    file.seek(SeekFrom::Start(*sent_bytes))?;
    let mut rest = (&file).take(file.metadata()?.len().saturating_sub(*sent_bytes));
    let mut chunk = Vec::new();
    while (&mut rest).take(MAX_CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        stream.send(&Reply::Transcript(BASE64_STANDARD.encode(&chunk))).await?;
        *sent_bytes += chunk.len() as u64;
        chunk.clear();
    }
    Ok(())
}

async fn handle_request(
    runner: &Arc<Runner>,
    run: RunId,
    request: Request,
    stream: &mut JsonLinesStream,
    pending_reads: &mut PendingReads,
) -> io::Result<()> {
    match request {
        Request::Attach { .. } => Err(io::ErrorKind::InvalidData.into()),
        Request::Start { spec, size } => {
            let mut archive = None;
            if size > 0 {
                let file = archive.insert(tempfile::tempfile_in(runner.run_directory.path())?);
                stream.receive_file(size, file).await?;
                file.rewind()?;
            }
            Run::start(runner, run, *spec, archive)
        }
        Request::Stop => {
            if let Some(run) = runner.current_run() {
                run.stop_token.cancel();
            }
            Ok(())
        }
        Request::Steer(steers) => {
            if let Some(run) = runner.current_run() {
                run.steers.send_replace(steers);
            }
            Ok(())
        }
        Request::ForgeReadResult(response) => {
            // The worker may have disconnected.
            if let Some(response_sender) = pending_reads.pop_front() {
                drop(response_sender.send(response));
            }
            Ok(())
        }
        Request::Bundle => {
            let path = runner.run_directory.bundle_path(run);
            let bundle = File::open(&path).with_path(&path)?;
            stream.send(&Reply::Bundle { size: bundle.metadata()?.len() }).await?;
            stream.send_file(&bundle).await
        }
    }
}

/// Returns whether an earlier runner started `run`. If it is unfinished, kills its processes and
/// marks it lost.
async fn close_if_lost(runner: &Runner, run: RunId) -> io::Result<bool> {
    let path = runner.run_directory.journal_path(run);
    let Some(lines) = journal::read_lines(&path, &mut 0)? else { return Ok(false) };
    if !lines.iter().any(|line| matches!(line, JournalLine::Entry(JournalEntry::Outcome(_)))) {
        let child = lines
            .iter()
            .rev()
            .find_map(|line| if let JournalLine::Child(id) = line { Some(*id) } else { None });
        runner.process_tree.kill_with_orphans(child).await?;
        journal::append_line(&path, &JournalLine::Entry(JournalEntry::Outcome(Abort::Lost {}.into())))?;
    }
    Ok(true)
}
