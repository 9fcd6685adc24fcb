//! Parses the report of `quota-axi --json`. Its values are used without recomputation.

use jiff::Timestamp;
use qd_core::names::Provider;
use qd_core::quota::{QuotaSample, QuotaStatus, Runway, SampleSource};
use serde::Deserialize;

use super::parse_error::{ParseError, parse_json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    schema_version: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    generated_at: Timestamp,
    providers: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    provider: Provider,
    account_key: Option<String>,
    #[serde(default)]
    windows: Vec<Window>,
    quota_semantics: Option<Semantics>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    id: String,
    #[serde(default)]
    label: String,
    percent_remaining: Option<f64>,
    resets_at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Semantics {
    #[serde(default)]
    effective_availability: Vec<Scope>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    scope: String,
    status: String,
    effective_percent_remaining: Option<f64>,
    #[serde(default)]
    bounded_by: Vec<String>,
    #[serde(default)]
    limiting_window_ids: Vec<String>,
    #[serde(default)]
    runway: Projection,
    #[serde(default)]
    selection: Selection,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Projection {
    status: String,
    usable_runway_seconds: Option<f64>,
    limiting_window_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selection {
    spend_priority: Option<f64>,
}

/// Returns a sample for each scope of each provider in `json`, or the reason why the report is unusable.
pub fn parse_report(json: &str) -> Result<Vec<QuotaSample>, ParseError> {
    let Version { schema_version } = parse_json("report", json)?;
    if !matches!(schema_version, 5 | 6) {
        return Err(ParseError::UnsupportedVersion {
            document: "report",
            version: schema_version,
            supported: "5 or 6",
        });
    }
    let Report { generated_at, providers } = parse_json("report", json)?;
    let sample = |row: &Row, (model, status)| QuotaSample {
        provider: row.provider.clone(),
        slot: None,
        model,
        source: SampleSource::QuotaAxi,
        read_at: generated_at,
        status,
    };
    // If a provider has several accounts, the harness uses the default one, which the report may not
    // identify.
    let is_only = |row: &Row| providers.iter().filter(|other| other.provider == row.provider).count() == 1;
    let in_use = providers.iter().filter(|row| is_only(row) || row.account_key.as_deref() == Some("default"));
    let mut samples: Vec<_> =
        in_use.flat_map(|row| row.scope_statuses().map(|scope| sample(row, scope))).collect();
    for row in &providers {
        if samples.iter().all(|sample| sample.provider != row.provider) {
            samples.push(sample(row, Default::default()));
        }
    }
    Ok(samples)
}

impl Row {
    /// Returns the quota status of each model that has one. The key `None` covers all models.
    fn scope_statuses(&self) -> impl Iterator<Item = (Option<String>, QuotaStatus)> {
        self.quota_semantics.iter().flat_map(|semantics| &semantics.effective_availability).filter_map(
            |scope| {
                // The id of Fable's window can change, but its label is stable.
                let is_fable = |window: &Window| {
                    window.id == scope.scope && window.label.to_lowercase().contains("fable")
                };
                let model = match scope.scope.as_str() {
                    "all_models" => None,
                    name => Some(name.strip_prefix("model:").or(name.strip_prefix("seven_day_"))?),
                };
                let model =
                    model.map(|model| if self.windows.iter().any(is_fable) { "fable" } else { model });
                Some((model.map(str::to_owned), scope.to_quota_status(&self.windows)))
            },
        )
    }
}

impl Scope {
    fn to_quota_status(&self, windows: &[Window]) -> QuotaStatus {
        if self.status != "known" {
            return QuotaStatus::default();
        }
        let bounding_windows = || windows.iter().filter(|window| self.bounded_by.contains(&window.id));
        // The report names only the first exhausted window, but all exhausted windows must reset.
        let latest_reset = bounding_windows()
            .filter(|window| window.percent_remaining == Some(0.0))
            .filter_map(|window| window.resets_at)
            .max();
        let limiting = self.runway.limiting_window_id.as_ref().or(self.limiting_window_ids.first());
        QuotaStatus {
            percent_remaining: self.effective_percent_remaining,
            runway: match (self.runway.status.as_str(), self.runway.usable_runway_seconds) {
                ("exhausted_now", _) => Runway::Exhausted,
                ("projected_exhaustion", Some(seconds)) => Runway::Seconds(seconds as u64),
                ("through_reset", _) => Runway::ThroughReset,
                _ => Runway::Unknown,
            },
            spend_priority: self.selection.spend_priority,
            resets_at: latest_reset
                .or_else(|| bounding_windows().find(|window| Some(&window.id) == limiting)?.resets_at),
        }
    }
}
