//! The names of the variables that prompts and guards can read.

/// The top-level variable names of prompts and guards. The constants below list the fixed fields.
pub const VARIABLES: [&str; 7] = ["brief", "inputs", "task", "project", "visits", "last", "results"];

pub(super) const TASK_FIELDS: [&str; 9] =
    ["id", "title", "state", "branch", "pr", "commit", "base", "changed", "catch_up"];

pub(super) const PROJECT_FIELDS: [&str; 3] = ["name", "target", "check"];

pub(super) const EVENT_FIELDS: [&str; 3] = ["event", "output", "data"];
