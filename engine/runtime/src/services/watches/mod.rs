//! Watches: the captain's scripts, which a runner executes on a schedule. Their output becomes notes.

pub mod discovery;
pub(crate) mod run;
mod state_dir;

use jiff::Timestamp;
use qd_api::watches::WatchView;
use qd_core::home::{Command, Watch};
use qd_core::names::WatchName;
use qd_core::principal::Principal;
use qd_system::clock;

use self::discovery::{WatchFile, WatchScript};
use crate::catalog::builtins::Builtins;
use crate::store::{Queries, Writer};
use crate::{Error, ErrorKind, Home, Result};

impl WatchScript {
    pub(crate) fn is_enabled(&self, watch: &Watch) -> bool {
        watch.is_enabled.unwrap_or(self.header.enabled)
    }
}

#[derive(Clone)]
pub struct WatchService {
    pub(crate) home: Home,
    pub(crate) builtins: &'static Builtins,
    pub(crate) writer: Writer,
    pub(crate) queries: Queries,
}

impl WatchService {
    pub async fn list_watches(&self) -> Result<Vec<WatchView>> {
        let now = clock::now();
        let zone = clock::local_time_zone();
        let watch_files = self.register_watches(now).await?;
        let home_state = self.queries.get_home_state()?;
        let build_view = |WatchFile { name, is_builtin, script }| {
            let watch = script.as_ref().map_or_default(|script| home_state.get_watch(&script.name));
            let active = script.as_ref().ok().filter(|script| script.is_enabled(&watch));
            WatchView {
                name,
                builtin: is_builtin,
                schedule: script.as_ref().ok().map(|script| script.header.schedule.to_string()),
                enabled: active.is_some(),
                next_run: active.and_then(|script| script.header.schedule.next_after(now, &zone)),
                validation_error: script.err(),
                running: watch.is_running,
                last_run: watch.last_ended_at,
                failure: watch.failure,
            }
        };
        Ok(watch_files.into_iter().map(build_view).collect())
    }

    pub async fn set_watch_enabled(
        &self,
        actor: Principal,
        name: &WatchName,
        is_enabled: bool,
    ) -> Result<WatchView> {
        discovery::find_script(&self.home, self.builtins, name)?;
        self.writer
            .send_home_command(actor, Command::ToggleWatch { watch: name.clone(), is_enabled })
            .await?;
        self.get_watch(name).await
    }

    /// Runs watch `name` after any run in progress, and returns once the result is logged.
    pub async fn run_watch(&self, actor: Principal, name: &WatchName) -> Result<WatchView> {
        discovery::find_script(&self.home, self.builtins, name)?;
        let get_state = || Ok::<_, Error>(self.queries.get_home_state()?.get_watch(name));
        loop {
            self.queries.wait_until(|| Ok(!get_state()?.is_running)).await?;
            match self.start_watch(actor.clone(), name).await {
                // Another run has started first.
                Err(error) if error.kind == ErrorKind::Conflict => {}
                result => break result?,
            }
        }
        let run = get_state()?.last_run;
        self.queries
            .wait_until(|| get_state().map(|watch| !watch.is_running || watch.last_run != run))
            .await?;
        self.get_watch(name).await
    }

    async fn get_watch(&self, name: &WatchName) -> Result<WatchView> {
        let found = self.list_watches().await?.into_iter().find(|watch| watch.name == name.as_str());
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("the watch `{name}` no longer exists")))
    }

    /// Lists the watches, and registers each new one with a schedule that starts at `since`.
    pub(crate) async fn register_watches(&self, since: Timestamp) -> Result<Vec<WatchFile>> {
        let watch_files = discovery::list_watch_files(&self.home, self.builtins)?;
        let home_state = self.queries.get_home_state()?;
        // A built-in watch has no missed occurrences until it has run once.
        let schedulable = watch_files
            .iter()
            .filter(|file| !file.is_builtin || home_state.watches.contains_key(file.name.as_str()));
        for script in schedulable.filter_map(|file| file.script.as_ref().ok()) {
            if home_state.needs_watch_registration(&script.name, since) {
                self.writer
                    .send_home_command(
                        Principal::Engine,
                        Command::RegisterWatch { watch: script.name.clone(), since },
                    )
                    .await?;
            }
        }
        Ok(watch_files)
    }

    /// Logs a new run of watch `name`. The supervisor executes it.
    pub(crate) async fn start_watch(&self, actor: Principal, name: &WatchName) -> Result<()> {
        self.writer.send_home_command(actor, Command::StartWatch { watch: name.clone() }).await
    }
}
