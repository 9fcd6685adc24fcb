//! The state of watches.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HomeState;
use super::schedules::needs_registration;
use crate::event::{Event, HomeEvent, Note};
use crate::names::{RunId, WatchName};

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// The captain's override. If it is `None`, the script's header applies.
    pub is_enabled: Option<bool>,
    /// The time up to which fire times have been handled. Any number of missed fire times cause one run.
    pub last_fired_at: Timestamp,
    pub last_run: RunId,
    pub is_running: bool,
    pub last_ended_at: Option<Timestamp>,
    /// The reason why the watch is failing, if it is.
    pub failure: Option<String>,
}

/// How a watch's run ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WatchResult {
    #[serde(rename = "printed")]
    Succeeded(String),
    Failed {
        #[serde(rename = "how")]
        reason: String,
        stderr: String,
    },
    /// The run was lost in a machine shutdown, which is not a failure of the script.
    Lost,
}

impl HomeState {
    pub fn needs_watch_registration(&self, watch: &WatchName, now: Timestamp) -> bool {
        needs_registration(self.watches.get(watch).map(|watch| watch.last_fired_at), now)
    }

    pub fn get_watch(&self, name: &WatchName) -> Watch {
        self.watches.get(name).cloned().unwrap_or_default()
    }

    /// Returns the events for a finished watch run. A failure is noted once, as is the recovery.
    pub(super) fn end_watch(&self, watch: WatchName, run: RunId, result: WatchResult) -> Vec<Event> {
        let before = self.get_watch(&watch);
        if !before.is_running || before.last_run != run {
            return Vec::new();
        }
        let mut events = Vec::new();
        let failure = match result {
            WatchResult::Lost => before.failure,
            WatchResult::Succeeded(text) => {
                if before.failure.is_some() {
                    events.push(Note::info("The watch works again."));
                }
                if !text.is_empty() {
                    events.push(Note::info(text));
                }
                None
            }
            WatchResult::Failed { reason, stderr } => {
                if before.failure.is_none() {
                    events.push(Note::failure(format!("The watch failed: {reason}\n{stderr}").trim_end()));
                }
                Some(reason)
            }
        };
        events.push(Event::Home(HomeEvent::WatchEnded { watch, run, failure }));
        events
    }

    /// Returns the state of the watch `name`. A new watch counts its fire times from `now`.
    pub(super) fn get_or_insert_watch(&mut self, name: &WatchName, now: Timestamp) -> &mut Watch {
        self.watches.entry(name.clone()).or_insert_with(|| Watch { last_fired_at: now, ..Watch::default() })
    }
}

impl Watch {
    pub(super) fn on_toggled(&mut self, is_enabled: bool, at: Timestamp) {
        self.is_enabled = Some(is_enabled);
        self.last_fired_at = self.last_fired_at.max(at);
    }

    pub(super) fn on_started(&mut self, run: RunId, at: Timestamp) {
        self.last_run = run;
        self.is_running = true;
        self.last_fired_at = self.last_fired_at.max(at);
    }

    pub(super) fn on_ended(&mut self, failure: Option<String>, at: Timestamp) {
        self.is_running = false;
        self.last_ended_at = Some(at);
        self.failure = failure;
    }
}
