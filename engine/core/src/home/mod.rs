//! The state that belongs to no task: watches, schedules, the Claude pool, the mate and followed pull
//! requests.

mod command;
mod followed_prs;
mod schedules;
mod watches;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::command::Command;
pub use self::followed_prs::FollowedPr;
pub use self::watches::{Watch, WatchResult};
use crate::authorization::authorize;
use crate::error::CommandError;
use crate::event::{Event, EventEnvelope, HomeEvent, Note};
use crate::forge::PrRef;
use crate::mate::Mate;
use crate::names::{ScheduleName, WatchName};
use crate::principal::Principal;
use crate::quota::PoolLevel;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HomeState {
    pub watches: BTreeMap<WatchName, Watch>,
    /// For each schedule, the time up to which its fire times have been handled.
    pub schedules: BTreeMap<ScheduleName, Timestamp>,
    pub followed_prs: BTreeMap<PrRef, FollowedPr>,
    pub pool_level: PoolLevel,
    /// Whether the captain has allowed all tasks to use the reserve.
    pub is_pool_open: bool,
    pub mate: Mate,
}

impl HomeState {
    /// Validates `command` and returns its events. A stale or no-op command has none.
    pub fn decide(&self, actor: &Principal, command: Command) -> Result<Vec<Event>, CommandError> {
        authorize(actor, command.required_permission(actor))?;
        let emit_if = |condition: bool, event| if condition { vec![Event::Home(event)] } else { Vec::new() };
        Ok(match command {
            Command::RegisterWatch { watch, since } => emit_if(
                self.needs_watch_registration(&watch, since),
                HomeEvent::WatchRegistered { watch, since },
            ),
            Command::ToggleWatch { watch, is_enabled } => emit_if(
                self.get_watch(&watch).is_enabled != Some(is_enabled),
                HomeEvent::WatchToggled { watch, is_enabled },
            ),
            Command::StartWatch { watch } => match self.get_watch(&watch) {
                Watch { is_running: true, .. } => return Err(CommandError::WatchIsRunning),
                Watch { last_run, .. } => {
                    vec![Event::Home(HomeEvent::WatchStarted { watch, run: last_run.next() })]
                }
            },
            Command::EndWatch { watch, run, result } => self.end_watch(watch, run, result),
            Command::RegisterSchedule { schedule, since } => emit_if(
                self.needs_schedule_registration(&schedule, since),
                HomeEvent::ScheduleRegistered { schedule, since },
            ),
            Command::RemoveSchedule { schedule } => {
                emit_if(self.schedules.contains_key(&schedule), HomeEvent::ScheduleRemoved { schedule })
            }
            Command::FireSchedule { schedule, added } => schedules::fire_schedule(schedule, added),
            Command::Mate(command) => {
                self.mate.decide(actor, *command)?.into_iter().map(Event::Mate).collect()
            }
            Command::UpdatePoolLevel(level) => {
                emit_if(self.pool_level != level, HomeEvent::PoolChanged { level })
            }
            Command::OpenPool => {
                emit_if(self.pool_level != PoolLevel::Healthy && !self.is_pool_open, HomeEvent::PoolOpened {})
            }
            Command::Follow(pr) => {
                emit_if(!self.followed_prs.contains_key(&pr), HomeEvent::PrFollowed { pr })
            }
            Command::Unfollow(pr) if !self.followed_prs.contains_key(&pr) => {
                return Err(CommandError::NotFollowed);
            }
            Command::Unfollow(pr) => vec![Event::Home(HomeEvent::PrUnfollowed { pr })],
            Command::ObservePr(pr, observation) => self.observe_pr(pr, observation),
            Command::ReportFailure(text) => vec![Note::failure(text)],
        })
    }

    pub fn apply(&mut self, envelope: &EventEnvelope) {
        if let Event::Mate(event) = &envelope.event {
            self.mate.apply(event, envelope.seq, envelope.at);
        }
        let Event::Home(event) = &envelope.event else { return };
        let at = envelope.at;
        match event {
            HomeEvent::WatchRegistered { watch, since } => {
                self.get_or_insert_watch(watch, at).last_fired_at = *since;
            }
            HomeEvent::WatchToggled { watch, is_enabled } => {
                self.get_or_insert_watch(watch, at).on_toggled(*is_enabled, at);
            }
            HomeEvent::WatchStarted { watch, run } => {
                self.get_or_insert_watch(watch, at).on_started(*run, at);
            }
            HomeEvent::WatchEnded { watch, failure, .. } => {
                self.get_or_insert_watch(watch, at).on_ended(failure.clone(), at);
            }
            HomeEvent::ScheduleRegistered { schedule, since } => {
                self.schedules.insert(schedule.clone(), *since);
            }
            HomeEvent::ScheduleFired { schedule, .. } => {
                self.schedules.insert(schedule.clone(), at);
            }
            HomeEvent::ScheduleRemoved { schedule } => {
                self.schedules.remove(schedule);
            }
            HomeEvent::PoolChanged { level } => {
                self.pool_level = *level;
                self.is_pool_open &= *level != PoolLevel::Healthy;
            }
            HomeEvent::PoolOpened {} => self.is_pool_open = true,
            HomeEvent::PrFollowed { pr } => {
                self.followed_prs.insert(pr.clone(), FollowedPr::default());
            }
            HomeEvent::PrUnfollowed { pr } => {
                self.followed_prs.remove(pr);
            }
            HomeEvent::FollowedPrObserved { pr, snapshot, seen_comment_ids } => {
                let followed = self.followed_prs.entry(pr.clone()).or_default();
                followed.snapshot = Some(snapshot.clone());
                followed.seen_comment_ids.extend(seen_comment_ids.iter().cloned());
            }
            // Workflows have their own projection.
            HomeEvent::WorkflowStored { .. } => {}
        }
    }
}
