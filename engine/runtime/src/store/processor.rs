//! Decides and commits batches of commands.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use qd_core::home::HomeState;
use qd_core::names::WorkflowHash;
use qd_core::scheduler::Scheduler;
use qd_core::task::Task;
use qd_core::workflow::Workflow;
use qd_state::{Log, Reader, StateError, TaskFilter};
use tokio::sync::mpsc;

use super::batch::StagedBatch;
use super::{TaskUpdate, WriteRequest, WriteResult};
use crate::Result;
use crate::config::Config;

/// The synchronous part of the writer, with no thread or clock, so that a simulation can drive it.
pub struct CommandProcessor {
    pub log: Log,
    /// `None` when it must be loaded from the log: at startup, and after a failed batch.
    cache: Option<WriterCache>,
    pub(super) config: ConfigLoader,
    pub(super) updates: mpsc::UnboundedSender<TaskUpdate>,
}

/// Returns the current settings.
type ConfigLoader = Box<dyn Fn() -> Option<Arc<Config>> + Send>;

#[derive(Default)]
pub(super) struct WriterCache {
    pub scheduler: Scheduler,
    pub home_state: HomeState,
    /// Workflows that are known to be stored in the log.
    workflows: HashMap<WorkflowHash, Arc<Workflow>>,
}

impl CommandProcessor {
    pub fn open(
        log: Log,
        config: ConfigLoader,
        updates: mpsc::UnboundedSender<TaskUpdate>,
        now: Timestamp,
    ) -> Result<Self> {
        let mut processor = Self { log, cache: None, config, updates };
        processor.commit(Vec::new(), now)?;
        Ok(processor)
    }

    pub fn commit(
        &mut self,
        requests: Vec<WriteRequest>,
        now: Timestamp,
    ) -> Result<Vec<WriteResult>, StateError> {
        let mut cache = match self.cache.take() {
            Some(cache) => cache,
            None => self.load_cache()?,
        };
        let mut staging = begin_staging(&mut self.log, &mut cache, &self.config, now)?;
        let results =
            requests.into_iter().map(|request| staging.handle_request(request)).collect::<Result<_, _>>()?;
        let changed = staging.commit()?;

        self.cache = Some(cache);
        for update in changed.into_values() {
            drop(self.updates.send(update));
        }
        Ok(results)
    }

    /// Returns the committed home state, or `None` after a failed batch.
    pub(super) fn home_state(&self) -> Option<&HomeState> {
        self.cache.as_ref().map(|cache| &cache.home_state)
    }

    /// Loads the live tasks from their projections, without replaying events.
    pub(super) fn load_cache(&self) -> Result<WriterCache, StateError> {
        let mut cache = WriterCache { home_state: self.log.get_home_state()?, ..WriterCache::default() };
        self.log.for_each_task(TaskFilter::Live, |task| {
            let task = Arc::new(task);
            cache.scheduler.update(&task);
            drop(
                self.updates.send(TaskUpdate { workflow: cache.get_task_workflow(&task, &self.log)?, task }),
            );
            Ok(())
        })?;
        Ok(cache)
    }
}

pub(super) fn begin_staging<'a>(
    log: &'a mut Log,
    cache: &'a mut WriterCache,
    config: &'a ConfigLoader,
    now: Timestamp,
) -> Result<StagedBatch<'a, &'a ConfigLoader>, StateError> {
    Ok(StagedBatch {
        batch: log.begin()?,
        cache,
        changed: HashMap::new(),
        now,
        config: LazyCell::new(config),
    })
}

impl WriterCache {
    pub fn find_workflow(
        &mut self,
        hash: &WorkflowHash,
        log: &Reader,
    ) -> Result<Option<Arc<Workflow>>, StateError> {
        if !self.workflows.contains_key(hash) {
            self.workflows.extend(log.get_workflow(hash)?.map(|workflow| (hash.clone(), Arc::new(workflow))));
        }
        Ok(self.workflows.get(hash).cloned())
    }

    pub fn get_task_workflow(&mut self, task: &Task, log: &Reader) -> Result<Arc<Workflow>, StateError> {
        match self.find_workflow(&task.spec.workflow_hash, log)? {
            Some(workflow) => Ok(workflow),
            None => log.get_task_workflow(task),
        }
    }
}
