//! `qd report` and `read`, which a worker runs in its sandbox. They use the runner's worker socket.

use clap::Args;
use qd_core::forge::ForgeResource;
use qd_core::names::EventName;
use qd_core::run::result;
use qd_core::run::result::ReportStatus;
use qd_runtime::{Error, Result};
use qd_workers::protocol::worker_socket;
use qd_workers::protocol::worker_socket::WorkerRequest;
use serde_json::Value;

use crate::commands::args::{parse_json, parse_name};
use crate::{output, terminal};

#[derive(Args)]
pub struct Report {
    /// working, done, blocked, needs-decision, paused or failed. The last one counts when the turn ends
    #[arg(value_parser = parse_name::<ReportStatus>)]
    verb: ReportStatus,
    /// A summary, a reason or a question, or `-` to read it from stdin
    #[arg(default_value = "", hide_default_value = true)]
    text: String,
    /// Which of the state's `on` keys to take, instead of `done`
    #[arg(long, value_name = "NAME")]
    outcome: Option<EventName>,
    /// The value of `last.data` in guards and the next prompt
    #[arg(long, value_name = "JSON", value_parser = parse_json, allow_hyphen_values = true)]
    data: Option<Value>,
}

impl Report {
    pub async fn send(self) -> Result<()> {
        let text = terminal::read_text_argument(self.text)?;
        let report = result::Report {
            status: self.verb,
            text,
            outcome: self.outcome,
            data: self.data.unwrap_or_default(),
        };
        send_to_runner(&WorkerRequest::Report(report)).await.map(drop)
    }
}

#[derive(Args)]
pub struct Read {
    /// issue, pr or checks
    #[arg(value_parser = parse_name::<ForgeResource>)]
    subject: ForgeResource,
    /// Its number [default: this task's pull request]
    number: Option<u32>,
}

impl Read {
    pub async fn send(self) -> Result<()> {
        output::print_line(
            send_to_runner(&WorkerRequest::Read { resource: self.subject, number: self.number }).await?,
        );
        Ok(())
    }
}

async fn send_to_runner(request: &WorkerRequest) -> Result<String> {
    let socket_directory = std::env::var_os(worker_socket::DIRECTORY_VARIABLE)
        .ok_or_else(|| Error::invalid("this command can only be run by a worker, during its turn"))?;
    worker_socket::send_request(socket_directory.as_ref(), request).await.map_err(Error::invalid)
}
