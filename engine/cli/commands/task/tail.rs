//! `qd tail`.

use std::time::Duration;

use clap::Args;
use qd_api::Client;
use qd_api::tasks::GetTranscript;
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::commands::Context;
use crate::output;
use crate::output::transcript::format_transcript_entry;

#[derive(Args)]
pub struct Tail {
    /// The task's id
    id: TaskId,
    /// Keep printing until the task ends
    #[arg(long, short)]
    follow: bool,
    /// Start from the beginning [default: the last 64 KiB]
    #[arg(long, short)]
    all: bool,
}

impl Tail {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut offset = if self.all { 0 } else { -(64 << 10) };
        let mut entries = Vec::new();
        loop {
            // Fetch the task first, so that output written just before it ends is not missed.
            let task = context.client.get_task(&self.id).await?;
            let page = context.client.call_on(&self.id, &GetTranscript { from: offset }).await?;
            let is_at_end = page.next_offset.cast_signed() == offset;
            offset = page.next_offset.cast_signed();
            if !context.json {
                output::print_text(page.entries.iter().map(format_transcript_entry).collect::<String>());
            } else if self.follow {
                for entry in &page.entries {
                    output::print_line(output::to_json_line(entry));
                }
            } else {
                entries.extend(page.entries);
            }
            let is_finished = if self.follow {
                is_at_end && task.status.has_ended() && !task.busy
            } else {
                is_at_end || !self.all
            };
            if is_finished {
                break;
            }
            if is_at_end {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
        if context.json && !self.follow {
            output::print_json(&entries);
        }
        Ok(())
    }
}
