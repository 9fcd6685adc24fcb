//! Health checks for hosts.

use std::sync::Arc;
use std::time::Duration;

use qd_api::hosts::{HealthCheck, HostView};
use qd_core::names::HostName;
use qd_core::settings::SandboxMode;
use qd_core::text::format_list;
use qd_state::TaskFilter;
use qd_system::git;
use qd_workers::host::{Program, Relay};

use crate::config::{Config, ConfigFile, HostConfig};
use crate::machine::ConnectionPool;
use crate::store::Queries;
use crate::{Error, Home, Result};

#[derive(Clone)]
pub struct HostService {
    pub(crate) home: Home,
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) queries: Queries,
    pub(crate) connections: Arc<ConnectionPool>,
}

impl HostService {
    /// Checks the host `name_filter`, or all hosts concurrently if it is `None`.
    pub async fn list_hosts(&self, name_filter: Option<&HostName>) -> Result<Vec<HostView>> {
        let config = self.config.load()?;
        if let Some(name) = name_filter {
            config.get_host(name)?;
        }
        let assigned_hosts = self
            .queries
            .collect_tasks(TaskFilter::Live, |task| Some(task.placement.assignment()?.host.clone()))
            .await?;
        let build_view = async |name: &HostName, host: &HostConfig| HostView {
            name: name.clone(),
            address: host.backend.describe(),
            labels: host.labels.iter().map(|label| label.get_ref().clone()).collect(),
            capacity: host.capacity.get(),
            task_count: assigned_hosts.iter().filter(|assigned| *assigned == name).count(),
            health_checks: match self.connect_to_host(name).await {
                Ok(relay) => run_health_checks(&config, &relay).await,
                Err(error) => vec![HealthCheck::new("connection", Err(error))],
            },
        };
        let mut views = Vec::new();
        for (name, host) in &config.hosts {
            if name_filter.is_none_or(|name_filter| name_filter == name) {
                views.push(build_view(name, host.get_ref()));
            }
        }
        Ok(futures_util::future::join_all(views).await)
    }

    /// Connects to host `name` independently of any task. On a cluster, any node with capacity is used.
    pub(crate) async fn connect_to_host(&self, name: &HostName) -> Result<Arc<Relay>> {
        let home_hash = blake3::hash(self.home.path().as_os_str().as_encoded_bytes()).to_hex();
        let endpoint = self
            .config
            .load()?
            .get_host(name)?
            .to_endpoint(format!("qd-check-{name}-{}", &home_hash[..10]), None);
        self.connections.connect_now(&endpoint).await
    }
}

async fn run_health_checks(config: &Config, relay: &Relay) -> Vec<HealthCheck> {
    let node = relay.node_id().map_or_default(|node| format!(", on the node {node}"));
    let git = async {
        let output = relay.run_program(Program::new("git", &["version"], Duration::from_secs(30))).await?;
        git::check_version(output.as_ref().map(|output| output.stdout.as_str())).map_err(Error::invalid)
    };
    let is_sandboxed = config.sandbox == SandboxMode::On
        || config.projects.values().any(|project| project.to_settings().sandbox == SandboxMode::On);
    let sandbox = if is_sandboxed {
        relay.probe_sandbox().await.map(|()| "it works".into()).map_err(Error::from)
    } else {
        Ok("it is off".into())
    };
    vec![
        HealthCheck::passed(
            "connection",
            format!("it keeps its work in {}{node}", relay.root_directory().display()),
        ),
        HealthCheck::new("git", git.await),
        HealthCheck::new("sandbox", sandbox),
        HealthCheck::new("harnesses", check_harnesses(config, relay).await),
    ]
}

async fn check_harnesses(config: &Config, relay: &Relay) -> Result<String> {
    let missing =
        relay.find_missing_programs(config.harness_programs().map(|(_, program)| program).collect()).await?;
    let installed: Vec<_> = config
        .harness_programs()
        .filter(|(_, program)| !missing.contains(program))
        .map(|(name, _)| name)
        .collect();
    let hint = "install it there, on the PATH of a login shell, and log in";
    match config.default_harness() {
        Some(name) if !installed.contains(name) => {
            Err(Error::invalid(format!("the default harness, `{name}`, is not installed")).hint(hint))
        }
        _ if installed.is_empty() => Err(Error::invalid("no harness is installed").hint(hint)),
        _ => Ok(format_list(&installed)),
    }
}
