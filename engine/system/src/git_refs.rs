//! Reads and updates the refs of a repository that the engine owns.

use std::collections::BTreeMap;

use crate::git::{Git, GitError};

pub const TAG_PREFIX: &str = "refs/tags/";

/// Object ids by full ref name.
pub type RefMap = BTreeMap<String, String>;

/// Returns the refs that match one of the `git for-each-ref` `patterns`.
pub async fn list_refs(git: &Git, patterns: &[&str]) -> Result<RefMap, GitError> {
    let args = [&["for-each-ref", "--format=%(refname) %(objectname)"], patterns].concat();
    let lines = git.run(&args).await?.lines();
    let pairs = lines.iter().filter_map(|line| line.split_once(' '));
    Ok(pairs.map(|(name, object)| (name.to_owned(), object.to_owned())).collect())
}

/// Returns whether one name is a directory of the other, like `a` and `a/b`. Git cannot store both.
pub fn names_conflict(first: &str, second: &str) -> bool {
    let is_parent =
        |parent: &str, child: &str| child.strip_prefix(parent).is_some_and(|rest| rest.starts_with('/'));
    is_parent(first, second) || is_parent(second, first)
}

/// Sets every ref in `expected`. A ref in `current` that `expected` lacks is deleted if `is_stale` accepts its
/// name, or if it conflicts with a new ref. No object is deleted.
pub async fn update_refs(
    git: &Git,
    current: &RefMap,
    expected: &RefMap,
    is_stale: impl Fn(&str) -> bool,
) -> Result<(), GitError> {
    let new_names: Vec<_> = expected.keys().filter(|name| !current.contains_key(*name)).collect();
    let mut deletions = String::new();
    for name in current.keys().filter(|name| !expected.contains_key(*name)) {
        if is_stale(name) || new_names.iter().any(|new_name| names_conflict(name, new_name)) {
            deletions += &format!("delete {name}\n");
        }
    }
    let changed = expected.iter().filter(|(name, object)| current.get(*name) != Some(object));
    let updates: String = changed.map(|(name, object)| format!("update {name} {object}\n")).collect();
    // Git refuses to delete `a` and create `a/b` in one transaction.
    for transaction in [deletions, updates] {
        if !transaction.is_empty() {
            git.run_with_stdin(&["update-ref", "--stdin"], transaction.as_bytes()).await?;
        }
    }
    Ok(())
}
