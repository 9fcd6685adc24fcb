//! The rules that the executors of runs follow, as pure functions. The simulation calls the same functions.

pub mod approval;
pub mod child_project;
pub mod dispatch;
pub mod failure;
pub mod outage;
pub mod recovery;
pub mod rule_source;
pub mod target;
pub mod worktree;
