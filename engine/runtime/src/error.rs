//! The error type that every interface displays: what failed, why, and a hint.

use std::fmt;
use std::sync::Arc;

use qd_api::error::ErrorBody;
pub use qd_api::error::ErrorKind;
use qd_core::diagnostic::Diagnostic;
use qd_core::error::CommandError;
use qd_core::names::{InvalidName, MateName, TaskId};
use qd_delivery::DeliveryError;
use qd_forge::ForgeError;
use qd_state::StateError;
use qd_workers::host::HostError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of the engine. It is serialized as an [`ErrorBody`], which omits `is_queued` and `source`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "ErrorBody", into = "ErrorBody")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    /// The earliest time at which a retry can succeed, if known.
    pub retry_at: Option<jiff::Timestamp>,
    /// Whether an unreachable host is a cluster that has queued the job for lack of capacity.
    pub is_queued: bool,
    /// For an invalid file: each diagnostic, with its line number.
    pub problems: Option<Box<serde_json::Value>>,
    /// The error that this one was converted from.
    pub source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        ErrorBody::new(kind, message).into()
    }

    /// Creates an error that has the message of `source`, and keeps `source`.
    pub fn from_source(kind: ErrorKind, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::new(kind, &source).with_source(source)
    }

    #[must_use]
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn conflict(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Returns the message, followed by the hint on a separate line.
    pub fn format_with_hint(&self) -> String {
        ErrorBody::from(self.clone()).format_with_hint()
    }

    /// Creates the error for a `name` that is not in `known_names`. If that is empty, the hint is
    /// `fallback_hint`.
    pub(crate) fn unknown_name<'a>(
        kind: &str,
        name: &str,
        known_names: impl IntoIterator<Item = &'a str>,
        fallback_hint: &str,
    ) -> Self {
        let hint =
            qd_core::diagnostic::suggest_name(name, known_names).unwrap_or_else(|| fallback_hint.to_owned());
        Self::invalid(format!("there is no {kind} `{name}`")).hint(hint)
    }

    /// Creates the error for an operation that must be performed in the home of the second mate `mate`.
    pub fn task_delegated(id: &TaskId, mate: &MateName) -> Self {
        Self::conflict(format!("task `{id}` is with the second mate `{mate}`"))
            .hint("do that in its home, with `--home`")
    }

    pub fn task_not_found(id: &TaskId) -> Self {
        Self::new(ErrorKind::NotFound, format!("there is no task `{id}`"))
            .hint("`qd ls --all` lists the tasks")
    }

    pub fn from_command_error(error: &CommandError, task: &dyn fmt::Display) -> Self {
        Self::from(ErrorBody::from_command_error(error, task)).with_source(error.clone())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<ErrorBody> for Error {
    fn from(body: ErrorBody) -> Self {
        let ErrorBody { kind, message, hint, retry_at, problems } = body;
        Self {
            kind,
            message,
            hint,
            retry_at,
            is_queued: false,
            problems: problems.map(Box::new),
            source: None,
        }
    }
}

impl From<Error> for ErrorBody {
    fn from(error: Error) -> Self {
        let Error { kind, message, hint, retry_at, problems, .. } = error;
        Self { kind, message, hint, retry_at, problems: problems.map(|problems| *problems) }
    }
}

/// Converts the rejection of a command that was not sent to a task.
impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        Self::from_command_error(&error, &"ID")
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { problems: Some(serde_json::json!(diagnostic).into()), ..Self::invalid(diagnostic) }
    }
}

impl From<InvalidName> for Error {
    fn from(error: InvalidName) -> Self {
        Self::from_source(ErrorKind::Invalid, error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::from_source(ErrorKind::Internal, error)
    }
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        Self::from_source(ErrorKind::Internal, error)
    }
}

impl From<DeliveryError> for Error {
    fn from(error: DeliveryError) -> Self {
        let kind = match &error {
            DeliveryError::Unreachable(_) => ErrorKind::Unavailable,
            DeliveryError::Git(_) | DeliveryError::Io(_) => ErrorKind::Internal,
            _ => ErrorKind::Invalid,
        };
        Self { hint: error.hint(), ..Self::from_source(kind, error) }
    }
}

impl From<HostError> for Error {
    fn from(error: HostError) -> Self {
        let converted = match &error {
            HostError::Unreachable(reason) => Self::new(ErrorKind::Unreachable, reason),
            HostError::Queued(reason) => {
                Self { is_queued: true, ..Self::new(ErrorKind::Unreachable, reason) }
            }
            HostError::Rejected(reason) => Self::internal(reason),
        };
        converted.with_source(error)
    }
}

impl From<ForgeError> for Error {
    fn from(error: ForgeError) -> Self {
        let kind = if error.is_transient() { ErrorKind::Unavailable } else { ErrorKind::Invalid };
        Self { hint: error.hint(), retry_at: error.retry_at(), ..Self::from_source(kind, error) }
    }
}

/// Retries `operation` until it succeeds. For work that must not be skipped, such as logging a run's result.
pub(crate) async fn retry_forever<T, F: Future<Output = Result<T>>>(operation: impl Fn() -> F) -> T {
    loop {
        match operation().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!(%error, "the operation failed and will be retried"),
        }
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    }
}
