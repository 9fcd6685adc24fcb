//! The `[hosts]` table.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use qd_core::decision::Choice;
use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::names::HostName;
use qd_system::ssh::Destination;
use qd_workers::host::{HostBackend, HostEndpoint, HostJob, NomadBackend, RemoteQd, SshBackend};
use serde::Deserialize;
use toml::Spanned;

use super::Config;
use crate::{Error, Result};

/// How long a host or a second mate may be unreachable before a decision is raised.
pub(crate) const DEFAULT_UNREACHABLE_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Debug, Deserialize)]
#[serde(try_from = "HostTable")]
pub(crate) struct HostConfig {
    pub backend: Arc<dyn HostBackend>,
    pub capacity: NonZeroUsize,
    pub labels: Vec<Spanned<HostName>>,
    pub unreachable_timeout: Duration,
    qd: RemoteQd,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct HostTable {
    ssh: Option<Destination>,
    nomad: Option<String>,
    capacity: Option<NonZeroUsize>,
    #[serde(default)]
    labels: Vec<Spanned<HostName>>,
    #[serde(default, with = "humantime_serde")]
    #[serde(rename = "patience")]
    unreachable_timeout: Option<Duration>,
    program: Option<String>,
    #[serde(rename = "folder")]
    directory: Option<String>,
    cpu: Option<NonZeroU32>,
    memory: Option<NonZeroU32>,
    user: Option<String>,
    node_pool: Option<String>,
}

impl HostTable {
    fn build_backend(&self) -> std::result::Result<Arc<dyn HostBackend>, &'static str> {
        let has_job_keys =
            self.cpu.or(self.memory).is_some() || self.user.is_some() || self.node_pool.is_some();
        let is_url = |address: &str| {
            ["http://", "https://", "unix://"].iter().any(|scheme| address.starts_with(scheme))
        };
        match (&self.ssh, &self.nomad) {
            (Some(_), None) if has_job_keys => Err("`cpu`, `memory`, `user` and `node-pool` go with `nomad`"),
            (Some(destination), None) => Ok(Arc::new(SshBackend { destination: destination.clone() })),
            (None, Some(address)) if is_url(address) => Ok(Arc::new(NomadBackend {
                address: address.clone(),
                cpu_mhz: self.cpu.map_or(1000, NonZeroU32::get),
                memory_mib: self.memory.map_or(4096, NonZeroU32::get),
                user: self.user.clone(),
                node_pool: self.node_pool.clone(),
            })),
            (None, Some(_)) => Err("`nomad` is a server's address, such as \"https://nomad.internal:4646\""),
            (Some(_), Some(_)) | (None, None) => Err("a host has either `ssh` or `nomad`"),
        }
    }
}

impl TryFrom<HostTable> for HostConfig {
    type Error = &'static str;

    fn try_from(table: HostTable) -> std::result::Result<Self, Self::Error> {
        let backend = table.build_backend()?;
        if let Some(directory) = &table.directory {
            let is_absolute = directory.starts_with('/') || directory.starts_with("~/");
            if !is_absolute || directory.contains([':', '\n']) {
                return Err(
                    "`folder` must start with `/` or `~/`, and must not contain a colon or a newline",
                );
            }
        }
        Ok(Self {
            capacity: table.capacity.unwrap_or(backend.default_capacity()),
            backend,
            labels: table.labels,
            unreachable_timeout: table.unreachable_timeout.unwrap_or(DEFAULT_UNREACHABLE_TIMEOUT),
            qd: RemoteQd { program: table.program.unwrap_or("qd".into()), root_directory: table.directory },
        })
    }
}

impl HostConfig {
    /// Returns the host's endpoint. `job_name` and `node_id` apply only to a cluster.
    pub fn to_endpoint(&self, job_name: String, node_id: Option<String>) -> HostEndpoint {
        HostEndpoint {
            backend: Arc::clone(&self.backend),
            qd: self.qd.clone(),
            job: HostJob { name: job_name, node_id },
        }
    }
}

impl Config {
    pub(super) fn validate_hosts(&self, source: &Source) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        for (name, host) in &self.hosts {
            let is_host_name = |label: &&Spanned<HostName>| {
                label.get_ref().is_local() || self.hosts.contains_key(label.get_ref())
            };
            let labels = host.get_ref().labels.iter().filter(is_host_name);
            problems.extend(labels.map(|label| {
                source.create_diagnostic(label.span(), "a label cannot be the name of a host", None)
            }));
            let is_reserved = name.is_local()
                || matches!(Choice::parse(name.as_str()), Some(Choice::Wait | Choice::GiveUp));
            if is_reserved {
                problems.push(source.create_diagnostic(
                    host.span(),
                    &format!("the name `{name}` is taken"),
                    None,
                ));
            }
        }
        for selector in self.projects.values().filter_map(|project| project.host.as_ref()) {
            if let Err(error) = self.validate_host_selector(selector.get_ref()) {
                problems.push(source.create_diagnostic(
                    selector.span(),
                    &error.message,
                    error.hint.as_deref(),
                ));
            }
        }
        problems
    }

    pub(crate) fn get_host(&self, name: &HostName) -> Result<&HostConfig> {
        let known_names = self.hosts.keys().map(HostName::as_str);
        let not_found_error = || {
            Error::unknown_name("host", name.as_str(), known_names, "add a `[hosts.NAME]` to the settings")
        };
        self.hosts.get(name).map(Spanned::get_ref).ok_or_else(not_found_error)
    }

    /// Returns the name and capacity of each host whose name or label equals `selector`.
    pub(crate) fn find_matching_hosts(&self, selector: &HostName) -> Vec<(HostName, NonZeroUsize)> {
        let hosts = self.hosts.iter().map(|(name, host)| (name, host.get_ref()));
        let matching = hosts.filter(|(name, host)| {
            *name == selector || host.labels.iter().any(|label| label.get_ref() == selector)
        });
        matching.map(|(name, host)| (name.clone(), host.capacity)).collect()
    }

    pub(crate) fn validate_host_selector(&self, selector: &HostName) -> Result<()> {
        if selector.is_local() || !self.find_matching_hosts(selector).is_empty() {
            return Ok(());
        }
        let labels = self.hosts.values().flat_map(|host| &host.get_ref().labels).map(Spanned::get_ref);
        let known_names: indexmap::IndexSet<_> =
            self.hosts.keys().chain(labels).map(HostName::as_str).collect();
        Err(Error::unknown_name(
            "host or label",
            selector.as_str(),
            known_names,
            "add a `[hosts.NAME]` to the settings",
        ))
    }
}
