//! `qd quota`.

use clap::Args;
use qd_api::Client;
use qd_api::quota::{GetQuota, QuotaView};
use qd_core::names::HostName;
use qd_core::quota::{QuotaSample, SampleSource};
use qd_runtime::Result;
use qd_system::clock;

use crate::commands::Context;
use crate::output;
use crate::output::task::format_age;

#[derive(Args)]
pub struct Quota {
    /// Show the quota of a host's accounts [default: this machine's]
    #[arg(long)]
    host: Option<HostName>,
}

impl Quota {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.print(&context.client.call(&GetQuota { host: self.host }).await?, format_quota);
        Ok(())
    }
}

fn format_quota(view: &QuotaView) -> String {
    let rows: Vec<_> = view.samples.iter().map(|sample| format_sample_row(view, sample)).collect();
    let mut lines = vec![if rows.is_empty() {
        "There is no quota data, which does not block tasks. The data comes from quota-axi, from cswap, and from workers' turns.".into()
    } else {
        output::format_table(
            ["ACCOUNT", "SCOPE", "LEFT", "RUNWAY", "PRIORITY", "RESETS", "SOURCE", "AGE"],
            &rows,
        )
    }];
    lines.extend(view.pool_percent.map(|percent| {
        format!("The Claude pool has {percent:.0}% left, and its reserve is {}%.", view.reserve)
    }));
    lines.extend(view.errors.iter().map(|problem| output::truncate_line(problem, 300)));
    lines.join("\n")
}

fn format_sample_row(view: &QuotaView, sample: &QuotaSample) -> [String; 8] {
    let unusable = view
        .accounts
        .iter()
        .find(|account| Some(account.slot) == sample.slot)
        .and_then(|account| account.unusable_reason.as_ref());
    let status = &sample.status;
    let unknown = || "unknown".to_owned();
    let slot = sample.slot.map_or_default(|slot| format!(" #{slot}"));
    [
        format!("{}{slot}{}", sample.provider, unusable.map_or_default(|reason| format!(" ({reason})"))),
        output::truncate_line(sample.model.as_deref().unwrap_or("all"), 40),
        status.percent_remaining.map_or_else(unknown, |percent| format!("{percent:.0}%")),
        status.runway.to_string(),
        status.spend_priority.map_or_else(unknown, |priority| format!("{priority:+.2}")),
        status.resets_at.map_or_else(unknown, |at| output::format_time(at, &clock::local_time_zone())),
        match sample.source {
            SampleSource::QuotaAxi => "quota-axi",
            SampleSource::Cswap => "cswap",
            SampleSource::Stream => "a worker",
            SampleSource::RateLimitError => "a rate limit error",
        }
        .into(),
        format_age(sample.read_at),
    ]
}
