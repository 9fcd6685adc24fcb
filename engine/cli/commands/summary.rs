//! `qd bearings`.

use clap::Args;
use jiff::Timestamp;
use qd_api::Client;
use qd_api::summary::GetSummary;
use qd_runtime::Result;

use super::Context;
use crate::log_position::parse_time;
use crate::output;

#[derive(Args)]
pub struct SummaryArgs {
    /// Report what landed and changed since this time, such as 22:00 or "3d ago" [default: a day ago]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
}

impl SummaryArgs {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.warn_if_config_invalid();
        context.print(
            &context.client.call(&GetSummary { since: self.since }).await?,
            output::summary::format_summary,
        );
        Ok(())
    }
}
