//! `qd gc`.

use std::time::Duration;

use clap::Args;
use indicatif::HumanBytes;
use qd_runtime::store::history;
use qd_runtime::{Result, maintenance};

use crate::commands::Context;
use crate::output;

#[derive(Args)]
pub struct Gc {
    /// How long ago a task must have ended
    #[arg(long, value_name = "AGE", default_value = "30d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Only print how much would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Gc {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        let head =
            history::open_log(context.home())?.map(|log| log.get_head()).transpose()?.unwrap_or_default();
        let bar = output::create_progress_bar("Scanning tasks", head.0);
        let stats =
            maintenance::collect_garbage(context.home(), self.older_than, self.dry_run, move |seq| {
                bar.set_position(seq);
            })?;
        if !self.dry_run {
            maintenance::compact_mirrors(context.home()).await?;
        }
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        context.print(&stats, |stats| {
            format!(
                "{verb} {} of transcripts and run files, from {} tasks.",
                HumanBytes(stats.freed_bytes),
                stats.task_count
            )
        });
        Ok(())
    }
}
