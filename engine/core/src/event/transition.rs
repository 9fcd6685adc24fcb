//! The events that the state machine derives.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::cause::Cause;
use crate::decision::Decision;
use crate::names::{
    Branch, Class, Commit, EventName, HostName, LockName, ProjectName, RunId, StateName, TaskId, VariableName,
};
use crate::routing::WorkerProfile;
use crate::run::job::Job;
use crate::schema::DurationSchema;
use crate::status::TerminalStatus;
use crate::task_spec::ChildEntry;
use crate::text::Text;
use crate::workflow::WakeTime;

/// A state change that the state machine derived from earlier events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Transition {
    Entered {
        state: StateName,
        cause: Cause,
        #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
        #[schemars(with = "Option<DurationSchema>")]
        timeout: Option<Duration>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_agent_step: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        class: Option<Class>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lock: Option<LockName>,
        /// The result name under which the previous state stores `cause`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        result: Option<VariableName>,
    },
    #[serde(rename = "slept")]
    #[strum(serialize = "slept")]
    SleepStarted {
        until: WakeTime,
    },
    /// The step ended with `outcome` and runs again after `delay`.
    #[serde(rename = "backed-off")]
    #[strum(serialize = "backed-off")]
    RetryScheduled {
        outcome: EventName,
        #[serde(with = "humantime_serde")]
        #[schemars(with = "DurationSchema")]
        delay: Duration,
    },
    #[serde(rename = "planned")]
    #[strum(serialize = "planned")]
    ChildrenPlanned {
        children: Vec<ChildEntry>,
    },
    /// The captain renewed the budget in full.
    BudgetRenewed {},
    Queued {
        #[serde(rename = "lane")]
        resource: Resource,
    },
    QuotaResumed {},
    /// The captain allowed `request`, or all permission requests if it is `None`.
    #[serde(rename = "granted")]
    #[strum(serialize = "granted")]
    PermissionGranted {
        request: Option<String>,
    },
    /// The captain selected the routing rule.
    #[serde(rename = "rule-named")]
    #[strum(serialize = "rule-named")]
    RuleSelected {
        rule: String,
    },
    /// The captain selected another of the rule's candidates.
    Reassigned {
        to: WorkerProfile,
    },
    /// The task abandons an unreachable host. Unless it has ended, it continues on `to` from its recorded
    /// commit.
    #[serde(rename = "moved")]
    #[strum(serialize = "moved")]
    HostAbandoned {
        to: Option<HostName>,
    },
    /// The task released its reservation before a long wait.
    #[serde(rename = "yielded")]
    #[strum(serialize = "yielded")]
    ReservationReleased {},
    /// The pull request was merged, by the engine or externally.
    Merged {
        commit: Commit,
        target: Branch,
    },
    /// An effect is about to start.
    Started {
        run: RunId,
        job: Job,
    },
    /// The state's step will run again.
    #[serde(rename = "repeated")]
    #[strum(serialize = "repeated")]
    RerunScheduled {
        reason: RerunReason,
    },
    /// The operation that failed before the step could run or be evaluated will be retried.
    Retried {},
    DecisionRaised(Decision),
    DependencyWaived {
        task: TaskId,
    },
    Ended {
        #[serde(rename = "ending")]
        status: TerminalStatus,
    },
}

/// A resource that a limited number of tasks may hold concurrently.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    /// Running an agent step. The capacity is `max-workers`.
    Workers,
    /// Running an agent step on this host, up to its capacity. A task without a host may specify a label.
    Host(HostName),
    /// Landing on this project. The capacity is 1.
    Landing(ProjectName),
    /// Being in a state that declares this lock. The capacity is 1.
    Lock(LockName),
}

/// Why a step runs again. The reason is included in the worker's prompt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum RerunReason {
    /// The captain held the task during a turn.
    Released,
    /// The run crashed, stalled or was lost.
    #[serde(rename = "cut-short")]
    Interrupted,
    #[serde(rename = "commit-refused")]
    CommitRejected {
        reason: Text,
    },
    /// The model API failed, so the next turn is delayed.
    #[serde(rename = "unserved")]
    ApiUnavailable,
    /// The last turn hit a usage limit.
    #[serde(rename = "limited")]
    RateLimited,
    /// A steer arrived too late for the last turn.
    Steered,
    /// The last turn made a change but no final report, on a harness that requires one.
    MissingReport,
    /// The captain allowed or denied a permission request.
    #[serde(rename = "ruled")]
    PermissionDecided {
        request: Text,
        is_allowed: bool,
    },
    /// The captain answered `retry`.
    Retry,
    Answer {
        text: Text,
    },
}
