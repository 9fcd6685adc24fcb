//! Reports the status of the daemon.

use qd_api::daemon::DaemonStatus;
use qd_state::TaskFilter;

use crate::services::config_reload::ConfigReloader;
use crate::store::Queries;
use crate::{Home, Result};

#[derive(Clone)]
pub struct StatusService {
    pub(crate) home: Home,
    pub(crate) queries: Queries,
    pub(crate) reloader: ConfigReloader,
}

impl StatusService {
    /// Returns the status of this daemon, which serves HTTP at `url`.
    pub async fn get_status(&self, url: &str) -> Result<DaemonStatus> {
        self.reloader.apply_changes().await;
        let mut task_counts = indexmap::IndexMap::new();
        for status in self.queries.collect_tasks(TaskFilter::Live, |task| Some(task.status())).await? {
            *task_counts.entry(status).or_default() += 1;
        }
        Ok(DaemonStatus {
            pid: std::process::id(),
            url: url.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            home: self.home.path().to_owned(),
            seq: self.queries.get_head(),
            task_counts,
        })
    }
}
