//! Connects an [`Adapter`] to the process of a JSON Lines harness.

use std::io;
use std::process::Stdio;

use qd_core::names::Seq;
use qd_core::run::result::Progress;
use qd_core::settings::Harness;
use qd_core::task::Steer;
use qd_system::files;

use super::{classify_exit, spawn_harness};
use crate::harness::adapter::{Adapter, AdapterEvent, AdapterFactory, AdapterResult, TurnState};
use crate::protocol::run_spec::TurnSpec;
use crate::runner::output::TailBuffer;
use crate::runner::process_monitor::{Channel, Exit, OutputHandler, ProcessError};
use crate::runner::run::Run;
use crate::transcript::EntryKind;

pub(super) async fn run_turn(
    run: &Run,
    turn: &TurnSpec,
    create_adapter: AdapterFactory,
) -> Result<AdapterResult, ProcessError> {
    let mut resumed_conversation = turn.conversation.as_ref();
    loop {
        let mut adapter = create_adapter();
        let mut state = TurnState::new(turn, run.worktree.directory(), resumed_conversation);
        let args = adapter.start(&mut state);
        let build_command = || {
            let mut command = run.worktree.build_command(&turn.harness.command);
            command.args(&args).stdin(Stdio::piped());
            for name in Harness::NESTING_VARIABLES {
                command.env_remove(name);
            }
            Ok(command)
        };
        let program = spawn_harness(run, turn, build_command).await?;
        let last_steer = turn.steers.last().map(|steer| steer.id);
        let mut driver = SessionDriver {
            run,
            pid: program.pid,
            adapter,
            state,
            last_steer,
            stderr: TailBuffer::default(),
        };
        let exit = program.supervise(&mut driver).await?;
        driver.flush_events()?;
        // The harness was killed before it saved the conversation, or has since deleted it.
        if resumed_conversation.is_some() && driver.state.is_conversation_lost && exit != Exit::Stopped {
            run.transcript.write(EntryKind::Note, "The conversation no longer exists, so a new one starts.");
            resumed_conversation = None;
            continue;
        }
        let result = driver.state.into_result(classify_exit(exit), driver.stderr.text());
        files::write_atomic(&run.runner.run_directory.stdout_path(run.id), result.last_message.as_bytes())?;
        return Ok(result);
    }
}

struct SessionDriver<'a> {
    run: &'a Run,
    pid: u32,
    adapter: Box<dyn Adapter>,
    state: TurnState<'a>,
    /// The latest steer that was sent. The daemon resends all pending steers when it reconnects.
    last_steer: Option<Seq>,
    stderr: TailBuffer,
}

impl SessionDriver<'_> {
    fn flush_events(&mut self) -> io::Result<()> {
        for event in self.state.take_events() {
            match event {
                AdapterEvent::TranscriptEntry(kind, text) => self.run.transcript.write(kind, &text),
                AdapterEvent::ConversationOpened(conversation) => {
                    self.run.record_progress(Progress::Spawned {
                        pid: self.pid,
                        conversation: Some(conversation),
                    })?;
                }
                AdapterEvent::SteerDelivered(steer) => {
                    self.run.record_progress(Progress::Delivered { steer })?;
                }
            }
        }
        Ok(())
    }
}

impl OutputHandler for SessionDriver<'_> {
    /// One line can contain a whole image.
    const MAX_LINE_BYTES: usize = 32 << 20;

    fn handle_output(&mut self, channel: Channel, lines: &[u8]) {
        match channel {
            Channel::Stdout => {
                for line in lines.split(|byte| *byte == b'\n') {
                    // A launcher, such as claude-swap, may print lines that are not JSON.
                    if let Ok(message) = serde_json::from_slice(line) {
                        self.adapter.handle_message(&mut self.state, &message);
                    }
                }
            }
            Channel::Stderr => {
                self.stderr.push(lines);
                self.state.write_transcript(EntryKind::Output, &String::from_utf8_lossy(lines));
            }
        }
    }

    fn produce_input(&mut self, steers: &[Steer], input: &mut Vec<u8>) -> io::Result<()> {
        if self.state.has_denied_request() {
            self.request_shutdown();
        }
        if self.state.is_active() {
            for steer in steers {
                if Some(steer.id) > self.last_steer && self.adapter.send_steer(&mut self.state, steer) {
                    self.last_steer = Some(steer.id);
                }
            }
        }
        self.flush_events()?;
        self.state.drain_messages(input);
        Ok(())
    }

    fn request_shutdown(&mut self) -> bool {
        if self.state.is_active() {
            self.state.mark_interrupted();
            self.adapter.interrupt(&mut self.state);
        }
        true
    }

    fn is_busy(&self) -> bool {
        !self.state.pending_calls.is_empty()
    }

    fn is_finished(&self) -> bool {
        self.state.status.is_some()
    }
}
