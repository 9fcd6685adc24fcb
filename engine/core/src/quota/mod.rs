//! Quota samples and their evaluation. Unknown or stale quota never blocks work.

mod pool;
mod window;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::pool::{Pool, PoolLevel};
pub use self::window::Window;
use crate::names::{Model, Provider, Slot};
use crate::schema::TimestampSchema;

/// How long a sample remains valid.
const SAMPLE_TTL: SignedDuration = SignedDuration::from_mins(60);

/// The provider and model whose quota some work consumes.
#[derive(Debug, Clone, Copy)]
pub struct QuotaScope<'a> {
    pub provider: &'a Provider,
    /// `None` refers to the whole account.
    pub model: Option<&'a str>,
}

/// Returns the quota key of `model`. A harness's default model can have its own limit.
pub fn model_name(model: Option<&Model>) -> &str {
    model.map_or("default", Model::as_str)
}

/// One measurement of one scope of one account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaSample {
    pub provider: Provider,
    /// `None` for the account that the provider's own program is logged in to.
    pub slot: Option<Slot>,
    /// The model that the sample applies to, or `None` for all models.
    pub model: Option<String>,
    pub source: SampleSource,
    #[schemars(with = "TimestampSchema")]
    pub read_at: Timestamp,
    #[serde(flatten)]
    pub status: QuotaStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SampleSource {
    QuotaAxi,
    Cswap,
    /// A harness's output stream.
    Stream,
    /// A harness hit a usage limit. This overrides all other samples until it expires.
    #[serde(rename = "refusal")]
    RateLimitError,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaStatus {
    pub percent_remaining: Option<f64>,
    pub runway: Runway,
    /// How far usage is below its pace. A higher value means more spare quota.
    pub spend_priority: Option<f64>,
    /// When the limiting window resets. For exhausted quota, when it is usable again.
    #[schemars(with = "Option<TimestampSchema>")]
    pub resets_at: Option<Timestamp>,
}

/// How long a quota lasts at the current usage rate. The variants are ordered from worst to best.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Runway {
    Exhausted,
    Seconds(u64),
    #[default]
    Unknown,
    ThroughReset,
}

impl std::fmt::Display for Runway {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exhausted => f.write_str("used up"),
            Self::Seconds(seconds) => f.write_str(&crate::text::format_duration_short(*seconds)),
            Self::Unknown => f.write_str("unknown"),
            Self::ThroughReset => f.write_str("to its reset"),
        }
    }
}

/// One of claude-swap's slots.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    pub slot: Slot,
    pub is_active: bool,
    /// Why the slot is never selected, regardless of its quota.
    #[serde(rename = "unusable")]
    pub unusable_reason: Option<String>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct QuotaSnapshot {
    #[serde(rename = "gauges")]
    pub samples: Vec<QuotaSample>,
    pub accounts: Vec<Account>,
}

impl QuotaSample {
    /// Returns the sample's status, or an unknown status if it has expired at `now`.
    pub fn status_at(&self, now: Timestamp) -> QuotaStatus {
        let is_current = match (self.status.runway, self.status.resets_at) {
            (_, Some(reset)) if reset <= now => false,
            // An exhausted window stays exhausted until it resets, regardless of the sample's age.
            (Runway::Exhausted, Some(_)) => true,
            _ => now.duration_since(self.read_at).abs() <= SAMPLE_TTL,
        };
        if is_current { self.status } else { QuotaStatus::default() }
    }

    fn applies_to(&self, scope: QuotaScope<'_>) -> bool {
        // Windows and harnesses name models differently: `fable` matches `claude-fable-5`, and vice versa.
        let is_model = |sample_model: &str, model: &str| {
            model.contains(sample_model)
                || sample_model.contains(model)
                || [sample_model, model].iter().all(|name| name.contains("fable"))
        };
        let model = scope.model.map(str::to_lowercase);
        self.provider == *scope.provider
            && self.model.as_ref().is_none_or(|sample_model| {
                model.is_some_and(|model| is_model(&sample_model.to_lowercase(), &model))
            })
    }
}

impl QuotaSnapshot {
    /// Adds `sample`, replacing any with the same provider, slot, model and source.
    pub fn record(&mut self, sample: QuotaSample) {
        self.samples.retain(|old| {
            (&old.provider, old.slot, &old.model, old.source)
                != (&sample.provider, sample.slot, &sample.model, sample.source)
        });
        self.samples.push(sample);
    }

    /// Removes the rate limit samples for `scope` and `slot`, which a completed turn has disproved.
    pub fn clear_rate_limits(&mut self, scope: QuotaScope<'_>, slot: Option<Slot>) {
        self.samples.retain(|sample| {
            !(sample.source == SampleSource::RateLimitError
                && sample.slot == slot
                && sample.applies_to(scope))
        });
    }

    /// Returns the worst status among the scopes that limit `scope` on `slot`, using the best sample of each.
    pub fn get_status(&self, scope: QuotaScope<'_>, slot: Option<Slot>, now: Timestamp) -> QuotaStatus {
        let applicable = self.samples.iter().filter(|sample| sample.slot == slot && sample.applies_to(scope));
        let mut known: Vec<_> =
            applicable.filter(|sample| sample.status_at(now).percent_remaining.is_some()).collect();
        known.sort_by_key(|sample| {
            (
                &sample.model,
                std::cmp::Reverse((sample.source == SampleSource::RateLimitError, sample.read_at)),
            )
        });
        known.dedup_by_key(|sample| sample.model.clone());
        // A model's scope comes last, and its priority already includes the account's windows.
        known.into_iter().map(|sample| sample.status).reduce(QuotaStatus::combine).unwrap_or_default()
    }
}

impl QuotaStatus {
    pub fn exhausted(until: Timestamp) -> Self {
        Self {
            percent_remaining: Some(0.0),
            runway: Runway::Exhausted,
            spend_priority: None,
            resets_at: Some(until),
        }
    }

    fn combine(self, narrower: Self) -> Self {
        let percent_remaining =
            self.percent_remaining.into_iter().chain(narrower.percent_remaining).reduce(f64::min);
        let resets_at = match (self.runway, narrower.runway) {
            (Runway::Exhausted, Runway::Exhausted) => self.resets_at.max(narrower.resets_at),
            (wide, narrow) if wide < narrow => self.resets_at,
            _ => narrower.resets_at,
        };
        Self {
            percent_remaining,
            runway: self.runway.min(narrower.runway),
            spend_priority: narrower.spend_priority,
            resets_at,
        }
    }
}
