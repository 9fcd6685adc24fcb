//! `qd pr`, and the commands that the built-in watches run.

mod issues;
mod poll;
mod watch_state;

use clap::Subcommand;
use qd_api::Client;
use qd_api::pull_requests::{FollowPr, ListSubscriptions, Subscription, UnfollowPr};
use qd_core::forge::PrRef;
use qd_runtime::Result;
use serde_json::json;

use super::Context;
use crate::output;

#[derive(Subcommand)]
pub enum Pr {
    /// List the pull requests that are being watched
    Ls,
    /// Get notes on a pull request that no task opened, until it is merged or closed
    Follow {
        /// The pull request's URL
        url: PrRef,
    },
    /// Stop following a pull request
    Unfollow {
        /// The pull request's URL
        url: PrRef,
    },
    /// The command that `pr-watch` runs
    #[command(hide = true)]
    Poll,
    /// The command that `issue-watch` runs
    #[command(hide = true)]
    Issues,
}

impl Pr {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Ls => list_pull_requests(context).await?,
            Self::Follow { url } => {
                let response = context.client.call(&FollowPr { pr: url.clone() }).await?;
                context.print(&response, |_| format!("Updates to {url} will appear in `qd notes`."));
            }
            Self::Unfollow { url } => {
                let response = context.client.call(&UnfollowPr { pr: url.clone() }).await?;
                context.print(&response, |_| format!("{url} is no longer followed."));
            }
            Self::Poll => poll::poll_pull_requests(context).await?,
            Self::Issues => issues::create_tasks_from_issues(context).await?,
        }
        Ok(())
    }
}

async fn list_pull_requests(context: &Context) -> Result<()> {
    let mut entries = Vec::new();
    let mut rows = Vec::new();
    for Subscription { task, pr_subscription } in context.client.call(&ListSubscriptions).await? {
        entries.push(json!({ "pr": pr_subscription.pr, "task": task }));
        rows.push([pr_subscription.pr.to_string(), task.map_or("(followed)".into(), |id| id.to_string())]);
    }
    context.print(&entries, |_| output::format_table(["PULL REQUEST", "TASK"], &rows));
    Ok(())
}
