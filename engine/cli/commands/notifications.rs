//! `qd notifications`.

use std::time::Duration;

use clap::Args;
use qd_api::Client;
use qd_api::daemon::{GetStatus, ListNotifications};
use qd_core::names::Seq;
use qd_runtime::Result;

use crate::commands::Context;
use crate::output::notification::print_notification;

#[derive(Args)]
pub struct Notifications {
    /// Start with the recent notifications after this event
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
}

impl Notifications {
    pub fn after(&self) -> Option<Seq> {
        self.after.map(Seq)
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let client = &context.client;
        let mut after = match self.after() {
            Some(after) => after,
            None => client.call(&GetStatus).await?.seq,
        };
        loop {
            // If the captain has stopped the daemon, wait for it instead of starting it.
            if client.is_daemon_running().await.unwrap_or(false) {
                for notification in client.call(&ListNotifications { after }).await? {
                    print_notification(&notification, context.json);
                    after = notification.seq;
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
