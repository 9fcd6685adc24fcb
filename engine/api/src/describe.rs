//! Human-readable descriptions of events.

use std::time::Duration;

use qd_core::event::{Event, EventEnvelope, HomeEvent, Input, RerunReason, Resource, Transition};
use qd_core::mate::MateEvent;
use qd_core::note::Note;
use qd_core::run::result::{
    Abort, CommandStatus, DelegationResult, ForgeResult, GitResult, HostResult, Progress, RoutingResult,
    RunResult, TaskResult, TurnStatus, WorktreeResult,
};
use qd_core::task::{Lease, QuotaPause, Status};
use qd_core::text::format_list;
use qd_core::workflow::WakeTime;

pub fn describe_event(envelope: &EventEnvelope) -> String {
    match &envelope.event {
        Event::Input(input) => describe_input(input, &envelope.actor.to_string()),
        Event::Progress(Progress::Spawned { pid, .. }) => format!("the worker started, as process {pid}"),
        Event::Progress(Progress::Reported { status, text }) => {
            format!("the worker reports {status}: {text}")
        }
        Event::Progress(Progress::Delivered { steer }) => {
            format!("the worker has the steer of event {steer}")
        }
        Event::RunResult(result) => describe_run_result(result),
        Event::Transition(transition) => describe_transition(transition),
        Event::Home(event) => describe_home_event(event),
        Event::Mate(event) => describe_mate_event(event),
        Event::Note(Note::Noted { text, .. }) => text.replace('\n', " "),
    }
}

fn describe_mate_event(event: &MateEvent) -> String {
    match event {
        MateEvent::MessageSent { text, .. } | MateEvent::MateFailed { reason: text } => text.clone(),
        MateEvent::TurnStarted(mate_turn) => format!("turn {}, on {}", mate_turn.run, mate_turn.worker),
        MateEvent::Replied(turn) => turn.last_message.clone(),
        MateEvent::MatePaused(pause) => pause.reason.clone(),
        MateEvent::Suggested(suggestion) => suggestion.label.clone(),
        MateEvent::Proposed(proposal) => proposal.to_string(),
        MateEvent::ProposalResolved { proposal, is_accepted, answer, .. } => {
            format!("{proposal} {}", qd_core::mate::format_response(*is_accepted, answer.as_deref()))
        }
        MateEvent::MateSpawned { .. }
        | MateEvent::PromptAcknowledged {}
        | MateEvent::MateResumed {}
        | MateEvent::MateInterrupted {}
        | MateEvent::CompactionRequested {}
        | MateEvent::ChatCleared {}
        | MateEvent::SuggestionSent { .. } => String::new(),
    }
}

fn describe_home_event(event: &HomeEvent) -> String {
    match event {
        HomeEvent::WorkflowStored { name, .. } => name.to_string(),
        HomeEvent::WatchRegistered { watch, .. }
        | HomeEvent::WatchStarted { watch, .. }
        | HomeEvent::WatchEnded { watch, failure: None, .. } => watch.to_string(),
        HomeEvent::WatchEnded { watch, failure: Some(failure), .. } => format!("{watch}: {failure}"),
        HomeEvent::WatchToggled { watch, is_enabled } => {
            format!("{watch}: {}", if *is_enabled { "on" } else { "off" })
        }
        HomeEvent::ScheduleFired { schedule, task: Some(task) } => format!("{schedule}: added {task}"),
        HomeEvent::ScheduleRegistered { schedule, .. }
        | HomeEvent::ScheduleRemoved { schedule }
        | HomeEvent::ScheduleFired { schedule, task: None } => schedule.to_string(),
        HomeEvent::PoolChanged { level } => format!("the Claude pool {level}"),
        HomeEvent::PoolOpened {} => "all work may use the reserve".into(),
        HomeEvent::PrFollowed { pr }
        | HomeEvent::PrUnfollowed { pr }
        | HomeEvent::FollowedPrObserved { pr, .. } => pr.to_string(),
    }
}

fn describe_input(input: &Input, actor: &str) -> String {
    match input {
        Input::Briefed(spec) => spec.brief.clone(),
        Input::Reconfigured(_) => "the settings were read".into(),
        Input::Signalled(signal) => format!("`{}`, from the {actor}", signal.name),
        Input::Approved { commit } => format!("the {actor} approved {}", commit.short()),
        Input::Interrupted {} => format!("interrupted by the {actor}"),
        Input::FailedOver { to } => format!("the {actor} moved the work to {to}"),
        Input::Steered { text } | Input::Revised { text } | Input::Answered { text } => text.clone(),
        Input::Held {} => format!("held by the {actor}"),
        Input::Released { .. } => format!("released by the {actor}"),
        Input::CleanRequested { discard: true } => format!("by the {actor}, discarding any work"),
        Input::ResumeRequested {}
        | Input::Relaunched {}
        | Input::LimitOverridden {}
        | Input::Cancelled {}
        | Input::Archived {}
        | Input::CleanRequested { discard: false } => {
            format!("by the {actor}")
        }
        Input::DependencyEnded { task, status } => format!("{task} is {}", Status::from(*status)),
        Input::DependenciesAdded { after } => format!("it waits for {} too", format_list(after)),
        Input::ChildEnded { result, .. } => format!("{} is {}", result.id, Status::from(result.status)),
        Input::Upgraded { state, .. } => {
            format!("the {actor} gave it the workflow's new definition, in {state}")
        }
        Input::PrObserved { snapshot, .. } => format!("at {}", snapshot.head.short()),
        Input::PrUnreadable { reason } => reason.clone(),
        Input::HostAssigned { host } => format!("it runs on `{host}`"),
        Input::ConnectionLost(outage) => outage.reason.clone(),
        Input::Restored {} => "it gets a new worktree on its host".into(),
        Input::ConnectionRestored {} => "the connection is restored".into(),
        Input::HostRecovered { recovery, .. } => recovery.to_string(),
        Input::TimerFired {}
        | Input::Admitted {}
        | Input::TimedOut {}
        | Input::PauseExpired {}
        | Input::PrDeleted {} => String::new(),
    }
}

fn describe_run_result(result: &RunResult) -> String {
    let describe_status = |status: &CommandStatus| match status {
        CommandStatus::Ok => "passed",
        CommandStatus::Failed => "failed",
        CommandStatus::TimedOut => "timed out",
    };
    match result {
        RunResult::Worktree(WorktreeResult::Prepared { commit, .. }) => {
            format!("the worktree is ready, at {}", commit.short())
        }
        RunResult::Task(TaskResult::ChildSpawned { child }) => format!("added the child {child}"),
        RunResult::Host(HostResult::HostConnected(paths)) => paths.node.clone().unwrap_or_default(),
        RunResult::Delegation(DelegationResult::RemoteStatusChanged(remote))
            if remote.activity.is_empty() =>
        {
            format!("it is {} in `{}`", remote.status, remote.state)
        }
        RunResult::Delegation(DelegationResult::RemoteStatusChanged(remote)) => {
            format!("{}: {}", remote.state, remote.activity)
        }
        RunResult::Worktree(WorktreeResult::SetupFinished {}) => "setup passed".into(),
        RunResult::Host(HostResult::Leased(Lease { port: Some(port), name })) => {
            format!("ports from {port}, and the name {name}")
        }
        RunResult::Host(HostResult::Leased(Lease { port: None, name })) => {
            format!("the name {name}, but no ports: all are taken")
        }
        RunResult::Worktree(WorktreeResult::ServicesStarted { .. }) => "the services started".into(),
        RunResult::Worktree(WorktreeResult::ServicesLost {}) => {
            "the services were lost in a machine restart".into()
        }
        RunResult::Worktree(WorktreeResult::ServicesStopped { error }) => {
            error.clone().unwrap_or("the services stopped".into())
        }
        RunResult::Routing(RoutingResult::Routed { plan, reason, .. }) => {
            format!("the rule is `{}`: {reason}", plan.rule.as_deref().unwrap_or("none"))
        }
        RunResult::Routing(RoutingResult::Dispatched { worker, slot, explanation, .. }) => {
            let slot = slot.map_or_default(|slot| format!(", on slot {slot}"));
            let explanation = explanation.as_ref().map_or_default(|explanation| format!(" ({explanation})"));
            format!("the work goes to {worker}{slot}{explanation}")
        }
        RunResult::Routing(RoutingResult::QuotaPaused { pause: QuotaPause { reason, .. }, .. })
        | RunResult::Routing(RoutingResult::RoutingFailed { reason, .. })
        | RunResult::Routing(RoutingResult::HarnessUnavailable { reason, .. }) => reason.clone(),
        RunResult::Routing(RoutingResult::ReserveReached { percent }) => {
            format!("the pool is down to {percent}%")
        }
        RunResult::Worktree(WorktreeResult::TurnEnded(turn)) => {
            let outcome = match turn.status {
                TurnStatus::Completed => "finished",
                TurnStatus::Failed => "failed",
                TurnStatus::Crashed => "crashed",
                TurnStatus::ApiUnavailable => "lost the model's API",
                TurnStatus::Stalled => "stalled",
                TurnStatus::TimedOut => "timed out",
                TurnStatus::Stopped => "was stopped",
                TurnStatus::RateLimited => "met a usage limit",
                TurnStatus::LoggedOut => "was logged out",
                TurnStatus::NeedsPermission => "asked for permission",
            };
            let time = format_duration(turn.duration);
            format!(
                "the worker {outcome} after {time}{}{}",
                if turn.last_message.is_empty() { "" } else { ": " },
                turn.last_message
            )
        }
        RunResult::Worktree(WorktreeResult::CommandEnded { status, .. }) => {
            format!("the command {}", describe_status(status))
        }
        RunResult::Worktree(WorktreeResult::Checked { commit, command, status, .. }) => {
            format!("the check {} on {}: {command}", describe_status(status), commit.short())
        }
        RunResult::Git(GitResult::Committed { range, .. }) => {
            format!("the work is recorded, as {}", range.commit.short())
        }
        RunResult::Worktree(WorktreeResult::Unchanged { .. }) => {
            "there is nothing new in the worktree".into()
        }
        RunResult::Worktree(WorktreeResult::CommitRejected { reason }) => {
            format!("the work could not be committed: {reason}")
        }
        RunResult::Git(GitResult::Signed { from, to }) => {
            format!("{} is signed, as {}", from.short(), to.short())
        }
        RunResult::Worktree(WorktreeResult::CheckedOut { commit }) => commit.short().into(),
        RunResult::Worktree(WorktreeResult::WorktreeModified {}) => {
            "the worktree was modified externally".into()
        }
        RunResult::Worktree(WorktreeResult::WorktreeMissing {}) => "the worktree is missing".into(),
        RunResult::Git(GitResult::TargetConfirmed { tip }) => format!("the target is at {}", tip.short()),
        RunResult::Git(GitResult::Rebased { range, .. }) => {
            format!("rebased onto {}, as {}", range.base.short(), range.commit.short())
        }
        RunResult::Git(GitResult::Conflicted { onto, .. }) => {
            format!("the change conflicts with {}", onto.short())
        }
        RunResult::Git(GitResult::Merged { commit, target }) => {
            format!("merged {} into {target}", commit.short())
        }
        RunResult::Git(GitResult::BranchExported { commit, branch }) => {
            format!("left {} on the branch {branch}", commit.short())
        }
        RunResult::Git(GitResult::Diverged { remote_commit, .. }) => {
            format!("the change conflicts with {}, which someone else pushed", remote_commit.short())
        }
        RunResult::Git(GitResult::RemoteCommitsMerged { remote_commit, .. }) => {
            format!("integrated {}, which someone else pushed", remote_commit.short())
        }
        RunResult::Worktree(WorktreeResult::PrePushHookFinished { commit, status, .. }) => {
            format!("the pre-push hook, if there is one, {} on {}", describe_status(status), commit.short())
        }
        RunResult::Git(GitResult::Pushed { commit, branch }) => {
            format!("pushed {} to {branch}", commit.short())
        }
        RunResult::Forge(ForgeResult::PrOpened { pr, .. }) => format!("opened {pr}"),
        RunResult::Forge(ForgeResult::PrRead(snapshot)) => format!("at {}", snapshot.head.short()),
        RunResult::Forge(ForgeResult::ChecksRerun { jobs }) => {
            format!("failed jobs that run again: {}", jobs.len())
        }
        RunResult::Forge(ForgeResult::CheckLogsFetched { output }) => output.clone(),
        RunResult::Forge(ForgeResult::Enqueued {}) => "joined the merge queue".into(),
        RunResult::Forge(ForgeResult::Dequeued {}) => "left the merge queue".into(),
        RunResult::Deferred(pause) => format!("trying again later: {}", pause.reason),
        RunResult::Task(TaskResult::ReportWritten { path }) => path.display().to_string(),
        RunResult::Worktree(WorktreeResult::CleanupSkipped { reasons }) => reasons.join("; "),
        RunResult::Aborted(Abort::Failed(fault)) => fault.summary.clone(),
        RunResult::Aborted(Abort::Lost {}) => "the run was lost with its runner or the machine".into(),
        RunResult::Git(GitResult::TargetMoved {})
        | RunResult::Forge(ForgeResult::PrUpdated {})
        | RunResult::Worktree(WorktreeResult::Cleaned {})
        | RunResult::Aborted(Abort::Stopped {}) => String::new(),
    }
}

fn describe_transition(transition: &Transition) -> String {
    match transition {
        Transition::Entered { state, cause, .. } => match cause.name() {
            Some(name) => format!("{state}, on `{name}`"),
            None => state.to_string(),
        },
        Transition::Queued { resource: Resource::Workers } => "for a worker".into(),
        Transition::Queued { resource: Resource::Landing(project) } => format!("to land on {project}"),
        Transition::Queued { resource: Resource::Lock(name) } => format!("for the lock `{name}`"),
        Transition::Queued { resource: Resource::Host(host) } => format!("for capacity on `{host}`"),
        Transition::HostAbandoned { to: Some(host) } => format!("it continues on `{host}`"),
        Transition::HostAbandoned { to: None } => "its host will be cleaned up when it reconnects".into(),
        Transition::Started { run, job } => format!("run {run}: {job}"),
        Transition::RerunScheduled { reason } => match reason {
            RerunReason::Released => "after being held",
            RerunReason::Interrupted => "after an interruption",
            RerunReason::CommitRejected { .. } => "after a refused commit",
            RerunReason::ApiUnavailable => "after a wait for the model's API",
            RerunReason::RateLimited => "after a usage limit",
            RerunReason::Steered => "for a steer",
            RerunReason::MissingReport => "for a missing report",
            RerunReason::PermissionDecided { .. } | RerunReason::Retry | RerunReason::Answer { .. } => {
                "after an answer"
            }
        }
        .into(),
        Transition::Merged { commit, target } => format!("merged {} into {target}", commit.short()),
        Transition::SleepStarted { until: WakeTime::After(delay) } => {
            format!("sleeping for {}", format_duration(*delay))
        }
        Transition::SleepStarted { until: WakeTime::At(time) } => format!("sleeping until {time}"),
        Transition::RetryScheduled { outcome, delay } => {
            format!("after `{outcome}`, it tries again in {}", format_duration(*delay))
        }
        Transition::ChildrenPlanned { children } => format!("children: {}", children.len()),
        Transition::BudgetRenewed {} => "the budget is renewed".into(),
        Transition::QuotaResumed {} => "the task resumes".into(),
        Transition::PermissionGranted { request } => request.clone().unwrap_or("all requests".into()),
        Transition::RuleSelected { rule } => rule.clone(),
        Transition::Reassigned { to } => to.to_string(),
        Transition::Retried {} | Transition::ReservationReleased {} => String::new(),
        Transition::DecisionRaised(decision) => decision.to_string(),
        Transition::DependencyWaived { task } => task.to_string(),
        Transition::Ended { status } => Status::from(*status).to_string(),
    }
}

/// Returns whether `event` is relevant only to the engine.
pub fn is_internal(event: &Event) -> bool {
    matches!(
        event,
        Event::Input(Input::Reconfigured(_) | Input::Admitted {})
            | Event::Mate(MateEvent::MateSpawned { .. } | MateEvent::PromptAcknowledged {})
            | Event::Transition(
                Transition::Started { .. } | Transition::Queued { .. } | Transition::ReservationReleased {}
            )
            | Event::RunResult(
                RunResult::Host(HostResult::Leased(_))
                    | RunResult::Host(HostResult::HostConnected(_))
                    | RunResult::Worktree(WorktreeResult::CheckedOut { .. })
                    | RunResult::Git(GitResult::TargetConfirmed { .. })
                    | RunResult::Routing(RoutingResult::Dispatched { explanation: None, .. })
            )
            | Event::Home(
                HomeEvent::WorkflowStored { .. }
                    | HomeEvent::WatchStarted { .. }
                    | HomeEvent::WatchEnded { failure: None, .. }
            )
    )
}

/// Formats `duration` in its two largest units.
pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}
