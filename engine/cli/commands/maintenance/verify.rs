//! `qd verify`.

use clap::Args;
use qd_api::Client;
use qd_api::daemon::GetStatus;
use qd_runtime::store::history;
use qd_runtime::{Error, Home, Result, maintenance};
use qd_state::Verification;
use serde_json::json;

use crate::commands::Context;
use crate::output;

#[derive(Args)]
pub struct Verify {
    /// Rebuild the projections from the events. This restarts the daemon, which does not affect workers
    #[arg(long)]
    repair: bool,
}

impl Verify {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut verification = verify_log(context.home())?;
        let repaired = if self.repair && !verification.is_log_corrupt {
            std::mem::take(&mut verification.problems)
        } else {
            Vec::new()
        };
        if !repaired.is_empty() {
            context.client.require_captain()?;
            let was_running = context.client.shut_down().await?;
            let bar = output::create_progress_bar("Rebuilding", verification.event_count);
            maintenance::rebuild_projections(context.home(), move |seq| bar.set_position(seq))?;
            verification = verify_log(context.home())?;
            if was_running {
                context.client.call(&GetStatus).await?;
            }
        }
        if verification.problems.is_empty() || context.json {
            let mut value = json!(verification);
            value["repaired"] = json!(repaired);
            let repair_summary: String =
                repaired.iter().map(|problem| format!("Repaired: {}\n", output::escape(problem))).collect();
            context.print(&value, |_| {
                format!(
                    "{repair_summary}The log is intact: {} events, {} tasks.",
                    verification.event_count, verification.task_count
                )
            });
        }
        if verification.problems.is_empty() {
            return Ok(());
        }
        let problems = verification.problems.join("\n  ");
        Err(if verification.is_log_corrupt {
            Error::internal(format!("the log is corrupt:\n  {problems}"))
                .hint("events cannot be repaired; `qd restore` creates a home from a backup")
        } else {
            Error::internal(format!("the projections are corrupt:\n  {problems}"))
                .hint("the events are intact, so `qd verify --repair` fixes this")
        })
    }
}

fn verify_log(home: &Home) -> Result<Verification> {
    let Some(log) = history::open_log(home)? else { return Ok(Verification::default()) };
    let bar = output::create_progress_bar("Verifying", log.get_head()?.0);
    Ok(log.verify(|seq| bar.set_position(seq))?)
}
