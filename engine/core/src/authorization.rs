//! The one table of which principal has which permission. Every authorization check consults it.

use crate::error::CommandError;
use crate::principal::Principal;

/// A class of actions that a principal may be allowed to perform.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Permission {
    /// Read tasks, events and the rest of the home's state.
    Read,
    AddTask,
    /// Name the harness, model, effort or account of a new task, instead of a routing rule.
    ChooseWorker,
    /// Route a new task by a restricted rule without raising a decision.
    UseRestrictedRule,
    /// Add a task that `auto-merge` covers although it does not use the project's delivery workflow.
    AutoMergeAnyWorkflow,
    ForkTask,
    /// Add a task to a second mate's home, or forward a request to it.
    Delegate,
    /// Forward a signal to a second mate's home.
    ForwardSignal,
    SignalTask,
    /// Steer, pause, restart, cancel or clean up a task, and answer its worker's question.
    ControlTask,
    /// Approve or revise a change, or answer any decision other than a worker's question.
    ResolveDecision,
    ReleaseTask,
    /// Let a task continue despite a budget, the reserve or a pause.
    OverrideLimit,
    /// Fail over to a worker that is not a candidate of the task's rule.
    FailOverOutsideRule,
    /// Remove a worktree that has unsaved work.
    DiscardWork,
    UpgradeTask,
    /// Open a session in a task's worktree, or export its branch.
    AccessWorktree,
    /// Start or stop the daemon, and change the home's files.
    AdministerHome,
    /// Log a browser in to the board, view its pages and submit its own forms.
    UseBoard,
    /// Enable, disable or start a watch.
    ManageWatches,
    FollowPullRequest,
    /// Let all tasks use the pool's reserve.
    OpenPool,
    /// Report the state of a task's pull request.
    ObserveTaskPullRequest,
    /// Report the state of a followed pull request, which belongs to no task.
    ObserveFollowedPullRequest,
    /// As a watch, report the result of that watch's run.
    EndOwnWatch,
    /// Record what the engine observes or schedules, such as a turn of the mate.
    RecordEngineState,
    /// Send messages and files to the mate, and resolve its suggestions and proposals.
    DirectMate,
    /// Submit a suggestion or a proposal to the captain.
    Propose,
    /// Submit a permission request as a proposal. Only a harness's own request is shown, so that the
    /// displayed request is the one that is granted.
    ProposePermission,
}

impl Permission {
    pub fn is_granted_to(self, principal: &Principal) -> bool {
        use Principal::{Captain, Engine, Mate, Schedule, Watch, Worker};
        match self {
            Self::Read | Self::ForwardSignal => true,
            Self::AddTask => *principal != Worker,
            Self::ChooseWorker | Self::AutoMergeAnyWorkflow => *principal != Mate,
            Self::UseRestrictedRule => matches!(principal, Captain | Schedule),
            Self::SignalTask => matches!(principal, Captain | Mate | Watch(_)),
            Self::ForkTask | Self::Delegate | Self::ControlTask | Self::Propose => {
                matches!(principal, Captain | Mate)
            }
            Self::ResolveDecision
            | Self::ReleaseTask
            | Self::OverrideLimit
            | Self::FailOverOutsideRule
            | Self::DiscardWork
            | Self::UpgradeTask
            | Self::AccessWorktree
            | Self::AdministerHome
            | Self::UseBoard
            | Self::DirectMate => *principal == Captain,
            Self::ManageWatches | Self::FollowPullRequest | Self::OpenPool => {
                matches!(principal, Captain | Engine)
            }
            Self::ObserveTaskPullRequest => principal.is_pr_watch() || *principal == Engine,
            Self::ObserveFollowedPullRequest => principal.is_pr_watch(),
            Self::EndOwnWatch => matches!(principal, Watch(_)),
            Self::RecordEngineState => *principal == Engine,
            Self::ProposePermission => false,
        }
    }
}

/// Fails with [`CommandError::Forbidden`] unless `principal` has `permission`.
pub fn authorize(principal: &Principal, permission: Permission) -> Result<(), CommandError> {
    if permission.is_granted_to(principal) { Ok(()) } else { Err(CommandError::Forbidden(principal.clone())) }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    /// The principals of the columns, then one row for each permission. `x` means granted.
    const EXPECTED_TABLE: &str = "
        permission                    captain mate worker watch:ci watch:pr-watch schedule engine
        read                          x       x    x      x        x              x        x
        add-task                      x       x    -      x        x              x        x
        choose-worker                 x       -    x      x        x              x        x
        use-restricted-rule           x       -    -      -        -              x        -
        auto-merge-any-workflow       x       -    x      x        x              x        x
        fork-task                     x       x    -      -        -              -        -
        delegate                      x       x    -      -        -              -        -
        forward-signal                x       x    x      x        x              x        x
        signal-task                   x       x    -      x        x              -        -
        control-task                  x       x    -      -        -              -        -
        resolve-decision              x       -    -      -        -              -        -
        release-task                  x       -    -      -        -              -        -
        override-limit                x       -    -      -        -              -        -
        fail-over-outside-rule        x       -    -      -        -              -        -
        discard-work                  x       -    -      -        -              -        -
        upgrade-task                  x       -    -      -        -              -        -
        access-worktree               x       -    -      -        -              -        -
        administer-home               x       -    -      -        -              -        -
        use-board                     x       -    -      -        -              -        -
        manage-watches                x       -    -      -        -              -        x
        follow-pull-request           x       -    -      -        -              -        x
        open-pool                     x       -    -      -        -              -        x
        observe-task-pull-request     -       -    -      -        x              -        x
        observe-followed-pull-request -       -    -      -        x              -        -
        end-own-watch                 -       -    -      x        x              -        -
        record-engine-state           -       -    -      -        -              -        x
        direct-mate                   x       -    -      -        -              -        -
        propose                       x       x    -      -        -              -        -
        propose-permission            -       -    -      -        -              -        -
    ";

    #[test]
    fn grants_match_the_table() {
        let rows: Vec<Vec<&str>> =
            EXPECTED_TABLE.trim().lines().map(|line| line.split_whitespace().collect()).collect();
        let (header, rows) = rows.split_first().unwrap();
        assert_eq!(rows.len(), Permission::VARIANTS.len(), "every permission needs one row");
        for (permission, row) in Permission::VARIANTS.iter().zip(rows) {
            assert_eq!(row[0], permission.to_string());
            for column in 1..header.len() {
                let principal: Principal = header[column].parse().unwrap();
                let is_granted = authorize(&principal, *permission).is_ok();
                assert_eq!(is_granted, row[column] == "x", "`{permission}` for `{principal}`");
            }
        }
    }
}
