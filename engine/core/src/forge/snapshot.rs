//! The state of a pull request as reported by the forge.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PrRef;
use crate::names::Commit;
use crate::text::format_list;

/// The result of polling a pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PrObservation {
    #[serde(rename = "read")]
    Found {
        #[serde(rename = "reading")]
        snapshot: PrSnapshot,
        #[serde(rename = "remarks")]
        comments: Vec<Comment>,
    },
    #[serde(rename = "gone")]
    Deleted,
    Unreadable {
        reason: String,
    },
}

/// The state of a pull request at one time. It has no timestamps, so snapshots differ only after a change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PrSnapshot {
    /// The forge's id for the pull request.
    pub id: String,
    pub state: PrState,
    pub head: Commit,
    pub target: String,
    pub is_draft: bool,
    #[serde(rename = "gate")]
    pub merge_status: MergeStatus,
    pub review: Option<ReviewRequirement>,
    pub has_unresolved_threads: bool,
    pub is_in_queue: bool,
    /// The newest run of each check on `head`.
    pub checks: Vec<Check>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PrState {
    Open,
    Merged,
    Closed,
}

/// Whether the forge would accept a merge. It does so even if an optional check has failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MergeStatus {
    #[serde(rename = "open")]
    Mergeable,
    Behind,
    Blocked,
    Conflicting,
    /// The forge has not computed the status yet.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewRequirement {
    Required,
    ChangesRequested,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CheckState {
    Passed,
    /// The check did not run, so it neither passes nor fails the commit.
    Skipped,
    Pending,
    Failed(CheckFailure),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckFailure {
    /// `None` unless GitHub Actions ran the check. Only Actions jobs can be rerun and have logs.
    pub job: Option<CiJobId>,
    /// The check's own summary and a link to its details.
    pub summary: String,
    pub fails_on_target: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CiJobId {
    pub id: u64,
    pub run: u64,
}

/// A review, or a comment on the conversation or on a line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Comment {
    pub id: String,
    pub author: String,
    pub kind: CommentKind,
    /// Whether `author` has write access or is a trusted reviewer.
    pub is_trusted: bool,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CommentKind {
    Comment,
    Inline {
        path: String,
        line: Option<u32>,
    },
    ChangesRequested,
    Approval,
    /// The engine's own reply, or an empty review. Only its id is recorded.
    #[serde(rename = "silent")]
    Ignored,
}

impl Check {
    /// Returns whether the check's name matches any of `patterns`. A trailing `*` matches any suffix.
    pub fn matches_any(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| {
            pattern.strip_suffix('*').map_or(*pattern == self.name, |prefix| self.name.starts_with(prefix))
        })
    }

    pub fn failure(&self) -> Option<&CheckFailure> {
        if let CheckState::Failed(failure) = &self.state { Some(failure) } else { None }
    }
}

impl PrSnapshot {
    pub fn counted_checks<'a>(&'a self, ignored: &'a [String]) -> impl Iterator<Item = &'a Check> {
        self.checks.iter().filter(|check| check.state != CheckState::Skipped && !check.matches_any(ignored))
    }

    /// Describes the result of the checks, or returns `None` if any is pending or there are none.
    fn describe_checks(&self, ignored: &[String]) -> Option<String> {
        let checks = || self.counted_checks(ignored);
        let failed: Vec<_> =
            checks().filter(|check| check.failure().is_some()).map(|check| &check.name).collect();
        match checks().next() {
            _ if checks().any(|check| check.state == CheckState::Pending) => None,
            Some(_) if failed.is_empty() => Some(format!("The checks pass on {}.", self.head.short())),
            Some(_) if checks().filter_map(Check::failure).all(|failure| failure.fails_on_target) => {
                Some(format!(
                    "These checks fail on {}, but on the target too: {}.",
                    self.head.short(),
                    format_list(failed)
                ))
            }
            Some(_) => Some(format!("These checks fail on {}: {}.", self.head.short(), format_list(failed))),
            None => None,
        }
    }
}

impl Comment {
    pub fn is_for_worker(&self) -> bool {
        self.is_trusted && !matches!(self.kind, CommentKind::Approval | CommentKind::Ignored)
    }
}

impl std::fmt::Display for Comment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "@{}{} ",
            self.author,
            if self.is_trusted { "" } else { ", who is not a trusted reviewer," }
        )?;
        match &self.kind {
            CommentKind::Comment | CommentKind::Ignored => f.write_str("commented")?,
            CommentKind::Inline { path, line: Some(line) } => write!(f, "commented on {path}, line {line}")?,
            CommentKind::Inline { path, line: None } => write!(f, "commented on {path}")?,
            CommentKind::ChangesRequested => f.write_str("requested changes")?,
            CommentKind::Approval => f.write_str("left an approving review")?,
        }
        if self.body.is_empty() { f.write_str(".") } else { write!(f, ":\n{}", self.body) }
    }
}

/// Describes the changes from `previous` to `current` for a note, or returns `None` if there are none.
pub fn describe_changes(
    pr: &PrRef,
    previous: Option<&PrSnapshot>,
    current: &PrSnapshot,
    comments: &[Comment],
    ignored: &[String],
) -> Option<String> {
    let mut summary = String::new();
    let mut append_line = |line: &dyn std::fmt::Display| summary.extend(["\n", &line.to_string()]);
    match (previous.map_or(PrState::Open, |previous| previous.state), current.state) {
        (PrState::Open | PrState::Closed, PrState::Merged) => append_line(&"It has been merged."),
        (PrState::Open, PrState::Closed) => append_line(&"It has been closed without being merged."),
        (PrState::Closed, PrState::Open) => append_line(&"It has been reopened."),
        _ => {}
    }
    if previous.is_some_and(|previous| previous.head != current.head) {
        append_line(&format_args!("Its head has moved to {}.", current.head.short()));
    }
    if current.merge_status == MergeStatus::Conflicting
        && previous.is_none_or(|previous| previous.merge_status != MergeStatus::Conflicting)
    {
        append_line(&"It conflicts with its target.");
    }
    if let Some(result) = current.describe_checks(ignored).filter(|result| {
        previous.and_then(|previous| previous.describe_checks(ignored)).as_ref() != Some(result)
    }) {
        append_line(&result);
    }
    comments
        .iter()
        .filter(|comment| comment.kind != CommentKind::Ignored)
        .for_each(|comment| append_line(comment));
    (!summary.is_empty()).then(|| format!("{pr}{summary}"))
}

pub fn describe_deletion(pr: &PrRef) -> String {
    format!("{pr}\nIt no longer exists.")
}
