//! `qd board`.

use clap::Args;
use qd_api::Client;
use qd_api::board::CreateLoginLink;
use qd_runtime::Result;
use qd_system::desktop;
use serde_json::json;

use super::Context;
use crate::{output, terminal};

#[derive(Args)]
pub struct Board {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

impl Board {
    pub async fn run(self, context: &Context) -> Result<()> {
        let url = context.client.call(&CreateLoginLink).await?;
        self.show_link(&url, context.json);
        Ok(())
    }

    pub fn show_link(&self, url: &str, json: bool) {
        if json {
            return output::print_json(&json!({ "url": url }));
        }
        output::print_line(format!("{url}\nThis link works once, within five minutes."));
        if !self.no_open && terminal::is_interactive() {
            // Without a desktop, the printed link is sufficient.
            drop(desktop::open_browser(url));
        }
    }
}
