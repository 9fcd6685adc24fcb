//! Names of repositories and pull requests on GitHub and its Enterprise hosts.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::schema::impl_string_schema;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not {1}")]
pub struct InvalidAddress(String, &'static str);

/// A repository, serialized as `HOST/OWNER/NAME` in lower case because the forge ignores case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Repo {
    pub host: String,
    pub owner: String,
    pub name: String,
}

/// A reference to a pull request, serialized as its URL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PrRef {
    pub repo: Repo,
    pub number: u32,
}

impl_string_schema!(Repo, "Repo", "A repository, as `HOST/OWNER/NAME`.", ["github.com/acme/web"]);
impl_string_schema!(PrRef, "PrRef", "The URL of a pull request.", ["https://github.com/acme/web/pull/7"]);

impl Repo {
    /// Parses a git remote `url` in any of git's URL forms. Returns `None` for a local path.
    pub fn from_remote_url(url: &str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':')?,
        };
        let host = authority.rsplit('@').next()?.split(':').next()?;
        let host = if host == "ssh.github.com" { "github.com" } else { host };
        let path = path.trim_matches('/');
        format!("{host}/{}", path.trim_suffix(".git")).parse().ok()
    }
}

impl FromStr for Repo {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        let is_part = |part: &str| {
            (1..=255).contains(&part.len())
                && !part.starts_with('-')
                && !part.bytes().all(|byte| byte == b'.')
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        match text.to_ascii_lowercase().split('/').collect::<Vec<_>>()[..] {
            [host, owner, name] if [host, owner, name].into_iter().all(is_part) => {
                Ok(Self { host: host.into(), owner: owner.into(), name: name.into() })
            }
            _ => Err(InvalidAddress(
                crate::text::truncate_chars(text, 200),
                "a repository, such as github.com/OWNER/NAME",
            )),
        }
    }
}

impl FromStr for PrRef {
    type Err = InvalidAddress;

    fn from_str(url: &str) -> Result<Self, InvalidAddress> {
        let parse = || {
            let (repo, rest) = url.trim().strip_prefix("https://")?.rsplit_once("/pull/")?;
            let number = rest.split(['/', '#', '?']).next()?.parse::<i32>().ok()?.try_into().ok()?;
            Some(Self { repo: repo.parse().ok()?, number })
        };
        parse().ok_or_else(|| {
            InvalidAddress(
                crate::text::truncate_chars(url, 200),
                "a pull request's URL, such as https://github.com/OWNER/NAME/pull/1",
            )
        })
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.host, self.owner, self.name)
    }
}

impl fmt::Display for PrRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}/pull/{}", self.repo, self.number)
    }
}

macro_rules! stored_as_text {
    ($($name:ident),*) => {$(
        impl From<$name> for String {
            fn from(address: $name) -> Self {
                address.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidAddress;

            fn try_from(text: String) -> Result<Self, InvalidAddress> {
                text.parse()
            }
        }
    )*};
}

stored_as_text!(Repo, PrRef);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_remote_url_forms_parse_to_same_repository() {
        for url in [
            "https://github.com/Acme/web.git",
            "https://me:secret@github.com/acme/web/",
            "git@github.com:acme/web.git",
            "ssh://git@ssh.github.com:443/acme/web",
        ] {
            assert_eq!(
                Repo::from_remote_url(url).map(String::from).as_deref(),
                Some("github.com/acme/web"),
                "{url}"
            );
        }
        for url in [
            "../web.git",
            "/srv/acme/web",
            "file:///acme/web",
            "https://gitlab.com/group/sub/web",
            "host:../web",
        ] {
            assert_eq!(Repo::from_remote_url(url), None, "{url}");
        }
    }
}
