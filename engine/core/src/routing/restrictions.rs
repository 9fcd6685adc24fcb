//! The keys that limit when a rule applies without the captain: `approval`, `min_confidence` and `floor`.

use jiff::Timestamp;
use serde::Deserialize;

use super::{DEFAULT_RULE, RoutingPlan, RoutingRules, WorkerProfile};
use crate::names::Provider;
use crate::quota::{QuotaScope, QuotaSnapshot};
use crate::text::format_list;

/// Who must approve a rule before it applies.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Approval {
    Captain,
}

/// The quota that must remain for a rule or a candidate to be used.
#[derive(Debug, Deserialize)]
pub(super) struct Floor {
    /// On a candidate, the default is the provider whose quota it spends.
    provider: Option<Provider>,
    /// `all_models`, which is the default, or `model:NAME`.
    scope: Option<String>,
    min_percent: f64,
}

/// What selected a rule, where the captain did not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selector {
    Classifier,
    /// A workflow, the mate or a watch named its class.
    Class,
}

/// The quota that floors are compared with.
pub struct QuotaContext<'a> {
    pub readings: &'a QuotaSnapshot,
    pub now: Timestamp,
    /// Returns the provider of a worker's harness.
    pub get_harness_provider: &'a dyn Fn(&WorkerProfile) -> Option<Provider>,
}

/// What a rule's restrictions allow.
#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// The plan, without the candidates that are below their floors. `remarks` name what was left out.
    Allowed {
        plan: RoutingPlan,
        remarks: Vec<String>,
    },
    UseDefault {
        reason: String,
    },
    NeedsDecision {
        reason: String,
    },
}

impl Floor {
    /// Returns the remaining percentage in this floor's scope, or `None` if it is unknown.
    fn get_remaining_percent(
        &self,
        default_provider: Option<Provider>,
        quota: &QuotaContext<'_>,
    ) -> Option<f64> {
        let provider = self.provider.clone().or(default_provider)?;
        let model = match self.scope.as_deref() {
            None | Some("all_models") => None,
            Some(scope) => Some(scope.strip_prefix("model:")?),
        };
        let need = QuotaScope { provider: &provider, model };
        match quota.readings.get_pool(need, quota.now) {
            Some(pool) => pool.combined_status().percent_remaining,
            None => quota.readings.get_status(need, None, quota.now).percent_remaining,
        }
    }
}

impl RoutingRules {
    /// Whether the rule `name` or one of its candidates has a `floor`.
    pub fn has_floor(&self, name: &str) -> bool {
        self.find_rule(name).is_some_and(|rule| rule.floor.is_some())
            || self.find_profiles(name).iter().any(|profile| profile.floor.is_some())
    }

    /// Whether any restriction applies to the rule `name` when it is selected by its class.
    pub fn is_restricted(&self, name: &str) -> bool {
        self.has_floor(name) || self.find_rule(name).is_some_and(|rule| rule.approval.is_some())
    }

    /// Applies the restrictions of the rule that `plan` was made from.
    pub fn admit_plan(&self, plan: RoutingPlan, selector: Selector, quota: &QuotaContext<'_>) -> Admission {
        let name = plan.rule.clone().unwrap_or_else(|| DEFAULT_RULE.into());
        let Some(rule) = self.find_rule(&name) else {
            return self.apply_candidate_floors(&name, plan, quota);
        };
        let require_decision = |cause: &str| Admission::NeedsDecision {
            reason: format!("The rule `{name}` was selected, but {cause}. Answer `{name}` to use it."),
        };
        if rule.approval.is_some() {
            return require_decision("its `approval` is `captain`");
        }
        if let Some(floor) = &rule.floor {
            match floor.get_remaining_percent(None, quota) {
                None => return require_decision("the quota that its `floor` names is unknown"),
                Some(percent) if percent < floor.min_percent => {
                    let reason = format!(
                        "the rule `{name}` has a `floor` of {}%, and {percent:.0}% remains",
                        floor.min_percent
                    );
                    return Admission::UseDefault { reason };
                }
                Some(_) => {}
            }
        }
        if selector == Selector::Classifier && rule.min_confidence.is_some_and(|minimum| minimum > 0.0) {
            return require_decision("it has a `min_confidence`, and the classifier reports no confidence");
        }
        let mut admission = self.apply_candidate_floors(&name, plan, quota);
        let ignored_keys =
            format_list(rule.other_keys.keys().filter(|key| *key != "why" && !key.starts_with('_')));
        if let Admission::Allowed { remarks, .. } = &mut admission
            && !ignored_keys.is_empty()
        {
            remarks.push(format!("ignored keys: {ignored_keys}"));
        }
        admission
    }

    /// Removes from `plan` each candidate that is below its `floor`. One whose quota is unknown stays, with a remark.
    fn apply_candidate_floors(
        &self,
        name: &str,
        mut plan: RoutingPlan,
        quota: &QuotaContext<'_>,
    ) -> Admission {
        let mut remarks = Vec::new();
        for profile in self.find_profiles(name) {
            let Some(floor) = &profile.floor else { continue };
            let worker = &profile.worker;
            let provider = worker.provider.clone().or_else(|| (quota.get_harness_provider)(worker));
            match floor.get_remaining_percent(provider, quota) {
                None => remarks.push(format!("the quota for the `floor` of {worker} is unknown")),
                Some(percent) if percent < floor.min_percent => {
                    remarks.push(format!(
                        "{worker} has a `floor` of {}%, and {percent:.0}% remains",
                        floor.min_percent
                    ));
                    plan.candidates.retain(|candidate| candidate != worker);
                }
                Some(_) => {}
            }
        }
        if plan.candidates.is_empty() {
            let reason = format!(
                "The rule `{name}` was selected, but has no candidate left: {}. Answer `{name}` to use it.",
                remarks.join("; ")
            );
            return Admission::NeedsDecision { reason };
        }
        Admission::Allowed { plan, remarks }
    }
}
