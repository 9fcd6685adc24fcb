//! `qd up`, `down`, `serve`, `status` and `token`.

use clap::Args;
use qd_api::Client;
use qd_api::daemon::GetStatus;
use qd_runtime::daemon::Daemon;
use qd_runtime::{Error, Result};
use serde_json::json;

use super::Context;
use crate::builtins::BUILTINS;
use crate::output;

#[derive(Args)]
pub struct Serve {
    /// Detach from the terminal
    #[arg(long, hide = true)]
    detached: bool,
    /// Exit successfully if the home already has a daemon
    #[arg(long, hide = true)]
    give_way: bool,
}

impl Serve {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        if self.detached {
            qd_system::process::detach()?;
        }
        match Daemon::start(context.home(), &BUILTINS).await? {
            Some(daemon) => {
                qd_server::serve(daemon, |url| {
                    output::print_line(format!("Serving {} at {url}", context.home().path().display()));
                })
                .await
            }
            None if self.detached || self.give_way => Ok(()),
            None => Err(Error::conflict("this home already has a daemon").hint("stop it with `qd down`")),
        }
    }
}

pub async fn start_daemon(context: &Context) -> Result<()> {
    context.warn_if_config_invalid();
    let daemon_status = context.client.call(&GetStatus).await?;
    let mut status = json!(daemon_status);
    status["running"] = true.into();
    context.print(&status, |_| {
        let counts: Vec<_> =
            daemon_status.task_counts.iter().map(|(status, count)| format!("{count} {status}")).collect();
        format!(
            "The daemon is running, as process {}.\n  url    {}\n  home   {}\n  tasks  {}",
            daemon_status.pid,
            daemon_status.url,
            daemon_status.home.display(),
            if counts.is_empty() { "none in progress".to_owned() } else { counts.join(", ") },
        )
    });
    Ok(())
}

pub async fn print_status(context: &Context) -> Result<()> {
    if context.client.is_daemon_running().await? {
        return start_daemon(context).await;
    }
    context.warn_if_config_invalid();
    let status = json!({ "running": false, "pid": null, "url": null, "home": context.home().path() });
    context.print(&status, |_| {
        format!("The daemon is not running.\n  home   {}", context.home().path().display())
    });
    Ok(())
}

pub async fn stop_daemon(context: &Context) -> Result<()> {
    context.client.require_captain()?;
    let stopped = context.client.shut_down().await?;
    context.print(&json!({ "stopped": stopped }), |_| {
        if stopped {
            "The daemon has stopped. Workers finish their turns, and tasks resume at the next command.".into()
        } else {
            "The daemon was not running.".into()
        }
    });
    Ok(())
}

pub async fn print_token(context: &Context) -> Result<()> {
    // Start the daemon, because the caller is about to use the API.
    context.client.call(&GetStatus).await?;
    let token = context.client.read_token()?;
    context.print(&json!({ "token": token }), |_| token.clone());
    Ok(())
}
