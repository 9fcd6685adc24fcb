//! Applies changes of the settings file to the queues and the schedules.

use std::sync::Arc;

use parking_lot::Mutex;
use qd_system::clock;

use super::cron::sync_schedules;
use crate::config::{Config, ConfigFile};
use crate::store::{Queries, Writer};

#[derive(Clone)]
pub(crate) struct ConfigReloader {
    config: Arc<ConfigFile>,
    writer: Writer,
    queries: Queries,
    /// The settings with which the queues were last evaluated.
    last_applied: Arc<Mutex<Option<Arc<Config>>>>,
}

impl ConfigReloader {
    pub fn new(config: Arc<ConfigFile>, writer: Writer, queries: Queries) -> Self {
        Self { config, writer, queries, last_applied: Arc::default() }
    }

    /// Applies any change to the settings file, so that it takes effect even on a read-only request.
    pub async fn apply_changes(&self) {
        let Ok(config) = self.config.load() else { return };
        let previous = self.last_applied.lock().replace(Arc::clone(&config));
        if previous.is_some_and(|previous| Arc::ptr_eq(&previous, &config)) {
            return;
        }
        // Errors are ignored, because reads must work even while the log cannot be written.
        drop(self.writer.process_queues().await);
        drop(sync_schedules(&self.writer, &self.queries, &config, clock::now()).await);
    }
}
