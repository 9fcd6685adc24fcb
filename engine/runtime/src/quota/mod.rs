//! The remaining quota of each provider account, on the local machine and on each host.

pub mod axi;
mod cache;
mod cswap;
mod parse_error;
pub mod swap;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use qd_core::home;
use qd_core::names::HostName;
use qd_core::principal::Principal;
use qd_system::clock;
use tokio::sync::Notify;

pub(crate) use self::cache::{CACHE_TTL, QuotaCache};
pub(crate) use self::cswap::{Cswap, find_cswap};
pub use self::parse_error::ParseError;
pub(crate) use self::tools::QuotaReport;
use crate::config::ConfigFile;
use crate::machine::LocalMachine;
use crate::store::Writer;
use crate::{Home, Result};

/// The quota caches of all machines.
#[derive(Clone)]
pub(crate) struct Quotas {
    home: Home,
    config: Arc<ConfigFile>,
    writer: Writer,
    local_cache: Arc<QuotaCache>,
    /// The cache of each host or cluster node.
    host_caches: Arc<Mutex<HashMap<String, Arc<QuotaCache>>>>,
    reserve_reached: Arc<Notify>,
}

impl Quotas {
    pub fn new(home: &Home, config: Arc<ConfigFile>, writer: Writer) -> Self {
        Self {
            home: home.clone(),
            config,
            writer,
            local_cache: QuotaCache::new(home, None).into(),
            host_caches: Arc::default(),
            reserve_reached: Arc::default(),
        }
    }

    pub fn local_cache(&self) -> &Arc<QuotaCache> {
        &self.local_cache
    }

    /// Returns the cache of `host` and `node`. Each machine has its own credentials.
    pub fn host_cache(&self, host: &HostName, node: Option<&str>) -> Arc<QuotaCache> {
        let machine = node.map_or_else(|| host.to_string(), |node| format!("{host}.{}", slug::slugify(node)));
        let mut caches = self.host_caches.lock();
        Arc::clone(
            caches.entry(machine).or_insert_with_key(|name| QuotaCache::new(&self.home, Some(name)).into()),
        )
    }

    /// Reads the local machine's quota, and logs any change in the pool's level.
    pub async fn read(&self, force_refresh: bool) -> Result<QuotaReport> {
        let report = self.local_cache.get_report(force_refresh, &LocalMachine).await;
        let reserve_percent = self.config.load_or_default().quota.reserve;
        if let Some(level) = report.snapshot.pool_level(reserve_percent, clock::now()) {
            self.writer.send_home_command(Principal::Engine, home::Command::UpdatePoolLevel(level)).await?;
        }
        Ok(report)
    }

    /// Signals that a task is blocked by the pool's reserve.
    pub fn notify_reserve_reached(&self) {
        self.reserve_reached.notify_one();
    }

    pub async fn wait_for_reserve_reached(&self) {
        self.reserve_reached.notified().await;
    }
}

/// Returns the backoff after a rate limit with no reset time. It doubles with `rate_limit_count`.
pub(crate) fn default_rate_limit_backoff(rate_limit_count: u32) -> Duration {
    Duration::from_mins((5 << rate_limit_count.min(4)).min(60))
}
