//! `qd host`.

use clap::Subcommand;
use qd_api::Client;
use qd_api::hosts::{HostView, ListHosts};
use qd_core::names::HostName;
use qd_runtime::Result;

use super::doctor::HealthReport;
use crate::commands::Context;
use crate::output;

#[derive(Subcommand)]
pub enum Host {
    /// List the hosts and their missing prerequisites
    Ls,
    /// Check each host's connection, git, sandbox and harnesses
    Check {
        /// Check only this host
        host: Option<HostName>,
    },
}

impl Host {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Ls => context.print(&fetch_hosts(context, None).await?, |hosts| format_hosts(hosts)),
            Self::Check { host } => {
                let mut report = HealthReport::new(context);
                report.add_host_checks(fetch_hosts(context, host).await?);
                report.finish()?;
            }
        }
        Ok(())
    }
}

pub(super) async fn fetch_hosts(context: &Context, host: Option<HostName>) -> Result<Vec<HostView>> {
    let _spinner = output::create_spinner("{spinner:.cyan} Connecting to the hosts");
    context.client.call(&ListHosts { host }).await
}

fn format_hosts(hosts: &[HostView]) -> String {
    let format_row = |host: &HostView| {
        let failures = host.health_checks.iter().filter(|check| !check.ok);
        let failures: Vec<_> = failures
            .map(|check| format!("{}: {}", check.subject, output::truncate_line(&check.detail, 70)))
            .collect();
        [
            host.name.to_string(),
            output::truncate_line(&host.address, 60),
            host.labels.iter().map(HostName::as_str).collect::<Vec<_>>().join(" "),
            host.capacity.to_string(),
            host.task_count.to_string(),
            if failures.is_empty() { "nothing".into() } else { failures.join("; ") },
        ]
    };
    match hosts {
        [] => "No hosts. Add a `[hosts.NAME]` with `ssh` or `nomad` to the settings.".into(),
        _ => output::format_table(
            ["HOST", "ADDRESS", "LABELS", "CAPACITY", "TASKS", "MISSING"],
            &hosts.iter().map(format_row).collect::<Vec<_>>(),
        ),
    }
}
