//! `qd chat`.

mod session;
mod stream;

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use qd_api::mate::{ClearConversation, CompactConversation, MateView, ResumeMate, SendMessage, UploadFile};
use qd_api::{Client, EncodedRequest, Operation};
use qd_core::limits::MAX_UPLOAD_BYTES;
use qd_runtime::{Error, Result};
use qd_system::files::PathContext;
use serde_json::json;

use super::Context;
use crate::client::DaemonClient;
use crate::{output, terminal};

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Chat {
    /// Send this one message and print the reply. `-` reads it from stdin [default: an interactive chat]
    text: Option<String>,
    /// A file to attach to the message. Can be repeated
    #[arg(long = "attach", short, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Do not wait for the reply
    #[arg(long, requires = "text")]
    no_wait: bool,
    /// First start a new conversation, using only the mate's records
    #[arg(long, conflicts_with = "compact")]
    new: bool,
    /// First summarize the conversation, and continue from the summary
    #[arg(long)]
    compact: bool,
    /// First retry a paused or failed mate immediately
    #[arg(long, conflicts_with_all = ["new", "compact"])]
    resume: bool,
}

impl Chat {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = &context.client;
        client.require_captain()?;
        context.warn_if_config_invalid();
        let mut files = Vec::new();
        for path in &self.files {
            files.push(upload_file(client, path).await?);
        }
        if self.new {
            client.call(&ClearConversation {}).await?;
        } else if self.compact {
            send_and_print_reply(context, &CompactConversation {}).await?;
        }
        if self.resume {
            send_and_print_reply(context, &ResumeMate {}).await?;
        }
        match self.text.map(terminal::read_text_argument).transpose()? {
            Some(text) if self.no_wait => {
                let mate = client.call(&SendMessage { text, files }).await?;
                context.print(&json!(mate), |_| "Sent.".into());
                Ok(())
            }
            Some(text) => send_and_print_reply(context, &SendMessage { text, files }).await,
            None if terminal::is_interactive() && !context.json => session::run_session(context, files).await,
            None if self.new || self.compact || self.resume => Ok(()),
            None => Err(Error::invalid("a chat needs a terminal")
                .hint("send one message with `qd chat TEXT`, or `qd chat -` for stdin")),
        }
    }
}

/// Calls `operation`, then prints the mate's reply and its pending proposals.
pub(super) async fn send_and_print_reply(
    context: &Context,
    operation: &impl Operation<Target = (), Response = MateView>,
) -> Result<()> {
    let (reply, mate) = stream::call_and_stream_reply(&context.client, operation, !context.json).await?;
    if context.json {
        output::print_json(
            &json!({ "reply": reply, "proposals": mate.proposals, "suggestions": mate.suggestions, "pause": mate.pause }),
        );
        return Ok(());
    }
    for pending in &mate.proposals {
        if terminal::is_interactive() {
            super::proposals::prompt_for_proposal(&context.client, pending).await?;
        } else {
            output::print_line(format!(
                "\n{}\n  qd confirm {id}\n  qd decline {id}",
                output::escape(&pending.item.to_string()),
                id = pending.id
            ));
        }
    }
    Ok(())
}

async fn upload_file(client: &DaemonClient, path: &Path) -> Result<PathBuf> {
    let mut content = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_UPLOAD_BYTES as u64 + 1).read_to_end(&mut content));
    if read.with_path(path).map_err(Error::invalid)? > MAX_UPLOAD_BYTES {
        return Err(Error::invalid(format!(
            "{} is larger than {} MiB",
            path.display(),
            MAX_UPLOAD_BYTES >> 20
        )));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let request = EncodedRequest { body: content, ..EncodedRequest::new(&(), &UploadFile { name })? };
    Ok(client.send(request).await?.body)
}
