//! Resolves the base and head remotes of a pull request.

use qd_core::event::ForgeRemotes;
use qd_core::forge::Repo;
use qd_core::names::{Branch, Commit, Remote};
use qd_forge::ForgeRegistry;

use super::Checkout;
use crate::error::{DeliveryError, Result};
use crate::fetch::REMOTE_TIMEOUT;

/// A project's settings that override git's remote configuration.
#[derive(Debug, Default, Clone, Copy)]
pub struct RemoteSettings<'a> {
    pub remote: Option<&'a Remote>,
    pub push_remote: Option<&'a Remote>,
    /// The forge's host name, for a remote whose URL uses an SSH alias.
    pub host: Option<&'a str>,
}

impl Checkout {
    /// Resolves the remotes. By default, pull requests go to the remote that `target` tracks, and branches go
    /// to `remote.pushDefault` or else `origin`, which is the usual setup for a fork.
    pub fn resolve_forge_remotes(
        &self,
        target: &Branch,
        settings: RemoteSettings<'_>,
    ) -> Result<ForgeRemotes> {
        let parse_remote =
            |name: &str| name.parse::<Remote>().ok().filter(|name| self.get_fetch_url(name).is_ok());
        let tracked_remote = || {
            self.get_setting(&format!("branch.{target}.remote"))
                .and_then(parse_remote)
                .or_else(|| parse_remote("origin"))
        };
        let remote = settings
            .remote
            .cloned()
            .or_else(tracked_remote)
            .ok_or(DeliveryError::RemoteNotFound("origin".into()))?;
        let forge_host = get_host(self.get_fetch_url(&remote)?).unwrap_or_default();
        let forge_hosts: Vec<_> = settings.host.into_iter().chain([forge_host.as_str()]).collect();
        // A pull request cannot come from a mirror on another host.
        let is_on_forge = |name: &Remote| {
            self.get_push_url(name).is_ok_and(|url| forge_hosts.iter().any(|host| may_be_on_host(url, host)))
        };
        let defaults = [self.get_setting("remote.pushdefault"), Some("origin")];
        let default_remote = defaults.into_iter().flatten().filter_map(parse_remote).find(is_on_forge);
        let push_remote = settings.push_remote.cloned().or(default_remote).unwrap_or_else(|| remote.clone());
        let parse_repo = |name: &Remote, url| {
            let repo =
                Repo::from_remote_url(url).ok_or_else(|| DeliveryError::UnsupportedForge(name.clone()))?;
            Ok::<_, DeliveryError>(Repo { host: settings.host.map_or(repo.host, str::to_lowercase), ..repo })
        };
        Ok(ForgeRemotes {
            repo: parse_repo(&remote, self.get_fetch_url(&remote)?)?,
            head_repo: parse_repo(&push_remote, self.get_push_url(&push_remote)?)?,
            remote,
            push_remote,
        })
    }

    /// Resolves the remotes, or returns `None` if the base remote is not on a supported forge.
    pub async fn detect_forge_remotes(
        &self,
        target: &Branch,
        settings: RemoteSettings<'_>,
    ) -> Option<ForgeRemotes> {
        let forge = self.resolve_forge_remotes(target, settings).ok()?;
        let is_on_forge = settings.host.is_some() || ForgeRegistry::is_forge_host(&forge.repo.host).await;
        is_on_forge.then_some(forge)
    }

    /// Returns whether `branch` exists locally or on `remote`.
    pub async fn has_branch(&self, branch: &Branch, remote: Option<&Remote>) -> Result<bool> {
        let reference = format!("refs/heads/{branch}");
        if self.git.resolve_commit::<Commit>(&reference).await?.is_some() {
            return Ok(true);
        }
        let Some(remote) = remote else { return Ok(false) };
        let git = self.git.clone().with_timeout(REMOTE_TIMEOUT);
        let args = ["ls-remote", "--", self.get_push_url(remote)?, &reference];
        Ok(!git.run(&args).await.map_err(DeliveryError::Unreachable)?.is_empty())
    }

    /// Returns a remote that pushes to `repo`. Its URL may name the host by an SSH alias.
    pub fn find_remote_for_repo(&self, repo: &Repo) -> Option<Remote> {
        self.find_remote(repo, |url| may_be_on_host(url, &repo.host))
    }

    /// Returns the remote that pushes to `head_repo`, a repository on the host of `forge`. The remote's URL
    /// must name that host, or an SSH alias that one of the remotes of `forge` uses for it.
    pub fn find_push_remote(&self, forge: &ForgeRemotes, head_repo: &Repo) -> Option<Remote> {
        let mut hosts = vec![head_repo.host.clone()];
        hosts.extend(self.get_fetch_url(&forge.remote).ok().and_then(get_host));
        if forge.head_repo.host == head_repo.host {
            hosts.extend(self.get_push_url(&forge.push_remote).ok().and_then(get_host));
        }
        self.find_remote(head_repo, |url| get_host(url).is_some_and(|host| hosts.contains(&host)))
    }

    /// Returns the first remote whose push URL has the owner and name of `repo`, and satisfies `is_on_host`.
    fn find_remote(&self, repo: &Repo, is_on_host: impl Fn(&str) -> bool) -> Option<Remote> {
        let settings = self.settings_with_prefixes(&["remote."]);
        let mut names =
            settings.iter().filter_map(|(key, _)| key.strip_circumfix("remote.", ".url")?.parse().ok());
        let has_same_path = |other: Repo| other.owner == repo.owner && other.name == repo.name;
        names.find(|name| {
            self.get_push_url(name)
                .is_ok_and(|url| is_on_host(url) && Repo::from_remote_url(url).is_some_and(has_same_path))
        })
    }

    /// Returns the URL that git fetches from, which is the first if the remote has several.
    pub(crate) fn get_fetch_url(&self, remote: &Remote) -> Result<&str> {
        let url = self.get_setting_values(&format!("remote.{remote}.url")).into_iter().next();
        url.ok_or_else(|| DeliveryError::RemoteNotFound(remote.to_string()))
    }

    /// Returns the push URL on the host that the remote fetches from, or else the first.
    pub fn get_push_url(&self, remote: &Remote) -> Result<&str> {
        let url = self.get_fetch_url(remote)?;
        let push_urls = self.get_setting_values(&format!("remote.{remote}.pushurl"));
        let on_same_host = push_urls.iter().find(|push_url| get_host(push_url) == get_host(url));
        Ok(on_same_host.or(push_urls.first()).copied().unwrap_or(url))
    }
}

fn get_host(url: &str) -> Option<String> {
    Repo::from_remote_url(url).map(|repo| repo.host)
}

/// Returns whether `url` names `host`, or has the form of an SSH alias for it, like `work` or `github.com-work`.
fn may_be_on_host(url: &str, host: &str) -> bool {
    let Some(repo) = Repo::from_remote_url(url) else { return false };
    let host = host.to_lowercase();
    let is_ssh = url.starts_with("ssh://") || !url.contains("://");
    repo.host == host || (is_ssh && (!repo.host.contains('.') || repo.host.contains(&host)))
}
