//! Parses claude-swap's data: the output of `cswap list --json`, or its two files that hold no credentials.

use std::collections::BTreeMap;

use jiff::Timestamp;
use qd_core::names::{Provider, Slot};
use qd_core::quota::{Account, QuotaSample, QuotaSnapshot, QuotaStatus, SampleSource, Window};
use serde::Deserialize;

use super::parse_error::{ParseError, parse_json};

/// Keys are in camel case in the list and in snake case in the cache.
#[derive(Deserialize)]
struct Usage {
    #[serde(alias = "fiveHour")]
    five_hour: Option<WindowUsage>,
    #[serde(alias = "sevenDay")]
    seven_day: Option<WindowUsage>,
    scoped: Option<Vec<WindowUsage>>,
}

#[derive(Deserialize)]
struct WindowUsage {
    /// The percentage that is used.
    pct: f64,
    #[serde(alias = "resetsAt")]
    resets_at: Option<Timestamp>,
    #[serde(default)]
    name: String,
}

fn add_slot(
    snapshot: &mut QuotaSnapshot,
    account: Account,
    usage: Option<(&Usage, Timestamp)>,
    now: Timestamp,
) {
    let read_at = usage.map_or(now, |(_, at)| at);
    let mut add = |model, windows: &[Window]| {
        let status = QuotaStatus::from_windows(windows, read_at);
        snapshot.samples.push(QuotaSample {
            provider: Provider::claude(),
            slot: Some(account.slot),
            model,
            source: SampleSource::Cswap,
            read_at,
            status,
        });
    };
    let window = |window_usage: &WindowUsage, seconds| Window {
        percent_used: window_usage.pct,
        resets_at: window_usage.resets_at,
        seconds,
    };
    let window_usages = usage.iter().flat_map(|(usage, _)| {
        [(&usage.five_hour, Window::FIVE_HOURS_SECONDS), (&usage.seven_day, Window::WEEK_SECONDS)]
    });
    let general: Vec<_> = window_usages
        .filter_map(|(window_usage, seconds)| Some(window(window_usage.as_ref()?, seconds)))
        .collect();
    add(None, &general);
    for window_usage in usage.iter().flat_map(|(usage, _)| usage.scoped.iter().flatten()) {
        add(
            Some(window_usage.name.to_lowercase()),
            &[&general[..], &[window(window_usage, Window::WEEK_SECONDS)]].concat(),
        );
    }
    snapshot.accounts.push(account);
}

/// Parses the output of `cswap list --json`, to which claude-swap has already applied its staleness rules.
pub fn parse_list(json: &str, now: Timestamp) -> Result<QuotaSnapshot, ParseError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List {
        schema_version: u32,
        accounts: Vec<Row>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Row {
        number: Slot,
        #[serde(default)]
        active: bool,
        #[serde(default)]
        disabled: bool,
        usage_status: String,
        usage: Option<Usage>,
        usage_fetched_at: Option<Timestamp>,
    }
    let list: List = parse_json("list", json)?;
    if list.schema_version != 1 {
        return Err(ParseError::UnsupportedVersion {
            document: "list",
            version: list.schema_version,
            supported: "1",
        });
    }
    let mut snapshot = QuotaSnapshot::default();
    for row in &list.accounts {
        let unusable = match row.usage_status.as_str() {
            _ if row.disabled => Some("disabled"),
            "relogin_required" | "no_credentials" | "foreign_credential" => Some("logged out"),
            "api_key" => Some("an API key"),
            _ => None,
        };
        let account =
            Account { slot: row.number, is_active: row.active, unusable_reason: unusable.map(str::to_owned) };
        add_slot(
            &mut snapshot,
            account,
            row.usage.as_ref().map(|usage| (usage, row.usage_fetched_at.unwrap_or(now))),
            now,
        );
    }
    Ok(snapshot)
}

/// Parses `sequence.json` and `cache/usage.json`. If `cache` is invalid, every slot's quota is unknown.
pub fn parse_files(sequence: &str, cache: &str, now: Timestamp) -> Result<QuotaSnapshot, ParseError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Sequence {
        active_account_number: Option<Slot>,
        accounts: BTreeMap<u32, Entry>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry {
        email: String,
        organization_uuid: Option<String>,
        #[serde(default)]
        disabled: bool,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Cache {
        schema_version: u32,
        accounts: BTreeMap<u32, CacheEntry>,
    }
    let sequence: Sequence = parse_json("sequence.json", sequence)?;
    let cache = serde_json::from_str::<Cache>(cache).ok().filter(|cache| cache.schema_version == 2);
    let mut snapshot = QuotaSnapshot::default();
    for (number, entry) in &sequence.accounts {
        // Slot numbers are reused, so a cache entry applies only if its account matches.
        let is_same_account = |row: &&CacheEntry| {
            (&row.email, &row.organization_uuid) == (&entry.email, &entry.organization_uuid)
        };
        let row = cache.as_ref().and_then(|cache| cache.accounts.get(number)).filter(is_same_account);
        let is_logged_out = row.is_some_and(|row| row.auth_dead_strikes > Some(0));
        let unusable_reason =
            entry.disabled.then_some("disabled").or(is_logged_out.then_some("logged out")).map(str::to_owned);
        let slot = Slot(*number);
        let account =
            Account { slot, is_active: sequence.active_account_number == Some(slot), unusable_reason };
        add_slot(&mut snapshot, account, row.and_then(|row| row.fresh_usage(now)), now);
    }
    Ok(snapshot)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CacheEntry {
    email: String,
    organization_uuid: Option<String>,
    last_good: Option<Usage>,
    fetched_at: Option<f64>,
    next_poll_at: Option<f64>,
    consecutive_failures: Option<u32>,
    auth_dead_strikes: Option<u32>,
}

impl CacheEntry {
    /// Returns `last_good` if it is recent enough. A failed fetch never clears it, so only its age shows
    /// staleness.
    fn fresh_usage(&self, now: Timestamp) -> Option<(&Usage, Timestamp)> {
        let fetched_at = self.fetched_at?;
        let now_seconds = now.as_duration().as_secs_f64();
        let is_refresh_delayed =
            self.consecutive_failures > Some(0) || self.next_poll_at.is_some_and(|next| next > now_seconds);
        let max_age_seconds = if is_refresh_delayed { 3600.0 } else { 300.0 };
        if now_seconds - fetched_at > max_age_seconds {
            return None;
        }
        Some((self.last_good.as_ref()?, Timestamp::from_second(fetched_at as i64).ok()?))
    }
}
