//! Explains which worker a task would be routed to, without creating the task.

use std::sync::Arc;

use qd_api::quota::{Candidate, RouteExplanation};
use qd_api::tasks::NewTask;
use qd_core::routing::selection::SelectionContext;
use qd_core::routing::{WorkerProfile, selection};
use qd_system::clock;

use crate::catalog::builtins::Builtins;
use crate::config::ConfigFile;
use crate::machine::LocalMachine;
use crate::quota::Quotas;
use crate::routing::{Resolution, Router, estimate_duration};
use crate::store::Queries;
use crate::task_creation::{resolve_plan, select_project};
use crate::{Home, Result};

#[derive(Clone)]
pub struct RoutingService {
    pub(crate) home: Home,
    pub(crate) builtins: &'static Builtins,
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) queries: Queries,
    pub(crate) quotas: Quotas,
}

impl RoutingService {
    pub async fn explain_route(&self, new_task: &NewTask) -> Result<RouteExplanation> {
        let config = self.config.load()?;
        let (name, project) = select_project(new_task, &config)?;
        let router = Router::new(&self.home, &config, name, &project.path.0)?;
        let snapshot = self.quotas.local_cache().get_report(false, &LocalMachine).await.snapshot;
        let (plan, reason) = match resolve_plan(new_task, &router)? {
            Some(plan) if new_task.class.is_some() || new_task.harness.is_some() => {
                (plan, "you named it".into())
            }
            Some(plan) => (plan, "no rule was consulted".into()),
            None => {
                let rules = router.load_rules()?.unwrap_or_default();
                let selection = router
                    .classify_brief(
                        &rules,
                        &new_task.brief,
                        self.builtins.route_prompt,
                        self.quotas.local_cache(),
                    )
                    .await?;
                let selected_plan = router.resolve_plan(&rules, &selection.rule)?;
                match router.resolve_selection(&rules, selection, &snapshot)? {
                    Resolution::Routed { plan, reason } => (plan, reason),
                    Resolution::NeedsDecision { reason } => {
                        (selected_plan, format!("you would be asked first. {reason}"))
                    }
                }
            }
        };
        let is_pool_open = self.queries.get_home_state()?.is_pool_open;
        let context = SelectionContext {
            estimated_duration: Some(estimate_duration(&self.queries, &plan, &snapshot).await?),
            reserve_percent: if is_pool_open { 0.0 } else { config.quota.reserve },
            forced_slot: new_task.slot,
            ..SelectionContext::new(&snapshot, clock::now())
        };
        let assess = |worker: &WorkerProfile| {
            router.assess_availability(&context, worker, config.resolve_harness(&worker.harness))
        };
        let (selected, _) = selection::select_worker(&plan, assess);
        let describe = |worker: &WorkerProfile| Candidate {
            worker: worker.clone(),
            availability: assess(worker).to_string(),
            is_selected: worker == selected,
        };
        Ok(RouteExplanation {
            candidates: plan.candidates.iter().map(describe).collect(),
            rule: plan.rule,
            reason,
            strategy: plan.strategy,
        })
    }
}
