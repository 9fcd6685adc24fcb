//! Starts watches and scheduled tasks when they are due.
//!
//! The loop ticks once a minute, the resolution of a crontab line. Each schedule stores when it last fired,
//! so any number of missed occurrences cause one run.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qd_api::tasks::NewTask;
use qd_core::cron::get_next_minute;
use qd_core::home::Command;
use qd_core::principal::{PR_WATCH, Principal};
use qd_system::clock;

use crate::Result;
use crate::config::{Config, ConfigFile};
use crate::services::pull_requests::PullRequestService;
use crate::services::tasks::TaskService;
use crate::services::watches::WatchService;
use crate::store::{Queries, Writer};

#[derive(Clone)]
pub(crate) struct CronLoop {
    pub config: Arc<ConfigFile>,
    pub writer: Writer,
    pub queries: Queries,
    pub tasks: TaskService,
    pub watches: WatchService,
    pub pull_requests: PullRequestService,
}

impl CronLoop {
    pub async fn run(self) {
        let mut last_tick = clock::now();
        loop {
            let now = clock::now();
            let zone = clock::local_time_zone();
            last_tick = last_tick.min(now);
            for result in [
                self.start_due_watches(last_tick, now, &zone).await,
                self.add_due_tasks(last_tick, now, &zone).await,
            ] {
                if let Err(error) = result {
                    tracing::warn!(%error, "failed to start the due watches or schedules");
                }
            }
            last_tick = now;
            // Not `sleep_until`: if the clock is set back, the next tick must not be delayed.
            tokio::time::sleep(
                get_next_minute(now).duration_since(clock::now()).try_into().unwrap_or_default(),
            )
            .await;
        }
    }

    /// Starts the watches that are due at `now`. A new watch's schedule starts at `last_tick`.
    async fn start_due_watches(&self, last_tick: Timestamp, now: Timestamp, zone: &TimeZone) -> Result<()> {
        let candidates = self.watches.register_watches(last_tick).await?;
        let home_state = self.queries.get_home_state()?;
        for script in candidates.into_iter().filter_map(|candidate| candidate.script.ok()) {
            let watch = home_state.get_watch(&script.name);
            let is_due = script
                .header
                .schedule
                .next_after(watch.last_fired_at, zone)
                .is_some_and(|due_at| due_at <= now);
            if is_due
                && script.is_enabled(&watch)
                && !watch.is_running
                && (script.name.as_str() != PR_WATCH
                    || !self.pull_requests.list_subscriptions().await?.is_empty())
            {
                // A manual run may have started in the meantime, which must not delay the other watches.
                if let Err(error) = self.watches.start_watch(Principal::Engine, &script.name).await {
                    tracing::warn!(watch = %script.name, %error, "failed to start the watch");
                }
            }
        }
        Ok(())
    }

    async fn add_due_tasks(&self, last_tick: Timestamp, now: Timestamp, zone: &TimeZone) -> Result<()> {
        // While the settings are invalid, due schedules stay pending.
        let config = self.config.load()?;
        sync_schedules(&self.writer, &self.queries, &config, last_tick).await?;
        let home_state = self.queries.get_home_state()?;
        for (name, schedule) in &config.schedules {
            let due_at = home_state
                .schedules
                .get(name)
                .and_then(|last_fired_at| schedule.cron.next_after(*last_fired_at, zone));
            let Some(due_at) = due_at.filter(|due_at| *due_at <= now) else { continue };
            // The idempotency key prevents a duplicate task after a crash before `FireSchedule` is logged.
            let new_task =
                NewTask { key: Some(format!("schedule:{name}:{due_at}").parse()?), ..schedule.to_new_task() };
            let added = self
                .tasks
                .add_task(Principal::Schedule, &new_task)
                .await
                .map(|task| task.id)
                .map_err(|error| error.message);
            self.writer
                .send_home_command(Principal::Engine, Command::FireSchedule { schedule: name.clone(), added })
                .await?;
        }
        Ok(())
    }
}

/// Registers the schedules that are new in `config`, starting at `since`, and removes those that it lacks.
pub(super) async fn sync_schedules(
    writer: &Writer,
    queries: &Queries,
    config: &Config,
    since: Timestamp,
) -> Result<()> {
    let home_state = queries.get_home_state()?;
    let new = config
        .schedules
        .keys()
        .filter(|name| home_state.needs_schedule_registration(name, since))
        .map(|name| Command::RegisterSchedule { schedule: name.clone(), since });
    let removed = home_state
        .schedules
        .keys()
        .filter(|name| !config.schedules.contains_key(*name))
        .map(|name| Command::RemoveSchedule { schedule: name.clone() });
    for command in new.chain(removed).collect::<Vec<_>>() {
        writer.send_home_command(Principal::Engine, command).await?;
    }
    Ok(())
}
