//! `qd signal`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::SignalTask;
use qd_core::event;
use qd_core::names::{EventName, Key, TaskId};
use qd_runtime::Result;
use serde_json::Value;

use crate::commands::Context;
use crate::commands::args::parse_json;

#[derive(Args)]
pub struct Signal {
    /// The task's id
    id: TaskId,
    /// The event's name, as in the workflow's `on` tables
    name: EventName,
    /// The value of `last.data` in guards and prompts
    #[arg(long, value_name = "JSON", value_parser = parse_json, allow_hyphen_values = true)]
    data: Option<Value>,
    /// Idempotency key: do nothing if the task already received a signal with it
    #[arg(long)]
    key: Option<Key>,
}

impl Signal {
    pub async fn run(self, context: &Context) -> Result<()> {
        let signal = event::Signal { name: self.name, data: self.data.unwrap_or_default(), key: self.key };
        context.print_status(&context.client.call_on(&self.id, &SignalTask(signal)).await?);
        Ok(())
    }
}
