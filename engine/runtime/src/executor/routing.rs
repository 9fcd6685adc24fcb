//! Executes the jobs that select a task's routing rule, and the worker for its next turn.

use std::sync::Arc;

use qd_core::names::Class;
use qd_core::policy::dispatch::{Dispatch, get_effective_plan, select_reserve_percent};
use qd_core::policy::rule_source::{RuleSource, select_rule_source};
use qd_core::quota::QuotaSnapshot;
use qd_core::routing::selection::SelectionContext;
use qd_core::routing::{DEFAULT_RULE, RoutingRules, Selector, WorkerProfile};
use qd_core::run::job::RoutingJob;
use qd_core::run::result::{RoutingResult, RunResult, TurnResult};
use qd_core::settings::Harness;
use qd_core::task::{Task, WorkerSession};
use qd_system::clock;

use super::context::JobContext;
use super::reconnect::Reconnector;
use crate::Result;
use crate::config::Config;
use crate::machine::Machine;
use crate::quota::{QuotaCache, Quotas};
use crate::routing::{Resolution, Router, Selection, estimate_duration};
use crate::store::Queries;

const REVIEW_CLASS: &str = "review";

pub(super) struct RoutingContext<'a> {
    pub job: JobContext<'a>,
    pub reconnector: &'a Reconnector<'a>,
    pub config: &'a Config,
    pub quotas: &'a Quotas,
    pub queries: &'a Queries,
    /// The template of the classifier's prompt.
    pub classifier_template: &'a str,
}

/// The quota that is available to a task on its machine.
#[derive(Default)]
struct MachineQuota {
    snapshot: QuotaSnapshot,
    /// Whether every task may use the pool's reserve.
    is_pool_open: bool,
}

pub(super) async fn execute(context: &RoutingContext<'_>, job: &RoutingJob) -> Result<RunResult> {
    match job {
        RoutingJob::Route { class } => Ok(select_rule(context, class.as_ref()).await?.into()),
        RoutingJob::Dispatch { class } => select_worker(context, class.as_ref()).await,
    }
}

/// Records the quota data of `turn` in the cache, before the task can request its next turn.
pub(super) fn record_quota_usage(
    quotas: &Quotas,
    job: &JobContext<'_>,
    class: Option<&Class>,
    worker: &WorkerProfile,
    turn: &TurnResult,
) {
    let Some(session) = job.task.crew.get_session(class) else { return };
    let harness_provider = session.harness.as_ref().and_then(|harness| harness.provider.as_ref());
    if let Some(provider) = worker.provider.as_ref().or(harness_provider) {
        get_quota_cache(quotas, job).record_turn(provider, session.slot, worker.model.as_ref(), turn);
    }
}

async fn select_rule(context: &RoutingContext<'_>, class: Option<&Class>) -> Result<RoutingResult> {
    let router = create_router(context)?;
    let rules = router.load_rules()?.unwrap_or_default();
    match resolve_rule(context, &router, &rules, class).await? {
        Resolution::Routed { mut plan, reason } => {
            if let Some(selector) = &plan.host {
                context.config.validate_host_selector(selector)?;
            }
            if class.is_some_and(|class| class.as_str() == REVIEW_CLASS)
                && let Some(author) = context.job.task.crew.get_session(None)
            {
                plan = plan.for_review(author.current_worker());
            }
            Ok(RoutingResult::Routed { class: class.cloned(), plan, reason })
        }
        Resolution::NeedsDecision { reason } => {
            let rules = rules.names().chain([DEFAULT_RULE.into()]).collect();
            Ok(RoutingResult::RoutingFailed { reason, rules })
        }
    }
}

/// Finds the rule for a step of `class`. Its restrictions apply unless the captain has named it.
async fn resolve_rule(
    context: &RoutingContext<'_>,
    router: &Router<'_>,
    rules: &RoutingRules,
    class: Option<&Class>,
) -> Result<Resolution> {
    let task = context.job.task;
    let select_by_class = |rule: &str, reason: &str| Selection {
        rule: rule.into(),
        reason: reason.into(),
        selector: Selector::Class,
    };
    let selection = match select_rule_source(task, class, rules) {
        RuleSource::Captain { rule } => {
            let plan = router.resolve_plan(rules, rule)?;
            return Ok(Resolution::Routed { plan, reason: "the captain named it".into() });
        }
        RuleSource::AuthorPlan(plan) => {
            let reason = "no rule has the step's class, so the task's own applies".into();
            return Ok(Resolution::Routed { plan: plan.clone(), reason });
        }
        RuleSource::StepClass { rule } => select_by_class(rule, "the step has that class"),
        RuleSource::TaskClass { rule } => select_by_class(rule, "the task has that class"),
        RuleSource::Classifier => {
            let quota_cache = context.quotas.local_cache();
            match router
                .classify_brief(rules, &task.spec.brief, context.classifier_template, quota_cache)
                .await
            {
                Ok(selection) => selection,
                Err(error) => return Ok(Resolution::NeedsDecision { reason: error.message }),
            }
        }
    };
    let snapshot = if rules.has_floor(&selection.rule) {
        context.quotas.read(false).await?.snapshot
    } else {
        QuotaSnapshot::default()
    };
    router.resolve_selection(rules, selection, &snapshot)
}

async fn select_worker(context: &RoutingContext<'_>, class: Option<&Class>) -> Result<RunResult> {
    let task = context.job.task;
    let session = context.job.worker_session(class)?;
    let machine = context.reconnector.connect_machine().await?;
    let router = create_router(context)?.on_machine(&*machine).await?;
    let get_harness = |worker: &WorkerProfile| resolve_harness(context.config, task, session, worker);
    let uses_quota = get_effective_plan(session).candidates.iter().any(|worker| {
        worker.provider.is_some() || get_harness(worker).is_ok_and(|harness| harness.provider.is_some())
    });
    let quota = if uses_quota { read_quota(context, &*machine).await? } else { MachineQuota::default() };

    let is_first_turn = task.turn_count == 0;
    let estimated_duration = if is_first_turn {
        Some(estimate_duration(context.queries, &session.plan, &quota.snapshot).await?)
    } else {
        None
    };
    let now = clock::now();
    let selection = SelectionContext {
        quota: &quota.snapshot,
        now,
        estimated_duration,
        reserve_percent: select_reserve_percent(task, context.config.quota.reserve, quota.is_pool_open),
        forced_slot: task.spec.slot,
        last_slot: session.slot,
        is_forced: task.crew.is_forced(),
    };
    Dispatch::new(&task.crew, session, now)
        .decide(|worker| router.assess_availability(&selection, worker, get_harness(worker)), get_harness)
}

fn create_router<'a>(context: &RoutingContext<'a>) -> Result<Router<'a>> {
    let job = &context.job;
    Router::new(job.home, context.config, &job.delivery_target()?.project, &job.project()?.path)
}

async fn read_quota(context: &RoutingContext<'_>, machine: &dyn Machine) -> Result<MachineQuota> {
    if machine.is_local() {
        let snapshot = context.quotas.read(false).await?.snapshot;
        return Ok(MachineQuota { snapshot, is_pool_open: context.queries.get_home_state()?.is_pool_open });
    }
    let report = get_quota_cache(context.quotas, &context.job).get_report(false, machine).await;
    // The reserve is for the mate, which runs locally, so it does not apply on a host.
    Ok(MachineQuota { snapshot: report.snapshot, is_pool_open: true })
}

fn get_quota_cache(quotas: &Quotas, job: &JobContext<'_>) -> Arc<QuotaCache> {
    let Some(assignment) = &job.target.assignment else { return Arc::clone(quotas.local_cache()) };
    let node = assignment.paths.as_ref().and_then(|paths| paths.node.as_deref());
    quotas.host_cache(&assignment.host, node)
}

/// Resolves the harness of `worker`. One that was removed from `config` keeps the task's saved settings.
fn resolve_harness(
    config: &Config,
    task: &Task,
    session: &WorkerSession,
    worker: &WorkerProfile,
) -> Result<Harness> {
    config.resolve_harness(&worker.harness).or_else(|error| {
        let is_initial_harness =
            task.spec.plan.as_ref().is_some_and(|plan| plan.candidates[0].harness == worker.harness);
        match &task.settings.harness {
            Some(saved) if is_initial_harness && session.current_worker() == worker => Ok(saved.clone()),
            _ => Err(error),
        }
    })
}
