//! Git delivery: local merges, mirrors, and the checks on what a commit contains.

mod copied_secrets;
mod identity;
mod local_merge;
mod mirror_sync;
mod repositories;
mod rewritten_target;
