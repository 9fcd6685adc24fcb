//! The parsers, on the real tools' output for fictitious accounts in `samples/`.

use std::assert_matches;
use std::time::Duration;

use jiff::Timestamp;
use qd_core::names::{Provider, Slot};
use qd_core::quota::{PoolLevel, QuotaScope, QuotaSnapshot, QuotaStatus, Runway};
use qd_core::routing::WorkerProfile;
use qd_core::routing::selection::{Availability, QuotaSource, SelectionContext};

use super::{axi, swap};

/// The time at which the reports in `samples/` were generated.
const NOW: Timestamp = Timestamp::constant(1_788_782_400, 0);

fn read_fixture(path: &str) -> String {
    std::fs::read_to_string(format!("{}/src/quota/samples/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn get_status(quota: &QuotaSnapshot, provider: &str, model: Option<&str>, slot: Option<u32>) -> QuotaStatus {
    quota.get_status(QuotaScope { provider: &provider.parse().unwrap(), model }, slot.map(Slot), NOW)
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

fn load_axi_report(name: &str) -> QuotaSnapshot {
    QuotaSnapshot {
        samples: axi::parse_report(&read_fixture(&format!("quota-axi/{name}.json"))).unwrap(),
        accounts: Vec::new(),
    }
}

fn load_swap_files(name: &str) -> QuotaSnapshot {
    // The `legacy-unversioned` fixture has only a cache file.
    let sequence_fixture = name.replace("legacy-unversioned", "healthy");
    swap::parse_files(
        &read_fixture(&format!("claude-swap/{sequence_fixture}/sequence.json")),
        &read_fixture(&format!("claude-swap/{name}/cache/usage.json")),
        NOW,
    )
    .unwrap()
}

#[test]
fn parses_runways_from_quota_axi_reports() {
    use Runway::{Exhausted, Seconds, ThroughReset, Unknown};
    for (name, expected) in [
        ("healthy", [ThroughReset; 3]),
        ("healthy.full", [ThroughReset; 3]),
        ("projected-exhaustion", [Seconds(2700), Seconds(2700), Seconds(86_400)]),
        ("exhausted", [Exhausted; 3]),
        ("fable-exhausted", [ThroughReset, Exhausted, ThroughReset]),
        ("idle-five-hour", [ThroughReset, ThroughReset, Unknown]),
        ("unknown-window", [Unknown; 3]),
        ("stale-and-auth-required", [Unknown; 3]),
        ("all-failed-exit1", [Unknown; 3]),
        ("schema6-multi-account.handmade", [ThroughReset, ThroughReset, Unknown]),
    ] {
        let scopes = [("claude", None), ("claude", Some("claude-fable-5")), ("codex", None)];
        assert_eq!(
            scopes.map(|(provider, model)| get_status(&load_axi_report(name), provider, model, None).runway),
            expected,
            "{name}"
        );
    }
    assert_eq!(get_status(&load_axi_report("idle-five-hour"), "claude", None, None).spend_priority, None);
}

#[test]
fn runway_is_compared_with_estimated_duration() {
    let quota = load_axi_report("projected-exhaustion");
    assert_matches!(
        check_availability(&create_context(&quota), &create_worker("claude", "")),
        Availability::QuotaExhausted { .. }
    );
    assert_matches!(
        check_availability(&create_context(&quota), &create_worker("codex", "")),
        Availability::Ready { .. }
    );
}

#[test]
fn claude_swap_list_and_files_give_same_quota_and_slot() {
    for (name, general, fable, expected_slot, level) in [
        ("healthy", [65, 48, 88], [65, 39, 88], 3, PoolLevel::Healthy),
        ("one-exhausted", [65, 0, 88], [65, 0, 88], 3, PoolLevel::Healthy),
        ("one-disabled", [65, 48, 88], [65, 39, 88], 1, PoolLevel::Healthy),
        ("below-reserve", [7, 0, 4], [7, 0, 0], 1, PoolLevel::BelowReserve),
        ("all-exhausted", [0, 0, 0], [0, 0, 0], 1, PoolLevel::Exhausted),
    ] {
        for quota in [
            load_swap_files(name),
            swap::parse_list(&read_fixture(&format!("claude-swap/{name}/list.json")), NOW).unwrap(),
        ] {
            let headroom = |model| {
                [1, 2, 3].map(|slot| {
                    get_status(&quota, "claude", model, Some(slot)).percent_remaining.unwrap() as u8
                })
            };
            assert_eq!(headroom(None), general, "{name}");
            assert_eq!(headroom(Some("fable")), fable, "{name}");
            let pool =
                quota.get_pool(QuotaScope { provider: &Provider::claude(), model: None }, NOW).unwrap();
            assert_eq!(pool.select_slot(None), Some(Slot(expected_slot)), "{name}");
            assert_eq!(quota.pool_level(10.0, NOW), Some(level), "{name}");
        }
    }
}

#[test]
fn exhausted_pool_resets_when_first_slot_is_fully_usable() {
    let quota = load_swap_files("all-exhausted");
    let Availability::QuotaExhausted { until, .. } =
        check_availability(&create_context(&quota), &create_worker("claude", ""))
    else {
        panic!("expected `QuotaExhausted`")
    };
    assert!(until.is_some() && until == get_status(&quota, "claude", None, Some(2)).resets_at);
}

#[test]
fn stale_samples_do_not_block_and_unusable_slot_cannot_be_forced() {
    for name in ["stale", "legacy-unversioned"] {
        assert_eq!(load_swap_files(name).pool_percent(NOW), None, "{name}");
        assert_matches!(
            check_availability(&create_context(&load_swap_files(name)), &create_worker("claude", "")),
            Availability::Ready { slot: Some(Slot(1)), .. }
        );
    }
    for name in ["stale", "one-disabled"] {
        let quota = load_swap_files(name);
        let forced = |slot| {
            check_availability(
                &SelectionContext { forced_slot: Some(Slot(slot)), ..create_context(&quota) },
                &create_worker("claude", ""),
            )
        };
        assert_matches!(
            (forced(2), forced(3)),
            (Availability::Ready { slot: Some(Slot(2)), .. }, Availability::Unavailable { .. }),
            "{name}"
        );
    }
}
