//! Logs the start of a mate turn when the inbox requires one. The supervisor executes the turn.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use jiff::Timestamp;
use qd_core::mate::wake::{self, InboxEntry, WakeAction};
use qd_core::mate::{Command, Mate, MateTurn};
use qd_core::names::Seq;
use qd_core::routing::WorkerProfile;
use qd_core::routing::selection::{Availability, SelectionContext};
use qd_core::run::result::Pause;
use qd_system::clock;

use super::inbox::read_inbox;
use super::turn::submit_command;
use crate::config::ConfigFile;
use crate::error::retry_forever;
use crate::quota::Quotas;
use crate::routing::Router;
use crate::store::{Queries, Writer};
use crate::{Home, Result};

/// Interval between quota checks for a paused mate, if the reset time is unknown.
const QUOTA_RECHECK_INTERVAL: Duration = Duration::from_mins(15);
/// Delay after a commit, so that a busy log is not read on every commit.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(50);

/// The next action of the mate's loop.
enum LoopAction {
    Continue,
    /// Wait until the log changes or the given deadline passes.
    Wait(Option<Timestamp>),
}

#[derive(Clone)]
pub(crate) struct MateLoop {
    pub home: Home,
    pub config: Arc<ConfigFile>,
    pub writer: Writer,
    pub queries: Queries,
    pub quotas: Quotas,
}

impl MateLoop {
    pub async fn run(self) {
        let mut head = self.queries.subscribe_head();
        loop {
            head.mark_unchanged();
            let LoopAction::Wait(deadline) = retry_forever(|| self.advance()).await else { continue };
            let timer = OptionFuture::from(deadline.map(clock::sleep_until));
            tokio::select! {
                Ok(()) = head.changed() => tokio::time::sleep(DEBOUNCE_DELAY).await,
                Some(()) = timer => {}
                else => return,
            }
        }
    }

    async fn advance(&self) -> Result<LoopAction> {
        let mate = self.queries.get_home_state()?.mate;
        let now = clock::now();
        let inbox = if wake::can_start_turn(&mate, now) {
            self.list_inbox_entries(mate.delivered_seq).await?
        } else {
            Vec::new()
        };
        let batch_delay = self.config.load_or_default().mate.batch_delay;
        let (purpose, last_inbox_seq) = match wake::plan_wake(&mate, &inbox, batch_delay, now) {
            WakeAction::StartTurn { purpose, last_inbox_seq } => (purpose, last_inbox_seq),
            WakeAction::Wait { until } => return Ok(LoopAction::Wait(until)),
        };
        let command = match self.select_mate_worker(&mate).await {
            Ok((worker, Availability::Ready { slot, .. })) => Command::StartTurn(MateTurn {
                run: mate.last_run.next(),
                last_inbox_seq,
                purpose,
                worker,
                slot,
            }),
            Ok((_, Availability::QuotaExhausted { reason, until })) => Command::Pause(Pause {
                until: until.filter(|until| *until > now).unwrap_or(now + QUOTA_RECHECK_INTERVAL),
                reason,
            }),
            Ok((_, unavailable)) => Command::Fail(unavailable.to_string()),
            Err(error) => Command::Fail(error.format_with_hint()),
        };
        submit_command(&self.writer, command).await;
        Ok(LoopAction::Continue)
    }

    async fn list_inbox_entries(&self, after: Seq) -> Result<Vec<InboxEntry>> {
        let home = self.home.clone();
        let items = self.queries.run(move |log| read_inbox(&home, log, after, None)).await?;
        Ok(items.into_iter().map(|item| item.entry).collect())
    }

    /// Selects the mate's worker. The quota reserve exists to keep the mate available, so it does not apply.
    async fn select_mate_worker(&self, mate: &Mate) -> Result<(WorkerProfile, Availability)> {
        let config = self.config.load_or_default();
        let router = Router::for_home(&self.home, &config);
        let harness = router.find_installed_harness(config.mate.harness.as_ref())?;
        let worker = WorkerProfile {
            model: config.mate.model.clone(),
            effort: config.mate.effort.clone(),
            ..WorkerProfile::new(harness)
        };
        let snapshot = self.quotas.read(false).await?.snapshot;
        let context = SelectionContext {
            last_slot: mate.slot,
            is_forced: mate.is_forced,
            ..SelectionContext::new(&snapshot, clock::now())
        };
        let availability =
            router.assess_availability(&context, &worker, config.resolve_harness(&worker.harness));
        Ok((worker, availability))
    }
}
