//! A validated newtype for each kind of name.
//!
//! No name can start with `-`, so none can be parsed as a flag. Only a [`Key`] can contain a path traversal.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::impl_string_schema;

/// A string that is not a valid name of the expected kind.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{given}` is not a valid {kind}: {rule}")]
pub struct InvalidName {
    given: String,
    kind: &'static str,
    rule: &'static str,
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $is_valid:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl_string_schema!($name, stringify!($name), $kind, []);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                if $is_valid(text) {
                    return Ok(Self(text.into()));
                }
                let given = crate::truncate::truncate_chars(text, 80);
                Err(InvalidName { given, kind: $kind, rule: $rule })
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }
    };
}

const ID_RULE: &str =
    "use up to 64 ASCII letters, digits, `-`, `_` and single inner dots, starting with a letter or digit";
const WORD_RULE: &str =
    "use up to 64 letters, digits, `-`, `_` and single inner dots, starting with a letter or digit";

name!(
    /// Identifies a task, and names its directories and its default branch.
    TaskId,
    "task id",
    is_id,
    ID_RULE
);
name!(ProjectName, "project name", is_word, WORD_RULE);
name!(WorkflowName, "workflow name", is_word, WORD_RULE);
name!(HarnessName, "harness name", is_word, WORD_RULE);
name!(StateName, "state name", is_word, WORD_RULE);
name!(WatchName, "watch name", is_word, WORD_RULE);
name!(
    /// The name of a machine or cluster that runs workers, or a label that several share.
    HostName,
    "host name",
    is_id,
    ID_RULE
);
name!(MateName, "second mate's name", is_word, WORD_RULE);
name!(ScheduleName, "schedule name", is_word, WORD_RULE);
name!(
    /// A git remote of the captain's repository.
    Remote,
    "remote name",
    is_branch,
    "git does not allow it"
);
name!(
    /// The name of a lock, which one task's step holds at a time.
    LockName,
    "lock name",
    is_word,
    WORD_RULE
);
name!(
    VariableName,
    "variable name",
    is_variable,
    "use ASCII letters, digits and `_`, not starting with a digit"
);
name!(InputName, "input name", is_id, ID_RULE);
name!(
    /// A kind of worker. A task keeps one conversation for each.
    Class,
    "class",
    is_word,
    WORD_RULE
);
name!(
    /// A key of a workflow's `on` table: an outcome, a choice or a signal.
    EventName,
    "event name",
    is_word,
    WORD_RULE
);
name!(Branch, "branch name", is_branch, "git does not allow it (see `git help check-ref-format`)");
name!(Commit, "commit", is_hash, "use the full hexadecimal hash");
name!(
    /// The hash under which the log stores a workflow's definition.
    WorkflowHash,
    "workflow hash",
    is_hash,
    "use the full hexadecimal hash"
);
name!(
    /// An idempotency key.
    Key,
    "key",
    |text: &str| (1..=512).contains(&text.len()),
    "use 1 to 512 bytes"
);
name!(Model, "model", is_argument, "use up to 200 characters with no spaces, not starting with `-`");
name!(
    /// The provider whose quota a harness consumes, as quota-axi names it.
    Provider,
    "provider",
    is_word,
    WORD_RULE
);
name!(ServerName, "MCP server name", is_id, ID_RULE);
name!(Effort, "effort", is_word, WORD_RULE);
name!(
    /// A harness's id for a resumable conversation.
    Conversation,
    "conversation",
    is_argument,
    "use up to 200 characters with no spaces"
);

impl Commit {
    pub fn short(&self) -> &str {
        &self.0[..10]
    }

    /// Returns whether `given` is this hash or a prefix of at least 4 characters, as git requires.
    pub fn has_prefix(&self, given: &str) -> bool {
        given.len() >= 4 && self.0.starts_with(&given.to_lowercase())
    }
}

impl HostName {
    /// Returns the name of the machine that the home is on.
    pub fn local() -> Self {
        Self("local".into())
    }

    pub fn is_local(&self) -> bool {
        self.as_str() == "local"
    }
}

impl Provider {
    pub fn claude() -> Self {
        Self("claude".into())
    }

    pub fn is_claude(&self) -> bool {
        self.as_str() == "claude"
    }
}

impl EventName {
    /// Creates the name of a built-in outcome, without validation.
    pub(crate) fn builtin(name: &'static str) -> Self {
        Self(name.into())
    }
}

impl WorkflowHash {
    pub(crate) fn from_definition(definition: &[u8]) -> Self {
        Self(blake3::hash(definition).to_hex().as_str().into())
    }
}

/// Returns whether `text` is a valid single-word name. Every such name is also a valid branch name.
fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    text.starts_with(char::is_alphanumeric)
        && (text.len() <= 64 || (text.len() <= 200 && text.chars().count() <= 64))
        && text.split('.').all(|part| !part.is_empty() && part.chars().all(is_plain))
        && !text.ends_with(".lock")
        && text != "HEAD"
}

fn is_id(text: &str) -> bool {
    text.is_ascii() && is_word(text)
}

fn is_variable(text: &str) -> bool {
    is_argument(text)
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_branch(text: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    is_argument(text)
        && text.split('/').all(is_part)
        && !text.contains(['~', '^', ':', '?', '*', '[', '\\'])
        && !text.contains("..")
        && !text.contains("@{")
        && !text.ends_with('.')
        && !["@", "HEAD"].contains(&text)
}

fn is_argument(text: &str) -> bool {
    (1..=200).contains(&text.len())
        && !text.starts_with('-')
        && !text.contains(|c: char| c.is_control() || c.is_whitespace())
}

fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(pub $int);

        impl $name {
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

counter!(
    /// An event's sequence number in the log, starting at 1 with no gaps.
    Seq(u64)
);
counter!(
    /// Identifies a run within its task, starting at 1.
    RunId(u32)
);
counter!(
    /// An account in the Claude pool, identified by its claude-swap number.
    Slot(u32)
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn task_id_is_safe_as_directory_ref_and_argument() {
        for valid in ["a", "fix-login", "v1.2_b", &"x".repeat(64)] {
            assert!(valid.parse::<TaskId>().is_ok(), "{valid}");
        }
        for invalid in ["", "-f", ".", "a..b", "a/b", "a b", "a.", "a.lock", "é", "a\n", &"x".repeat(65)] {
            assert!(invalid.parse::<TaskId>().is_err(), "{invalid:?}");
        }
    }

    #[test]
    fn branch_name_follows_git_ref_format() {
        for valid in ["main", "qd/fix-1", "équipe/tâche"] {
            assert!(valid.parse::<Branch>().is_ok(), "{valid}");
        }
        for invalid in ["", "-b", "a//b", "a/", "a/.b", "a:b", "a@{1}", "HEAD", "a.lock/b", "a b"] {
            assert!(invalid.parse::<Branch>().is_err(), "{invalid:?}");
        }
    }
}
