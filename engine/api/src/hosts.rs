//! The operations on hosts and second mates.

use qd_core::names::{HostName, MateName, ProjectName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::ErrorBody;
use crate::operation::declare_operations;

declare_operations! {
    ListHosts: Get "/v1/hosts", Query -> Vec<HostView>, Server checks Read;
    ListSecondMates: Get "/v1/second-mates", Empty -> Vec<SecondMateView>, Server checks Read;
}

/// Checks the health of `host`, or of all hosts.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListHosts {
    pub host: Option<HostName>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostView {
    pub name: HostName,
    pub address: String,
    pub labels: Vec<HostName>,
    pub capacity: usize,
    /// Number of live tasks that have their worktree on this host.
    #[serde(rename = "tasks")]
    pub task_count: usize,
    #[serde(rename = "examinations")]
    pub health_checks: Vec<HealthCheck>,
}

/// The result of one health check.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HealthCheck {
    pub subject: String,
    pub ok: bool,
    pub detail: String,
}

impl HealthCheck {
    pub fn passed(subject: impl Into<String>, detail: String) -> Self {
        Self { subject: subject.into(), ok: true, detail }
    }

    pub fn new(subject: impl Into<String>, result: Result<String, impl Into<ErrorBody>>) -> Self {
        Self {
            subject: subject.into(),
            ok: result.is_ok(),
            detail: result.unwrap_or_else(|error| error.into().format_with_hint()),
        }
    }
}

/// Lists the second mates, each with its projects.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListSecondMates;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecondMateView {
    pub name: MateName,
    pub home: String,
    pub scope: String,
    pub projects: Vec<ProjectName>,
    /// The error, if the second mate's home did not respond.
    #[serde(rename = "problem")]
    pub error: Option<String>,
}
