//! Collects quota samples from `quota-axi`, `cswap` and the harnesses' turn results.

use std::path::PathBuf;

use jiff::SignedDuration;
use parking_lot::Mutex;
use qd_core::limits;
use qd_core::names::{Model, Provider, Slot};
use qd_core::quota::{QuotaSample, QuotaScope, QuotaSnapshot, QuotaStatus, SampleSource, model_name};
use qd_core::run::result::{RateLimitScope, TurnResult, TurnStatus};
use qd_system::{clock, files};

use super::tools::{QuotaReport, query_tools};
use crate::Home;
use crate::machine::Machine;

/// How long the tools' output is cached. Providers also rate-limit these requests.
pub(crate) const CACHE_TTL: SignedDuration = SignedDuration::from_mins(3);

pub(crate) struct QuotaCache {
    /// The file that stores the samples reported by harnesses.
    path: PathBuf,
    last_report: tokio::sync::Mutex<Option<QuotaReport>>,
    observed: Mutex<QuotaSnapshot>,
}

impl QuotaCache {
    pub fn new(home: &Home, machine: Option<&str>) -> Self {
        let path = home.quota_samples_path(machine);
        // Read errors are ignored: the file is a cache, and a harness reports a rate limit again on its next
        // turn.
        let observed = files::read_text(&path, limits::MAX_FILE_BYTES)
            .ok()
            .flatten()
            .and_then(|text| serde_json::from_str(&text).ok());
        Self {
            path,
            last_report: tokio::sync::Mutex::default(),
            observed: Mutex::new(observed.unwrap_or_default()),
        }
    }

    /// Returns the quota report of `machine`, cached unless `force_refresh` is set.
    pub async fn get_report(&self, force_refresh: bool, machine: &dyn Machine) -> QuotaReport {
        let mut last_report = self.last_report.lock().await;
        let mut report = match last_report
            .take()
            .filter(|last| !force_refresh && clock::now().duration_since(last.fetched_at).abs() < CACHE_TTL)
        {
            Some(last) => last,
            None => query_tools(machine).await,
        };
        *last_report = Some(report.clone());
        report.snapshot.samples.extend(self.observed.lock().samples.iter().cloned());
        report
    }

    /// Records the quota data that `turn` reported for its account.
    pub fn record_turn(
        &self,
        provider: &Provider,
        slot: Option<Slot>,
        model: Option<&Model>,
        turn: &TurnResult,
    ) {
        let now = clock::now();
        let model = model_name(model);
        let mut observed = self.observed.lock();
        let before = observed.clone();
        let sample = |model, source, status| QuotaSample {
            provider: provider.clone(),
            slot,
            model,
            source,
            read_at: now,
            status,
        };
        if turn.status == TurnStatus::Completed {
            observed.clear_rate_limits(QuotaScope { provider, model: Some(model) }, slot);
        }
        if !turn.windows.is_empty() {
            observed.record(sample(
                None,
                SampleSource::Stream,
                QuotaStatus::from_windows(&turn.windows, now),
            ));
        }
        if let Some(limit) = &turn.rate_limit {
            let model = (limit.scope == RateLimitScope::Model).then(|| model.to_owned());
            observed.record(sample(model, SampleSource::RateLimitError, QuotaStatus::exhausted(limit.until)));
        }
        let save = || files::write_atomic_unsynced(&self.path, &serde_json::to_vec(&*observed)?);
        if *observed != before
            && let Err(error) = save()
        {
            tracing::warn!(%error, "failed to save the quota samples");
        }
    }
}
