//! Quota formulas, and worker selection within a routing rule.

use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use qd_core::names::Provider;
use qd_core::quota::{
    QuotaSample, QuotaScope, QuotaSnapshot, QuotaStatus, Runway, SampleSource, Window, model_name,
};
use qd_core::routing::selection::{Availability, QuotaSource, SelectionContext, select_worker};
use qd_core::routing::{RoutingPlan, SelectionStrategy, WorkerProfile};

/// The time at which the reports in `samples/` were generated.
const NOW: Timestamp = Timestamp::constant(1_788_782_400, 0);

fn read_fixture(path: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/core/samples/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn create_context(quota: &QuotaSnapshot) -> SelectionContext<'_> {
    SelectionContext {
        quota,
        now: NOW,
        estimated_duration: Some(Duration::from_secs(3600)),
        reserve_percent: 10.0,
        forced_slot: None,
        last_slot: None,
        is_forced: false,
    }
}

fn create_worker(harness: &str, model: &str) -> WorkerProfile {
    WorkerProfile {
        model: model.parse().ok(),
        provider: harness.parse().ok(),
        ..WorkerProfile::new(harness.parse().unwrap())
    }
}

fn check_availability(context: &SelectionContext<'_>, worker: &WorkerProfile) -> Availability {
    context.check_availability(worker, &QuotaSource { provider: None, is_pooled: true })
}

#[test]
fn formulas_match_published_values() {
    let vectors: serde_json::Value =
        serde_json::from_str(&read_fixture("quota-axi/formula-vectors.json")).unwrap();
    let window = |value: &serde_json::Value| Window {
        percent_used: value["percentUsed"].as_f64().unwrap(),
        resets_at: value["resetsAt"].as_str().map(|at| at.parse().unwrap()),
        seconds: value["windowSeconds"].as_u64().unwrap(),
    };
    for case in vectors["cases"].as_array().unwrap() {
        let status = QuotaStatus::from_windows(
            &case["windows"].as_array().unwrap().iter().map(window).collect::<Vec<_>>(),
            NOW,
        );
        let runway = match case["runway"]["status"].as_str().unwrap() {
            "exhausted_now" => Runway::Exhausted,
            "through_reset" => Runway::ThroughReset,
            _ => case["runway"]["usableRunwaySeconds"].as_u64().map_or(Runway::Unknown, Runway::Seconds),
        };
        assert_eq!(status.runway, runway, "{case}");
        assert_eq!(status.spend_priority, case["selection"]["spendPriority"].as_f64(), "{case}");
    }
}

fn provider_strategy() -> impl Strategy<Value = &'static str> {
    proptest::sample::select(&["claude", "codex", "cursor"][..])
}

fn sample_strategy() -> impl Strategy<Value = QuotaSample> {
    (provider_strategy(), proptest::option::of(Just("fable".to_owned())), 0..130u8, -9000..20_000i64)
        .prop_map(|(provider, model, used, reset)| {
            let window = Window {
                percent_used: used.into(),
                resets_at: Some(NOW + jiff::SignedDuration::from_secs(reset)),
                seconds: Window::FIVE_HOURS_SECONDS,
            };
            QuotaSample {
                provider: provider.parse().unwrap(),
                slot: None,
                model,
                source: SampleSource::Stream,
                read_at: NOW,
                status: QuotaStatus::from_windows(&[window], NOW),
            }
        })
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn selected_worker_is_in_plan_and_default_strategy_ignores_quota(
        gauges in proptest::collection::vec(sample_strategy(), 0..6),
        candidates in proptest::collection::vec((provider_strategy(), proptest::sample::select(&["fable", "other"][..])), 1..5),
    ) {
        let readings = QuotaSnapshot { samples: gauges, accounts: Vec::new() };
        let candidates: Vec<_> = candidates.into_iter().map(|(harness, model)| create_worker(harness, model)).collect();
        let assess = |worker: &WorkerProfile| check_availability(&create_context(&readings), worker);
        let first_ready = candidates.iter().find(|worker| matches!(assess(worker), Availability::Ready { .. }));
        for select in [SelectionStrategy::First, SelectionStrategy::InOrder, SelectionStrategy::QuotaBalanced] {
            let plan = RoutingPlan { rule: None, candidates: candidates.clone(), strategy: select, host: None };
            let (chosen, fitness) = select_worker(&plan, assess);
            assert!(candidates.contains(chosen));
            match (select, first_ready) {
                (SelectionStrategy::First, _) => assert_eq!(chosen, &candidates[0]),
                (SelectionStrategy::InOrder, Some(ready)) => assert_eq!(chosen, ready),
                _ => assert_eq!(matches!(fitness, Availability::Ready { .. }), first_ready.is_some()),
            }
        }
    }
}

#[test]
fn model_rate_limit_blocks_only_that_model_until_turn_completes() {
    let provider = Provider::claude();
    for limited_model in ["", "fable"] {
        let mut quota = QuotaSnapshot::default();
        let limited = create_worker("claude", limited_model);
        let name = model_name(limited.model.as_ref());
        quota.record(QuotaSample {
            provider: provider.clone(),
            slot: None,
            model: Some(name.into()),
            source: SampleSource::RateLimitError,
            read_at: NOW,
            status: QuotaStatus::exhausted(NOW + Duration::from_secs(86_400)),
        });
        let is_ready = |quota: &QuotaSnapshot, value| {
            matches!(check_availability(&create_context(quota), value), Availability::Ready { .. })
        };
        let other = create_worker("claude", "haiku");
        quota.clear_rate_limits(QuotaScope { provider: &provider, model: Some("haiku") }, None);
        assert!(!is_ready(&quota, &limited) && is_ready(&quota, &other));
        quota.clear_rate_limits(QuotaScope { provider: &provider, model: Some(name) }, None);
        assert!(is_ready(&quota, &limited));
    }
}
