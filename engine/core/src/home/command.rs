//! The commands that change the home's state.

use jiff::Timestamp;

use super::WatchResult;
use crate::authorization::Permission;
use crate::forge::{PrObservation, PrRef};
use crate::mate;
use crate::names::{RunId, ScheduleName, TaskId, WatchName};
use crate::principal::Principal;
use crate::quota::PoolLevel;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Registers a new watch. Its fire times are counted from `since`.
    RegisterWatch {
        watch: WatchName,
        since: Timestamp,
    },
    ToggleWatch {
        watch: WatchName,
        is_enabled: bool,
    },
    StartWatch {
        watch: WatchName,
    },
    EndWatch {
        watch: WatchName,
        run: RunId,
        result: WatchResult,
    },
    RegisterSchedule {
        schedule: ScheduleName,
        since: Timestamp,
    },
    /// Removes a schedule that is no longer in the settings. If it is added again, it has no missed runs.
    RemoveSchedule {
        schedule: ScheduleName,
    },
    FireSchedule {
        schedule: ScheduleName,
        added: Result<TaskId, String>,
    },
    Mate(Box<mate::Command>),
    UpdatePoolLevel(PoolLevel),
    OpenPool,
    Follow(PrRef),
    Unfollow(PrRef),
    ObservePr(PrRef, PrObservation),
    /// Records a failure that belongs to no task or watch.
    ReportFailure(String),
}

impl Command {
    pub(super) fn required_permission(&self, actor: &Principal) -> Permission {
        match self {
            Self::Mate(command) => command.required_permission(),
            Self::ToggleWatch { .. } | Self::StartWatch { .. } => Permission::ManageWatches,
            Self::OpenPool => Permission::OpenPool,
            Self::Follow(_) | Self::Unfollow(_) => Permission::FollowPullRequest,
            Self::ObservePr(..) => Permission::ObserveFollowedPullRequest,
            Self::EndWatch { watch, .. } if matches!(actor, Principal::Watch(name) if name == watch) => {
                Permission::EndOwnWatch
            }
            Self::EndWatch { .. }
            | Self::RegisterWatch { .. }
            | Self::RegisterSchedule { .. }
            | Self::RemoveSchedule { .. }
            | Self::FireSchedule { .. }
            | Self::UpdatePoolLevel(_)
            | Self::ReportFailure(_) => Permission::RecordEngineState,
        }
    }
}
