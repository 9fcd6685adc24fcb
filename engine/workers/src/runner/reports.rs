//! Validates and collects the reports that a worker sends during a turn.

use std::io;

use qd_core::diagnostic::suggest_name;
use qd_core::limits;
use qd_core::names::EventName;
use qd_core::run::result::{Report, ReportStatus};

/// The maximum number of reports per turn that become events. Later ones still affect the turn's result.
const MAX_LOGGED_REPORTS: usize = 200;

#[derive(Debug, thiserror::Error)]
pub(super) enum ReportError {
    #[error("`qd report` is available only during a worker's turn")]
    NotInTurn,
    #[error("the text and `--data` are each limited to {} KiB", limits::MAX_DATA_BYTES >> 10)]
    TooLarge,
    #[error("`--outcome` requires the status `done` or `failed`")]
    UnexpectedOutcome,
    #[error("this step has no outcome `{outcome}`; {help}")]
    UnknownOutcome { outcome: EventName, help: String },
    #[error(transparent)]
    Journal(#[from] io::Error),
}

/// The reports of one turn.
pub(super) struct TurnReports {
    /// The values that the worker may pass to `--outcome`.
    outcomes: Vec<EventName>,
    count: usize,
    last: Option<Report>,
}

impl TurnReports {
    pub fn new(outcomes: Vec<EventName>) -> Self {
        Self { outcomes, count: 0, last: None }
    }

    pub fn validate(&self, report: &Report) -> Result<(), ReportError> {
        if report.text.len() > limits::MAX_TEXT_BYTES || limits::checked_json_size(&report.data).is_none() {
            return Err(ReportError::TooLarge);
        }
        let Some(outcome) = &report.outcome else { return Ok(()) };
        if !matches!(report.status, ReportStatus::Done | ReportStatus::Failed) {
            return Err(ReportError::UnexpectedOutcome);
        }
        if !self.outcomes.contains(outcome) {
            let help = suggest_name(outcome.as_str(), self.outcomes.iter().map(EventName::as_str));
            return Err(ReportError::UnknownOutcome {
                outcome: outcome.clone(),
                help: help.unwrap_or_else(|| "it defines no outcomes".into()),
            });
        }
        Ok(())
    }

    /// Returns whether the next report becomes an event.
    pub fn is_below_log_limit(&self) -> bool {
        self.count < MAX_LOGGED_REPORTS
    }

    pub fn push(&mut self, report: Report) {
        self.count += 1;
        self.last = Some(report);
    }

    pub fn into_last(self) -> Option<Report> {
        self.last
    }
}
